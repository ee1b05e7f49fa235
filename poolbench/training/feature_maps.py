"""A few feature maps on either side of the pool, kept for the report."""

import numpy as np
import torch
from torch import Tensor

from ..data.tensors import Batches
from ..models import Network

IMAGES = CHANNELS = 3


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
    return arrays


def _liveliest(maps: Tensor) -> Tensor:
    spread = maps.flatten(2).std(2, correction=0).mean(0).nan_to_num()
    return spread.argsort(descending=True, stable=True)[:CHANNELS]
