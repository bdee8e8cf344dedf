# The gallstone paper's fourth experiment: its CNN against five pretrained vision transformers.
#   gbray run jobs/gallstone-vits.yaml data=PATH
# Every parameter is pinned to the paper's recipe, which needs a GPU.
name: gallstone-vits
task: classify
split: {val: 0.20, test: 0.10}
halving: false
params:
  model: paper-cnn
  weights: pretrained
  head: pool
  freeze: none
  views: null
  colour: true
  crop: true
  equalize: histogram
  image_size: 224
  class_weights: balanced
  synthetic: 0
  epochs: 100
  patience: null
  keep: best
  batch_size: 32
  optimizer: adam
  lr: 0.0002
  momentum: 0.9
  weight_decay: 0
  schedule: constant
  warmup_epochs: 0
  average_weights: false
  augment: {flip: 0, scale: 0, stretch: 0, translate: 0, rotate: 0, brightness: 0, gamma: 0, saturation: 0, hue: 0}
arms:
  paper-cnn: {model: paper-cnn}
  vit_b_16: {model: torchvision/vit_b_16, optimizer: adamw, weight_decay: 0.01, lr: 0.0001, epochs: 50}
  vit_b_32: {model: torchvision/vit_b_32, optimizer: adamw, weight_decay: 0.01, lr: 0.0001, epochs: 50}
  vit_l_16: {model: torchvision/vit_l_16, optimizer: adamw, weight_decay: 0.01, lr: 0.0001, epochs: 50}
  vit_l_32: {model: torchvision/vit_l_32, optimizer: adamw, weight_decay: 0.01, lr: 0.0001, epochs: 50}
  vit_h_14: {model: torchvision/vit_h_14, optimizer: adamw, weight_decay: 0.01, lr: 0.0001, epochs: 50}
