data:
  source: mnist-5k
  classes: null
  size: 12
  channels: null
  test: 0.2
  test_last: null
  folds: null
  validation: 0.1
  split_seed: 0
  train_limit: 1000
  test_limit: 100
model:
  name: two-conv
  widths:
  - 4
  - 4
  kernel: 3
  stride: null
  hidden: []
  dropout: 0.0
  init: he
  freeze_first: false
train:
  epochs: 2
  batch_size: 50
  optimizer: adam
  lr: 0.02
  momentum: 0.0
  betas:
  - 0.9
  - 0.999
  weight_decay: 0.0
  schedule: constant
  monitor: loss
  patience: null
  precision: fp32
  layout: nchw
  target: 0.95
pools:
- regularized,kernel=3,stride=3,window=3
seeds:
- 0
