data:
  source: mnist-5k
  classes:
  - '0'
  - '1'
  - '7'
  size: 12
  interpolation: bilinear
  crop_pct: null
  channels: null
  test: 0.2
  test_last: null
  folds: null
  validation: 0.1
  split_seed: 0
  train_limit: 60
  test_limit: 30
model:
  name: two-conv
  widths:
  - 2
  - 2
  kernel: 3
  stride: null
  hidden: []
  dropout: 0.0
  init: pytorch
  freeze_first: false
  pretrained: false
  sites: pools
  mean:
  - 0.1
  std:
  - 0.3
train:
  epochs: 2
  batch_size: 20
  optimizer: adam
  lr: 0.02
  head_lr_factor: 1.0
  momentum: 0.0
  nesterov: false
  betas:
  - 0.9
  - 0.999
  weight_decay: 0.0
  schedule: constant
  milestones: []
  gamma: 0.1
  warmup: 0.0
  label_smoothing: 0.0
  monitor: loss
  patience: null
  flip: false
  crop: 0
  resized_crop: null
  precision: fp32
  layout: channels_last
  robustness: true
  target: null
pools:
- max,kernel=3,stride=3
seeds:
- 0
