"""Padding for a pool that has none of its own: its input is extended by repeating the edge."""

import torch
import torch.nn.functional as F
from torch import Tensor, fx, nn

from .arguments import Pooled, Windows, check_maps, dense, is_channels_last
from .tracing import TracedAsLeaf


def extend(x: Tensor, windows: Windows) -> Tensor:
    """The maps on which the unpadded windows are the padded ones."""
    if windows.ceil_mode or any(windows.padding):
        return repeat_edges(x, windows.margins(x.shape[-2], x.shape[-1]))
    return x


def repeat_edges(x: Tensor, margins: tuple[int, int, int, int]) -> Tensor:
    """Extend maps to the left, right, top and bottom."""
    return F.pad(x, margins, mode="replicate") if x.is_cpu else concatenate_edges(x, margins)


def concatenate_edges(x: Tensor, margins: tuple[int, int, int, int]) -> Tensor:
    """Equals `F.pad(mode="replicate")`, whose backward on CUDA adds in no fixed order."""
    channels_last = x.dim() == 4 and is_channels_last(x)
    left, right, top, bottom = margins
    whole = [-1] * (x.dim() - 2)
    before, after = x[..., :1].expand(*whole, -1, left), x[..., -1:].expand(*whole, -1, right)
    x = torch.cat([before, x, after], -1)
    above, below = x[..., :1, :].expand(*whole, top, -1), x[..., -1:, :].expand(*whole, bottom, -1)
    x = torch.cat([above, x, below], -2)
    return dense(x, channels_last)


class Padded(TracedAsLeaf):
    """Gives `pool` the extended input, on which its unpadded windows are the padded ones."""

    def __init__(self, pool: nn.Module, windows: Windows) -> None:
        super().__init__()
        self.pool, self.windows = pool, windows

    def forward(self, x: Tensor) -> Pooled:
        if isinstance(x, fx.Proxy):
            return self.record_call(x)
        check_maps(x)
        height, width = x.shape[-2:]
        self.windows.output_size(height, width)  # refuses a map that is too small
        left, right, top, _ = margins = self.windows.margins(height, width)
        pooled = self.pool(repeat_edges(x, margins))
        if not isinstance(pooled, tuple):
            return pooled
        out, index = pooled  # whose positions are in the extended map
        row, column = index // (left + width + right) - top, index % (left + width + right) - left
        return out, row.clamp(0, height - 1) * width + column.clamp(0, width - 1)

    def extra_repr(self) -> str:
        return str(self.windows)
