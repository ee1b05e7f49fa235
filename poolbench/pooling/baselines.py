"""The baselines: PyTorch's own pools, and plain subsampling."""

import torch
from torch import Tensor, fx, nn

from . import arguments
from .arguments import Pooled, Size, Windows, compact, dense, is_channels_last, with_indices
from .padding import extend
from .registry import register
from .tracing import TracedAsLeaf
from .window.axes import Reduction, centres
from .window.fused import can_fuse, reduce_windows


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

    def __init__(
        self,
        kernel: Size,
        stride: Size,
        padding: Size = 0,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> None:
        super().__init__()
        self.windows = arguments.windows(kernel, stride, padding, ceil_mode)
        self.return_indices = return_indices

    def forward(self, x: Tensor) -> Pooled:
        if isinstance(x, fx.Proxy):
            return self.record_call(x)
        arguments.check_maps(x)
        height, width = x.shape[-2:]
        channels_last = x.dim() == 4 and is_channels_last(x)
        if channels_last and can_fuse(x):  # which is faster than the backward pass of slices
            reduction = Reduction("max", centres(self.windows, height, width))
            out = reduce_windows(x, reduction, lambda x, _: self._slice(x)).to(x.dtype)
        else:
            channel_axis = (
                -1 if channels_last else -3
            )  # by moving axes, as `vmap` refuses that format
            moved = self._slice(x).movedim(-3, channel_axis)
            out = moved.clone(memory_format=torch.contiguous_format).movedim(channel_axis, -3)
        if not self.return_indices:
            return out
        positions = torch.arange(height * width, device=x.device).view(1, height, width)
        return with_indices(out, self._slice(positions))

    def _slice(self, x: Tensor) -> Tensor:
        height, width = self.windows.output_size(x.shape[-2], x.shape[-1])
        kernel, (down, across), _, _ = self.windows
        top, left = (kernel[0] - 1) // 2, (kernel[1] - 1) // 2
        rows = slice(top, top + (height - 1) * down + 1, down)
        columns = slice(left, left + (width - 1) * across + 1, across)
        return extend(x, self.windows)[..., rows, columns]

    def extra_repr(self) -> str:
        return str(self.windows)


@register("strided")
def build_strided(channels: int, windows: Windows, return_indices: bool = False) -> nn.Module:
    return Strided(*windows, return_indices)
