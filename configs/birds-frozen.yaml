description: The experiment of "Seam Carving as Feature Pooling in CNN" (Jubair, 2024),
  with the first convolution frozen for every pool, as in his later code.
data: {source: cub, classes: [Bobolink, Indigo Bunting], size: 32, test_last: 5, validation: 0.2}
model: {name: two-conv, kernel: 2, freeze_first: true}
train: {optimizer: sgd, lr: 0.01, schedule: constant, batch_size: 16, epochs: 300, patience: 25, target: 0.8}
pools: [max, seam]
seeds: [12]
