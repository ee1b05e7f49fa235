"""Maxima of regions that are not on the regular grid of windows.

All work in channels_last, where `max_pool2d` is several times faster on a CPU. No pixel gets a
gradient from two picks, so CUDA's atomic additions give the same sum in any order.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..arguments import Pair, dense
from ..selection.reference import gather_pixels
from ..window.axes import regions
from ..window.fused import Reduction, can_fuse, reduce_windows


def sliding_max(x: Tensor, kernel: Pair) -> Tensor:
    """Max pooling at stride 1."""
    return x if kernel == (1, 1) else F.max_pool2d(dense(x, channels_last=True), kernel, 1)


def pick(x: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """The pixels where rows (h) and columns (w) cross; or (N, h) and (N, w), for each sample."""
    positions = rows[..., :, None] * x.shape[3] + columns[..., None, :]
    return gather_pixels(x, positions[None, None] if rows.dim() == 1 else positions[:, None])


def spans(edges: Tensor, longest: int) -> Tensor:
    """(regions, longest): the positions from each edge up to the next, the last one repeated."""
    positions = edges[:-1, None] + torch.arange(longest, device=edges.device)
    return positions.minimum(edges[1:, None] - 1)


def region_max(x: Tensor, rows: Tensor, columns: Tensor, backend: str) -> Tensor:
    """The maximum of each of the disjoint regions that two sets of `spans` make."""

    def in_pytorch(x: Tensor, _: object = None) -> Tensor:
        tiles = pick(x, rows.flatten(), columns.flatten())
        return F.max_pool2d(tiles, (rows.shape[1], columns.shape[1]))

    if backend == "reference" or not can_fuse(x):
        return in_pytorch(x)
    reduction = Reduction("max", (regions(rows), regions(columns)))
    return reduce_windows(x, x.new_zeros(()), reduction, in_pytorch)
