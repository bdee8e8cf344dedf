# The gallstone paper's second experiment: real images alone, with a pooling or a flattening head and three optimisers.
#   gbray run jobs/gallstone-heads.yaml data=PATH
# Every parameter is pinned to the paper's recipe, which needs a GPU.
name: gallstone-heads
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
  pool-adam: {head: pool, optimizer: adam}
  pool-sgd: {head: pool, optimizer: sgd}
  pool-rmsprop: {head: pool, optimizer: rmsprop}
  flatten-adam: {head: flatten, optimizer: adam}
  flatten-sgd: {head: flatten, optimizer: sgd}
  flatten-rmsprop: {head: flatten, optimizer: rmsprop}
