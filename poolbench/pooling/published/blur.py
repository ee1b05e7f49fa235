"""The pool `blur`."""

from functools import partial
from math import comb
from typing import Literal

import torch
from torch import Tensor

from ..arguments import Pair, Windows
from ..registry import register
from ..window.axes import Reduction, filtered, mirrored
from .base import integer, unfused
from .filters import filter_channels, taps_on_device
from .fused import FusedPool
from .regions import sliding_max


class BlurPool(FusedPool):
    """MaxBlurPool: max pooling at stride 1, then a binomial low-pass filter at the stride.

    Zhang, "Making Convolutional Networks Shift-Invariant Again", ICML 2019.

    Args:
        channels, windows: As in `PublishedPool`.
        taps: The length of the filter, from 1 to 15. With 3 it is (1, 2, 1) / 4.
        edge: "reflect" mirrors the maxima at the edges, and "rescale" scales the taps that lie on
            the map to sum to 1.

    Returns:
        The blurred maxima.
    """

    def __init__(
        self,
        channels: int,
        windows: Windows,
        taps: int = 3,
        edge: Literal["reflect", "rescale"] = "reflect",
    ) -> None:
        super().__init__(channels, windows)
        order = integer("taps", taps, range(1, 16)) - 1
        # A leading zero gives an even filter a centre, so that both sides are padded alike.
        self.weights = [0.0] * (order % 2) + [comb(order, i) / 2**order for i in range(taps)]
        if edge not in ("reflect", "rescale"):
            raise ValueError(f"edge must be reflect or rescale, not {edge!r}")
        self.edge = edge

    def reduction(self, height: int, width: int, drawn: None) -> Reduction:
        taps, reach = tuple(self.weights), len(self.weights) // 2
        axes = filtered(self.windows, height, width, (taps, taps), -reach, self.edge == "reflect")
        return Reduction("max", axes)

    def reference(self, x: Tensor, size: Pair, setting: None, drawn: None) -> Tensor:
        x = sliding_max(x, self.kernel)
        row, reach = taps_on_device(x, self.weights), len(self.weights) // 2
        blur = partial(filter_channels, weights=row.outer(row), stride=self.stride)
        if self.edge == "reflect":
            return blur(_reflect(_reflect(x, 2, reach), 3, reach))
        return blur(x, padding=reach) / blur(x.new_ones(1, 1, *x.shape[2:]), padding=reach)


def _reflect(x: Tensor, axis: int, reach: int) -> Tensor:
    """`F.pad` refuses to reflect a small map, and its backward on CUDA adds in no fixed order."""
    ends = [1] * (reach + 1)
    middle = x.shape[axis] - 2 * len(ends)
    parts = x.split([*ends, middle, *ends] if middle > 0 else 1, axis)
    order = range(-reach, len(parts) + reach)
    return torch.cat([parts[mirrored(i, len(parts))] for i in order], axis)


register("blur", reference=unfused(BlurPool))(BlurPool)
