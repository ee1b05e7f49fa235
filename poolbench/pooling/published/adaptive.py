"""The pool `regularized-adaptive`."""

from functools import partial

import torch
from torch import Tensor, nn

from ..arguments import Pair, Windows
from ..registry import register
from ..regularized.layer import regularized_pool2d
from .base import PublishedPool, integer, unfused


class AdaptivePool(PublishedPool):
    """Regularized pooling at several smoothing windows, blended by a learned gate for each channel.

    Proposed as future work, without a formula, in Otsuzuki, Hayashi, Zheng and Uchida, "Regularized
    Pooling", 2020.

    Args:
        channels, windows: As in `PublishedPool`.
        window: The largest smoothing window, odd and from 3 to 15. Each smaller odd one is used
            too.

    Returns:
        The windows' results, weighted by the softmax of the gate, which starts even.
    """

    def __init__(self, channels: int, windows: Windows, window: int = 5) -> None:
        super().__init__(channels, windows)
        self.sides = range(1, integer("window", window, range(3, 16, 2)) + 1, 2)
        self.gate = nn.Parameter(torch.empty(len(self.sides), channels))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.gate)

    def pool(self, x: Tensor, size: Pair) -> Tensor:
        shares = self.gate.softmax(0)[..., None, None]  # (windows, C, 1, 1)
        kernel, stride, padding, ceil_mode = self.windows
        pool = partial(regularized_pool2d, x, kernel, stride, padding=padding, ceil_mode=ceil_mode)
        first, *others = (
            pool(window=window, backend=self.backend) * share
            for window, share in zip(self.sides, shares, strict=True)
        )
        return sum(others, first)


register("regularized-adaptive", reference=unfused(AdaptivePool))(AdaptivePool)
