description: The EMNIST experiment of
  "Regularized Pooling" (Otsuzuki, Hayashi, Zheng and Uchida, 2020).
data: {source: emnist, size: 60, validation: 0}
model: {name: three-block, kernel: 5}
train: {optimizer: sgd, lr: 1e-4, schedule: constant, batch_size: 100, epochs: 50, target: 0.85}
profile: {batch_sizes: [], reference: false}
report: {pairs: [[a, e], [C, O]]}
pools: [max, avg, regularized, strided]
more_contrasts: [[regularized, avg], [regularized, strided]]
seeds: 5
