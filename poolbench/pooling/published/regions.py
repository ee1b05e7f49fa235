"""Maxima of regions that are not on the regular grid of windows.

All work in channels_last, where `max_pool2d` is several times faster on a CPU.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..arguments import Pair, Pooled, dense
from ..selection.reference import gather
from ..window.axes import Reduction, regions
from ..window.fused import can_fuse, reduce_windows


def sliding_max(x: Tensor, kernel: Pair) -> Tensor:
    """Max pooling at stride 1."""
    return x if kernel == (1, 1) else F.max_pool2d(dense(x, channels_last=True), kernel, 1)


def pick(x: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """The pixels where rows (h) and columns (w) cross; or (N, h) and (N, w), for each sample."""
    # One axis at a time: a row is mostly in at most two regions, and CUDA's atomic additions give
    # the same sum of two gradients in either order.
    pixels = x.permute(0, 2, 3, 1)
    batch, _, width, channels = pixels.shape
    pixels = pixels.gather(1, rows[..., None, None].expand(batch, -1, width, channels))
    across = columns[..., None, :, None].expand(batch, pixels.shape[1], -1, channels)
    return pixels.gather(2, across).permute(0, 3, 1, 2)


def spans(edges: Tensor, longest: int, overlap: int = 0) -> Tensor:
    """The positions from each edge to `overlap` past the next; short rows repeat their last."""
    positions = edges[:-1, None] + torch.arange(longest + overlap, device=edges.device)
    return positions.minimum(edges[1:, None] + (overlap - 1))


def region_max(
    x: Tensor, rows: Tensor, columns: Tensor, backend: str, return_indices: bool = False
) -> Pooled:
    """The maximum of each region, from (regions, length) positions, or such for each sample."""
    down, across = rows.flatten(-2), columns.flatten(-2)
    kernel = int(rows.shape[-1]), int(columns.shape[-1])

    def in_pytorch(x: Tensor, _: object = None) -> Tensor:
        return F.max_pool2d(pick(x, down, across), kernel)

    if return_indices:
        out, in_tiles = F.max_pool2d(pick(x, down, across), kernel, return_indices=True)
        positions = down[..., None, :, None] * x.shape[3] + across[..., None, None, :]
        return out, gather(positions.expand(*x.shape[:2], -1, -1), in_tiles)
    if backend == "reference" or not can_fuse(x):
        return in_pytorch(x)
    return reduce_windows(x, Reduction("max", regions(rows, columns)), in_pytorch)
