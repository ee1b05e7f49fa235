"""A few feature maps, and what the pool did with them, kept for the report."""

import numpy as np
import torch
from torch import Tensor, nn

from ..data.tensors import Batches
from ..models import Network
from ..pooling import RegularizedPool2d, SeamPool2d, seam_pool2d
from ..pooling.regularized.reference import smooth, vote
from ..pooling.seam.reference import channel_mean

IMAGES = CHANNELS = 3
LAYER_CHANNELS = 8


@torch.no_grad()
def sample_feature_maps(initial: Network, trained: Network, test: Batches) -> dict[str, np.ndarray]:
    """With a seed's initial weights all pools get the same maps; trained, each has its own."""
    labels = test.labels.cpu().numpy()
    firsts = np.unique(labels, return_index=True)[1]  # one image of each class
    rows = firsts[
        np.unique(np.linspace(len(firsts) // 3, len(firsts) - 1, IMAGES).round().astype(int))
    ]
    images = test.images[rows.tolist()]
    x = images.to(test.device).float() / 255

    arrays = {"map_images": images.cpu().numpy()}
    for stage, network in (("initial", initial), ("trained", trained)):
        before = network.eval().stem(x)
        channels = _liveliest(before)
        arrays[f"{stage}_channels"] = channels.cpu().numpy()
        arrays[f"{stage}_before"] = before[:, channels].cpu().numpy()
        arrays[f"{stage}_after"] = network.pool(before)[:, channels].float().cpu().numpy()

    pool = trained.pool
    if isinstance(pool, RegularizedPool2d):
        _, votes, _ = vote(before[:, channels].cpu(), pool.kernel_size, pool.stride)
        smoothed = smooth(votes, pool.kernel_size, pool.window)
        arrays["votes"] = torch.stack([votes, smoothed]).short().numpy()  # (2, 2, images, C, h, w)
    if isinstance(pool, SeamPool2d):
        arrays["seams_survived"] = _seams_survived(before.cpu(), *arrays["trained_after"].shape[2:])
    return arrays | _after_each_layer(trained, x[:1])


def _after_each_layer(network: Network, x: Tensor) -> dict[str, np.ndarray]:
    """The first channels after each convolution's ReLU and each pool, by `layer N name`."""
    layers = [*network.stem, network.pool, *(m for b in network.blocks for m in b.children())]
    maps: dict[str, np.ndarray] = {}
    for layer in layers:
        x = layer(x)
        if not isinstance(layer, nn.Conv2d):
            name = "convolution" if isinstance(layer, nn.ReLU) else "max pool"
            name = "the pool" if layer is network.pool else name
            maps[f"layer {len(maps)} {name}"] = x[0, :LAYER_CHANNELS].float().cpu().numpy().copy()
    return maps


def _seams_survived(maps: Tensor, height: int, width: int) -> np.ndarray:
    """(N, H, W): how many seams each pixel outlasts, the vertical ones coming first."""
    guide = channel_mean(maps)[:, None].requires_grad_()
    rows, columns = guide.shape[2:]
    sizes = [(rows, left) for left in range(width, columns)]
    sizes += [(left, width) for left in range(height, rows)]
    guide.grad = torch.zeros_like(guide)
    with torch.enable_grad():
        for size in sizes:
            seam_pool2d(guide, size).sum().backward()  # adds 1 to each survivor
    return guide.grad[:, 0].short().numpy()


def _liveliest(maps: Tensor) -> Tensor:
    spread = maps.flatten(2).std(2, correction=0).mean(0).nan_to_num()
    return spread.argsort(descending=True, stable=True)[:CHANNELS]
