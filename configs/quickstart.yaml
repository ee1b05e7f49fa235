# Four pools on 5,000 real MNIST digits, offline, in minutes on a laptop.
# These are the defaults, written out as a file to copy and change.
data:
  source: mnist-5k
  size: 30
model:
  name: two-conv
  kernel: 3
train:
  epochs: 8
  batch_size: 50
  optimizer: adam
  lr: 3e-3
  schedule: linear
pools: [max, avg, regularized, seam]
seeds: 5
