# The gallstone paper's first experiment: its CNN on real and synthetic images (710 for 1,210), with three optimisers.
#   gbray run jobs/gallstone-synthetic.yaml data=PATH
# Every parameter is pinned to the paper's recipe, which needs a GPU.
name: gallstone-synthetic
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
  synthetic: 0.587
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
  gan: {epochs: 100, image_size: 128, batch_size: 32, optimizer: adam, lr: 0.001, width: 64}
arms:
  adam: {optimizer: adam}
  sgd: {optimizer: sgd}
  rmsprop: {optimizer: rmsprop}
