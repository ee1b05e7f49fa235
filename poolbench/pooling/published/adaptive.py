"""The pool `regularized-adaptive`."""

from functools import partial

import torch
from torch import Tensor, nn

from ..arguments import Pair, Pooled, Windows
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
        return_indices: Whether to return, too, the indices of the smoothing window that has the
            channel's largest share. The output stays a blend.

    Returns:
        The windows' results, weighted by the softmax of the gate, which starts even.
    """

    def __init__(
        self, channels: int, windows: Windows, window: int = 5, return_indices: bool = False
    ) -> None:
        super().__init__(channels, windows)
        self.return_indices = return_indices
        self.sides = range(1, integer("window", window, range(3, 16, 2)) + 1, 2)
        self.gate = nn.Parameter(torch.empty(len(self.sides), channels))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.gate)

    def pool(self, x: Tensor, size: Pair) -> Pooled:
        shares = self.gate.softmax(0)[..., None, None]  # (windows, C, 1, 1)
        kernel, stride, padding, ceil_mode = self.windows
        pool = partial(regularized_pool2d, x, kernel, stride, padding=padding, ceil_mode=ceil_mode)
        pool = partial(pool, return_indices=self.return_indices, backend=self.backend)
        results = [pool(window=window) for window in self.sides]
        values = [result[0] for result in results] if self.return_indices else results
        first, *others = (value * share for value, share in zip(values, shares, strict=True))
        out = sum(others, first)
        if not self.return_indices:
            return out
        largest = shares.argmax(0)  # the smallest window on a tie
        return out, sum(index * (largest == i) for i, (_, index) in enumerate(results))


register("regularized-adaptive", reference=unfused(AdaptivePool))(AdaptivePool)
