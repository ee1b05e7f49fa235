description: Scaled down from the config mnist-kernels, to an eighth of the network's width, 8,000 training
  images and 10 epochs, with batches of 20 and He's initial weights.
data: {source: mnist, size: 60, validation: 0, train_limit: 8000, test_limit: 5000}
model: {name: three-block, widths: [8, 16, 32], kernel: 5, init: he}
train: {optimizer: sgd, lr: 1e-2, schedule: constant, batch_size: 20, epochs: 10, layout: channels_last, target: 0.95}
profile: {batch_sizes: [], reference: false}
pools:
  - {name: max, kernel: [3, 5]}
  - {name: regularized, kernel: [3, 5], window: [3, 5]}
seeds: 5
