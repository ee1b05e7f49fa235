"""The pool `stochastic`."""

import math

import numpy as np
import torch
from torch import Tensor

from ..arguments import Pair
from ..registry import register
from ..selection.reference import wide_dtype
from ..window.axes import Reduction, filtered
from ..window.fused import can_fuse
from .base import unfused
from .fused import WindowPool


class StochasticPool(WindowPool):
    """Stochastic pooling: one element of each window, drawn in proportion to its value.

    Zeiler and Fergus, "Stochastic Pooling for Regularization of Deep Convolutional Neural
    Networks", 2013. In evaluation it gives the draw's expectation, the paper's probabilistic
    weighting.

    Args:
        channels, windows: As in `PublishedPool`.

    Returns:
        The drawn element, or in evaluation sum(x ** 2) / sum(x). A negative x counts as 0 in the
        odds.
    """

    def draw(self, x: Tensor, size: Pair) -> Tensor | None:
        if not self.training:
            return None
        shape = (x.shape[0], *size, x.shape[1])
        if not can_fuse(x):
            return torch.rand(shape, dtype=wide_dtype(x), device=x.device)
        # On a CPU, `torch.rand` would take longer than the rest of both passes.
        count, seed = math.prod(shape), int(torch.randint(2**62, (), device="cpu"))
        bits = np.random.SFC64(seed).random_raw(-(-count // 4)).view(np.uint16)[:count]
        return torch.from_numpy(bits).view(shape).float().div_(2**16)

    def reduction(self, height: int, width: int, drawn: Tensor | None) -> Reduction:
        formula = "expected" if drawn is None else "draw"
        return Reduction(formula, filtered(self.windows, height, width), drawn)

    def reference(self, x: Tensor, size: Pair, setting: None, drawn: Tensor | None) -> Tensor:
        cells = self.cells(x, size)
        odds = (cells if drawn is None else cells.detach()).relu()
        odds = odds + (odds.sum(0) == 0).to(odds.dtype)  # even, where nothing is positive
        total = odds.sum(0)
        if drawn is None:
            return (odds / total * cells).sum(0)

        for cell in range(1, len(odds)):  # `cumsum` does not vectorise along this axis
            odds[cell] += odds[cell - 1]
        threshold = drawn.movedim(3, 1) * odds[-1]
        chosen = odds[:-1].le_(threshold).sum(0, keepdim=True).long()
        # A NaN is never drawn, but must show as it does with max pooling.
        return cells.gather(0, chosen)[0].where(~total.isnan(), total)


register("stochastic", reference=unfused(StochasticPool))(StochasticPool)
