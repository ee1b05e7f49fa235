description: Scaled down from the config emnist, to an eighth of the network's width, under 1,600
  training images and 40 epochs, with SGD at 0.01, batches of 20 and He's initial weights.
data: {source: emnist, size: 60, validation: 0, train_limit: 1600, test_limit: 1600}
model: {name: three-block, widths: [8, 16, 32], kernel: 5, init: he}
train: {optimizer: sgd, lr: 1e-2, schedule: constant, batch_size: 20, epochs: 40, layout: channels_last, target: 0.6}
profile: {batch_sizes: [], reference: false}
report: {pairs: [[a, e], [C, O]]}
pools: [max, avg, regularized, strided]
more_contrasts: [[regularized, avg], [regularized, strided]]
seeds: 5
