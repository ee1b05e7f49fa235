"""A few feature maps, and what the pool did with them, kept for the report."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ..data.tensors import Batches
from ..models.base import Network
from ..pooling import RegularizedPool2d, SeamPool2d, seam_pool2d
from ..pooling.regularized.reference import smooth, vote
from ..pooling.seam.reference import channel_mean

IMAGES = CHANNELS = 3
LAYER_CHANNELS, MOST_LAYERS = 8, 12


@dataclass
class Trace:
    """One pass through a network: around its first pool, and after each layer worth showing."""

    pool: nn.Module
    before: Tensor
    after: Tensor
    layers: list[tuple[str, Tensor]]  # of the first image


@torch.no_grad()
def trace(network: Network, x: Tensor) -> Trace:
    captions = network.shown_layers | dict.fromkeys(network.pools, "the pool")
    pooled: list[tuple[nn.Module, Tensor, Tensor]] = []
    layers = []

    def record(layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        # Copies, since the next layer may work in place.
        layers.append((captions[layer], output[0, :LAYER_CHANNELS].clone()))
        if layer in network.pools and not pooled:
            pooled.append((layer, inputs[0].clone(), output.clone()))

    hooks = [layer.register_forward_hook(record) for layer in captions]
    network.eval()(x)
    for hook in hooks:
        hook.remove()
    return Trace(*pooled[0], layers)


def sample_feature_maps(trained: Network, test: Batches) -> dict[str, np.ndarray]:
    labels = test.labels.cpu().numpy()
    firsts = np.unique(labels, return_index=True)[1]  # one image of each class
    rows = firsts[
        np.unique(np.linspace(len(firsts) // 3, len(firsts) - 1, IMAGES).round().astype(int))
    ]
    images = test.images[rows.tolist()]
    x = images.to(test.device).float() / 255

    traced = trace(trained, x)
    pool, before, channels = traced.pool, traced.before, _most_varied(traced.before)
    arrays = {
        "map_images": images.cpu().numpy(),
        "trained_channels": channels.cpu().numpy(),
        "trained_before": before[:, channels].float().cpu().numpy(),
        "trained_after": traced.after[:, channels].float().cpu().numpy(),
    }
    if type(pool) is RegularizedPool2d:  # a subclass may select otherwise
        _, votes, _ = vote(before[:, channels].cpu(), *pool.windows)
        arrays["vote_windows"] = np.array(pool.windows[:3])  # the kernel, stride and padding
        smoothed = smooth(votes, pool.kernel_size, pool.window)
        arrays["votes"] = torch.stack([votes, smoothed]).short().numpy()  # (2, 2, images, C, h, w)
    if type(pool) is SeamPool2d and before.shape[2:] == x.shape[2:]:  # they are drawn on the image
        arrays["seams_survived"] = _seams_survived(before.cpu(), *traced.after.shape[2:])
    for number, (caption, maps) in enumerate(traced.layers[:MOST_LAYERS]):
        arrays[f"layer {number} {caption}"] = maps.float().cpu().numpy()
    return arrays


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


def _most_varied(maps: Tensor) -> Tensor:
    spread = maps.flatten(2).std(2, correction=0).mean(0).nan_to_num()
    return spread.argsort(descending=True, stable=True)[:CHANNELS]
