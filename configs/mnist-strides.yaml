description: Strides on MNIST, as in
  "Regularized Pooling" (Otsuzuki, Hayashi, Zheng and Uchida, 2020).
data: {source: mnist, size: 60, validation: 0}
model: {name: three-block, kernel: 5}
train: {optimizer: sgd, lr: 1e-2, schedule: constant, batch_size: 100, epochs: 50, target: 0.98}
profile: {batch_sizes: [], reference: false}
pools:
  - {name: [max, regularized], stride: [2, 3, 4, 5]}
seeds: 5
