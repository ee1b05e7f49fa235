"""The pool `soft`."""

from torch import Tensor

from ..arguments import Pair
from ..registry import register
from .base import unfused
from .fused import WindowPool


class SoftPool(WindowPool):
    """SoftPool: each window's mean, weighted by its own softmax.

    Stergiou, Poppe and Kalliatakis, "Refining activation downsampling with SoftPool", ICCV 2021.

    Args:
        channels, windows: As in `PublishedPool`.

    Returns:
        sum(x * exp(x)) / sum(exp(x)) over each window.
    """

    formula = "soft"

    def reference(self, x: Tensor, size: Pair, setting: None, drawn: None) -> Tensor:
        cells = self.cells(x, size)
        peak = cells.detach().amax(0)
        below = cells - peak  # or large values would cancel in the gradient
        weights = below.exp()
        return peak + (weights * below).sum(0) / weights.sum(0)


register("soft", reference=unfused(SoftPool))(SoftPool)
