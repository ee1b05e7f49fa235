description: Kernel and window sizes on EMNIST, as in
  "Regularized Pooling" (Otsuzuki, Hayashi, Zheng and Uchida, 2020).
data: {source: emnist, size: 60, validation: 0}
model: {name: three-block, kernel: 5}
train: {optimizer: sgd, lr: 1e-4, schedule: constant, batch_size: 100, epochs: 50, target: 0.85}
profile: {batch_sizes: [], reference: false}
pools:
  - {name: max, kernel: [3, 5]}
  - {name: regularized, kernel: [3, 5], window: [3, 5]}
seeds: 5
