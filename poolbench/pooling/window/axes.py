"""Where the window kernel reads, as a table for each axis.

An output is a weighted sum of windows, each reduced by the pool's formula. Most pools have one
window an output; blur pooling has one for each tap of its filter.
"""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from ..arguments import Pair, Windows


class Axis(NamedTuple):
    positions: Tensor  # (outputs, taps, kernel) int64: the rows or columns that each window reads
    weights: Tensor  # (outputs, taps) float32


Axes = tuple[Axis, Axis]  # for the rows, and for the columns


def regions(positions: Tensor) -> Axis:
    """One window an output, from (outputs, kernel) positions."""
    return Axis(positions[:, None].contiguous(), positions.new_ones(len(positions), 1).float())


def windows_at(starts: Tensor, windows: Windows, axis: int, side: int) -> Tensor:
    """(..., kernel): the positions of windows that start at these places of the padded map."""
    offsets = torch.arange(windows.kernel[axis], device=starts.device) - windows.padding[axis]
    return (starts[..., None] + offsets).clamp(min=0).clamp(max=side - 1)


def sliding_size(windows: Windows, height: int, width: int) -> Pair:
    """How many windows the padded map has at stride 1."""
    left, right, top, bottom = windows.margins(height, width)
    rows, columns = windows.kernel
    return height + top + bottom - rows + 1, width + left + right - columns + 1


@lru_cache(1024)
def filtered(
    windows: Windows,
    height: int,
    width: int,
    taps: tuple[tuple[float, ...], ...] = ((1.0,), (1.0,)),
    first: int = 0,
) -> Axes:
    """Each output weighs the windows from `first` steps after its own, by each axis's `taps`.

    Windows beyond the padded map are left out, and the others reweighted.
    """

    def along(axis: int, side: int) -> Axis:
        outputs = torch.arange(windows.output_size(height, width)[axis], device="cpu")
        steps = torch.arange(len(taps[axis]), device="cpu") + first
        starts = outputs[:, None] * windows.bounded_stride(height, width)[axis] + steps
        exists = (starts >= 0) & (starts < sliding_size(windows, height, width)[axis])
        weights = torch.tensor(taps[axis], dtype=torch.float32, device="cpu") * exists
        return Axis(windows_at(starts, windows, axis, side), weights / weights.sum(1, keepdim=True))

    return along(0, height), along(1, width)
