"""The pool `conv`."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..arguments import Pair, Size, windows
from ..registry import register
from .base import PublishedPool


@register("conv")
class ConvPool(PublishedPool):
    """A learned strided convolution in place of pooling.

    Springenberg, Dosovitskiy, Brox and Riedmiller, "Striving for Simplicity: The All Convolutional
    Net", 2015.

    Args:
        channels, kernel, stride: As in `create_pool`. The registry pads the input.

    Returns:
        The convolution, with a bias and the same number of channels. It starts as the mean.
    """

    def __init__(self, channels: int, kernel: Size, stride: Size) -> None:
        super().__init__(channels, windows(kernel, stride))
        self.weight = nn.Parameter(torch.empty(channels, channels, *self.kernel))
        self.bias = nn.Parameter(torch.empty(channels))
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Start as average pooling, so that a pretrained network's channels keep their meaning."""
        self.weight.zero_().diagonal().fill_(1 / (self.kernel[0] * self.kernel[1]))
        self.bias.zero_()

    def pool(self, x: Tensor, size: Pair) -> Tensor:
        return F.conv2d(x, self.weight.to(x.dtype), self.bias.to(x.dtype), self.stride)
