# The gallstone paper's third experiment: its CNN against seven pretrained CNNs.
#   gbray run jobs/gallstone-cnns.yaml data=PATH
# Every parameter is pinned to the paper's recipe, which needs a GPU.
name: gallstone-cnns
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
  vgg19: {model: torchvision/vgg19}
  densenet161: {model: torchvision/densenet161}
  resnet50: {model: torchvision/resnet50}
  alexnet: {model: torchvision/alexnet}
  squeezenet1_0: {model: torchvision/squeezenet1_0}
  googlenet: {model: torchvision/googlenet}
  resnext101_64x4d: {model: torchvision/resnext101_64x4d}
