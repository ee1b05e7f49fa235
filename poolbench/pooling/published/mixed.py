"""The pool `mixed`."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..arguments import Pair, Windows
from ..registry import register
from .base import number, unfused
from .fused import WindowPool


class MixedPool(WindowPool):
    """Mixed pooling: a learned share of the maximum, and the rest of the mean.

    Lee, Gallagher and Tu, "Generalizing Pooling Functions in Convolutional Neural Networks: Mixed,
    Gated, and Tree", AISTATS 2016.

    Args:
        channels, windows: As in `PublishedPool`.
        share: The initial share of the maximum, from 0 to 1.

    Returns:
        share * max(x) + (1 - share) * mean(x) over each window.
    """

    formula = "mixed"

    def __init__(self, channels: int, windows: Windows, share: float = 0.5) -> None:
        super().__init__(channels, windows)
        self.initial_share = number("share", share, 0, 1)
        self.share = nn.Parameter(torch.empty(()))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.constant_(self.share, self.initial_share)

    def setting(self) -> Tensor:
        # The gradient passes the clamp, or a share that once left [0, 1] would never return.
        return self.share.detach().clamp(0, 1) + (self.share - self.share.detach())

    def reference(self, x: Tensor, size: Pair, setting: Tensor, drawn: None) -> Tensor:
        peak = F.max_pool2d(x, self.kernel, self.stride)
        mean = F.avg_pool2d(x, self.kernel, self.stride)
        return mean + setting * (peak - mean)


register("mixed", reference=unfused(MixedPool))(MixedPool)
