"""The baselines: PyTorch's own pools, and plain subsampling."""

import torch
from torch import Tensor, fx, nn

from . import arguments
from .arguments import Pooled, Size, Windows, compact, dense, is_channels_last, with_indices
from .registry import register
from .tracing import TracedAsLeaf


@register("max")
def build_max(channels: int, windows: Windows, return_indices: bool = False) -> nn.Module:
    kernel, stride, padding = map(compact, windows[:3])
    return nn.MaxPool2d(kernel, stride, padding, 1, return_indices, windows.ceil_mode)


@register("avg")
def build_avg(channels: int, windows: Windows) -> nn.Module:
    kernel, stride, padding = map(compact, windows[:3])
    layer = PaddedAvgPool2d if padding and torch.__version__ < "2.14" else nn.AvgPool2d
    return layer(kernel, stride, padding, windows.ceil_mode, count_include_pad=False)


class PaddedAvgPool2d(nn.AvgPool2d, TracedAsLeaf):
    """Pools in NCHW on CUDA, whose gradient in channels_last is wrong before PyTorch 2.14.

    See https://github.com/pytorch/pytorch/issues/188344.
    """

    def forward(self, x: Tensor) -> Tensor:
        if isinstance(x, fx.Proxy):
            return self.record_call(x)
        if not (x.is_cuda and x.dim() == 4 and is_channels_last(x)):
            return super().forward(x)
        return dense(super().forward(x.contiguous()), channels_last=True)


class Strided(TracedAsLeaf):
    """Takes each window's centre, as regularized pooling does where no window has a maximum."""

    fused_on = ("cpu", "cuda", "mps")
    return_indices = False

    def __init__(self, kernel: Size, stride: Size, return_indices: bool = False) -> None:
        super().__init__()
        self.windows, self.return_indices = arguments.windows(kernel, stride), return_indices

    def forward(self, x: Tensor) -> Pooled:
        if isinstance(x, fx.Proxy):
            return self.record_call(x)
        height, width = self.windows.output_size(x.shape[-2], x.shape[-1])
        kernel, (down, across), _, _ = self.windows
        top, left = (kernel[0] - 1) // 2, (kernel[1] - 1) // 2
        rows = slice(top, top + (height - 1) * down + 1, down)
        columns = slice(left, left + (width - 1) * across + 1, across)
        picked, channel_axis = x[..., rows, columns], -3
        if x.dim() == 4 and is_channels_last(x):  # by moving axes, as `vmap` refuses that format
            channel_axis = -1
        moved = picked.movedim(-3, channel_axis).clone(memory_format=torch.contiguous_format)
        out = moved.movedim(channel_axis, -3)
        if not self.return_indices:
            return out
        positions = torch.arange(x.shape[-2] * x.shape[-1], device=x.device).view(x.shape[-2:])
        return with_indices(out, positions[rows, columns])

    def extra_repr(self) -> str:
        return str(self.windows)


@register("strided")
def build_strided(
    channels: int, kernel: Size, stride: Size, return_indices: bool = False
) -> nn.Module:
    return Strided(kernel, stride, return_indices)
