description: Scaled down from the config kylberg, with KTH-TIPS (Fritz, Hayman, Caputo and Eklundh,
  2004) at 100x100 in its place, an eighth of the network's width, Adam at 0.001 and He's initial weights.
# KTH-TIPS is not downloaded. Give a copy, a folder for each class, with --data.
data:
  source: kth-tips
  classes: [aluminium_foil, brown_bread, corduroy, cotton, cracker, linen, sandpaper, sponge, styrofoam]
  size: 100
  channels: 1
  test: 0.3
  validation: 0
model: {name: three-block, widths: [8, 16, 32], kernel: 5, init: he}
train: {optimizer: adam, lr: 1e-3, schedule: constant, betas: [0.9, 0.99], batch_size: 32, epochs: 40, layout: channels_last, target: 0.7}
profile: {batch_sizes: [], reference: false}
report:
  epochs: [10, 40]
  groups: # model-labelled, before any run: the woven materials against the rest
    periodic: [corduroy, cotton, linen]
    random: [aluminium_foil, brown_bread, cracker, sandpaper, sponge, styrofoam]
pools: [max, avg, regularized, strided]
more_contrasts: [[regularized, avg], [regularized, strided]]
seeds: 5
