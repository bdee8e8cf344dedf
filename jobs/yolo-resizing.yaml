# "Curriculum Learning-Driven YOLO for Tumor Detection in Ultrasound Using Hierarchically Zoomed-In Images",
# Table 2: letterboxed images against images at their own scale.
#   gbray run jobs/yolo-resizing.yaml data=PATH
# Every parameter is pinned to the paper's recipe, which needs a GPU.
name: yolo-resizing
task: detect
split: {val: 0.15, test: 0.20, resplit: true}
seeds: 20
halving: false
params:
  model: yolov5s
  weights: pretrained
  freeze: 0
  views: null
  colour: true
  image_size: 640
  resize: letterbox
  zoom_scale: 1
  jitter: 0
  replay: 0
  curriculum: [full]
  epochs: 200
  patience: null
  keep: best
  batch_size: 16
  optimizer: sgd
  lr: 0.01
  momentum: 0.937
  weight_decay: 0.0005
  schedule: linear
  warmup_epochs: 3
  average_weights: true
  refine: false
  augment:
    {mosaic: 1, close_mosaic: 10, flip: 0.5, scale: 0.5, translate: 0.1, stretch: 0, rotate: 0,
     brightness: 0.4, gamma: 0, saturation: 0.7, hue: 0.015}
arms:
  letterboxed: {resize: letterbox}
  original: {resize: native}
