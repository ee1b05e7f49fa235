# What --data gets when there is neither a config nor --model. The image size, the network's depth,
# the batch and the epochs follow the data, and the precision the CPU. --dry-run prints them all.
# Pictures with masks get the network unet, and the pools that suit it.
model: {name: whitened, kernel: 2}
train: {optimizer: muon, lr: 0.02, weight_decay: 0.1}
profile: {layouts: [channels_last], batch_sizes: [], reference: false, rounds: 12}
pools: [max, avg, regularized, seam, blur]
seeds: auto
