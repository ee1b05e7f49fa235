description: The texture experiment of
  "Regularized Pooling" (Otsuzuki, Hayashi, Zheng and Uchida, 2020).
data: {source: kylberg, size: 256, test: 0.3, validation: 0}
model: {name: three-block, kernel: 5}
# The paper says only that the other conditions are those of its MNIST experiment: 50 epochs.
train: {optimizer: adam, lr: 1e-4, schedule: constant, betas: [0.9, 0.99], batch_size: 32, epochs: 50, target: 0.9}
profile: {batch_sizes: [], reference: false}
report:
  epochs: [10, 40]
  groups: # the paper's class numbers, read as counting from 0 in alphabetical order
    periodic: [floor1, screen1, seat1, seat2] # 6, 19, 20, 21
    random: [linseeds1, stone1, stoneslab1, wall1] # 10, 23, 26, 27
pools: [max, avg, regularized, strided]
more_contrasts: [[regularized, avg], [regularized, strided]]
seeds: 5
