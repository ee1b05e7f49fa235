description: Every built-in pool at each downsampling of ResNet-18 and VGG-16, trained from
  scratch; for a GPU.
# At 32x32, the last of the five downsamplings would see a map of 2x2.
data: {size: 64, validation: 0}
model: {mean: [0.49, 0.48, 0.45], std: [0.25, 0.24, 0.26]}
train:
  optimizer: muon
  lr: 0.02
  weight_decay: 0.1
  schedule: linear
  warmup: 0
  epochs: 10
  batch_size: 256
  label_smoothing: 0.1
  flip: true
  crop: 8
  precision: bf16
report: {pictures: false}
pools: [original, avg, strided, regularized, regularized-adaptive, seam, seam-max,
        mixed, stochastic, fractional, s3, lp, soft, blur, lip, conv, aps, wavelet, spectral]
seeds: auto
tasks:
  cifar10-resnet18:
    data: {source: cifar10}
    model: {name: "torchvision:resnet18", sites: all}
  cifar10-vgg16:
    data: {source: cifar10}
    model: {name: "torchvision:vgg16_bn"}
  cifar100-resnet18:
    data: {source: cifar100}
    model: {name: "torchvision:resnet18", sites: all}
  cifar100-vgg16:
    data: {source: cifar100}
    model: {name: "torchvision:vgg16_bn"}
