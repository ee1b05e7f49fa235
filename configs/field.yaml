description: Every built-in pool at its default options, with the quickstart's data, network and
  recipe.
data: {source: mnist-5k, size: 30}
model: {name: two-conv, kernel: 3}
train: {epochs: 8, batch_size: 50, optimizer: adam, lr: 3e-3, schedule: constant}
profile: {batch_sizes: [], reference: false}
pools: [max, avg, strided, regularized, regularized-adaptive, seam, seam-max,
        mixed, stochastic, fractional, s3, lp, soft, blur, lip, conv, aps, wavelet, spectral]
seeds: 10
