"""The pool `lip`."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..arguments import Pair, Size, dense, is_channels_last, windows
from ..registry import register
from ..selection.reference import wide_dtype
from .base import PublishedPool, integer

AMPLITUDE = 12  # of the sigmoid; it bounds the logits, and so their exponentials


@register("lip")
class LipPool(PublishedPool):
    """LIP: each window's mean, weighted by an importance that a small network learns.

    Gao, Wang and Wu, "LIP: Local Importance-based Pooling", ICCV 2019. The network is the one that
    replaces max pooling in their ResNet: a convolution, instance norm and an amplified sigmoid.

    Args:
        channels, kernel, stride: As in `create_pool`. The registry pads the input.
        conv: The side of the convolution, odd and from 1 to 7.

    Returns:
        sum(x * exp(G)) / sum(exp(G)) over each window, where G is the network's output.
    """

    def __init__(self, channels: int, kernel: Size, stride: Size, *, conv: int = 3) -> None:
        super().__init__(channels, windows(kernel, stride))
        side = integer("conv", conv, range(1, 8, 2))
        self.filters = nn.Parameter(torch.empty(channels, channels, side, side))
        self.gain = nn.Parameter(torch.empty(channels))
        self.bias = nn.Parameter(torch.empty(channels))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.filters)  # so that it starts as average pooling
        nn.init.ones_(self.gain)
        nn.init.zeros_(self.bias)

    def pool(self, x: Tensor, size: Pair) -> Tensor:
        wide = wide_dtype(x)
        scores = F.conv2d(x, self.filters.to(x.dtype), padding="same").to(wide)
        # Instance norm, in the form and layout that is fastest and takes a 1x1 map.
        scores = torch.group_norm(
            scores.contiguous(), x.shape[1], self.gain.to(wide), self.bias.to(wide)
        )
        weights = (AMPLITUDE * dense(scores, is_channels_last(x)).sigmoid()).exp()
        window = (self.kernel, self.stride)
        return F.avg_pool2d(x * weights, *window) / F.avg_pool2d(weights, *window)
