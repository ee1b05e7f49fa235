"""Where the window kernel reads, as tables for each axis.

An output is a weighted sum of windows, each reduced by the pool's formula. Most pools have one
window an output; blur pooling has one for each tap of its filter, which its neighbours share.
"""

from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from ..arguments import Pair, Windows


class Filter(NamedTuple):
    sources: Tensor  # (targets, taps) int64, in ascending order
    weights: Tensor  # (targets, taps) float32
    span: int  # no two sources of a target are this far apart


class Axis(NamedTuple):
    # (windows, kernel) int64, or such for each sample: the rows or columns that each window reads.
    # Those of a window are adjacent or repeated, and no window starts before the previous one.
    positions: Tensor
    forward: Filter  # from windows to outputs
    backward: Filter  # from outputs to windows


Axes = tuple[Axis, Axis]  # for the rows, and for the columns


class Reduction(NamedTuple):
    formula: str  # a name in `cpu_formulas.py`
    axes: Axes
    draws: Tensor | None = None  # (N, h, w, C) float32
    sums_channels: bool = False  # into one float32 map, without a filter or a gradient


def regions(rows: Tensor, columns: Tensor) -> Axes:
    """One window an output, from the positions of each axis."""
    down, across = (Axis(p.contiguous(), *[_identity(p.shape[-2])] * 2) for p in (rows, columns))
    return down, across


@lru_cache(1024)
def _identity(count: int) -> Filter:
    return _filter([{i: 1.0} for i in range(count)])


def _filter(targets: list[dict[int, float]]) -> Filter:
    """From each target's weights by source."""
    taps, sources, weights = max(map(len, targets)), [], []
    for target in targets:
        # A short row shares its first weight out, as a weight of 0 would turn infinity into NaN.
        (first, weight), *others = target.items()
        copies = taps - len(others)
        sources.append([first] * copies + [source for source, _ in others])
        weights.append([weight / copies] * copies + [weight for _, weight in others])
    return Filter(
        torch.tensor(sources, device="cpu"),
        torch.tensor(weights, dtype=torch.float32, device="cpu"),
        max(max(target) - min(target) + 1 for target in targets),
    )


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
def sliding(windows: Windows, height: int, width: int) -> Axes:
    """All windows of the padded map at stride 1."""
    down, across = (torch.arange(n, device="cpu") for n in sliding_size(windows, height, width))
    return regions(windows_at(down, windows, 0, height), windows_at(across, windows, 1, width))


@lru_cache(1024)
def centres(windows: Windows, height: int, width: int) -> Axes:
    """Each window's centre alone."""
    rows, columns = (axis.positions for axis in filtered(windows, height, width))
    return regions(*(p[:, (p.shape[1] - 1) // 2, None] for p in (rows, columns)))


def mirrored(position: int, side: int) -> int:
    """Where a position lands after as many reflections as it takes."""
    last = side - 1
    return last - abs(position % max(2 * last, 1) - last)


@lru_cache(1024)
def filtered(
    windows: Windows,
    height: int,
    width: int,
    taps: tuple[tuple[float, ...], ...] = ((1.0,), (1.0,)),
    first: int = 0,
    reflects: bool = False,
) -> Axes:
    """Each output weighs the windows from `first` steps after its own, by each axis's `taps`.

    Windows beyond the padded map are mirrored, or else left out and the others reweighted.
    """

    def along(axis: int, side: int) -> Axis:
        count = sliding_size(windows, height, width)[axis]
        outputs: list[dict[int, float]] = [
            {} for _ in range(windows.output_size(height, width)[axis])
        ]
        by_start: dict[int, dict[int, float]] = defaultdict(lambda: defaultdict(float))
        for i in range(len(outputs)):
            placed = enumerate(taps[axis], i * windows.stride[axis] + first)
            kept = [
                (start, tap) for start, tap in placed if tap and (reflects or 0 <= start < count)
            ]
            for start, tap in kept:
                by_start[mirrored(start, count)][i] += tap / sum(tap for _, tap in kept)
        starts = sorted(by_start)
        for window, start in enumerate(starts):
            for i, weight in by_start[start].items():
                outputs[i][window] = weight
        positions = windows_at(torch.tensor(starts, device="cpu"), windows, axis, side)
        return Axis(positions, _filter(outputs), _filter([by_start[start] for start in starts]))

    return along(0, height), along(1, width)
