"""The pool `s3`."""

from math import lcm
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from ..arguments import Pair, Windows
from ..registry import register
from ..shared_positions import MovesGrid
from ..window.axes import Reduction, filtered, regions, sliding_size, windows_at
from .base import integer, unfused
from .fused import FusedPool
from .regions import pick, sliding_max


class S3Pool(MovesGrid, FusedPool):
    """S3Pool: max pooling at stride 1, then a random choice of rows and columns.

    Zhai, Wu, Kumar, Cheng, Lu, Zhang and Feris, "S3Pool: Pooling with Stochastic Spatial Sampling",
    CVPR 2017. In evaluation, average pooling stands in for the choice.

    Args:
        channels, windows: As in `PublishedPool`.
        grid: The length of the strips, from each of which grid / stride rows or columns are drawn.
            It is a multiple of the stride, "half" for half of the map, or None for the stride.

    Returns:
        The maxima where the drawn rows and columns cross. One draw serves the whole batch.
    """

    def __init__(
        self, channels: int, windows: Windows, grid: int | Literal["half"] | None = "half"
    ) -> None:
        super().__init__(channels, windows)
        step = lcm(*self.stride)
        multiples = range(step, 1024 * step + 1, step)
        self.grid: Pair | None = None  # half of each map, as the authors' 16 of 32 and 8 of 16
        if grid is None:
            self.grid = self.stride
        elif isinstance(grid, str) and grid != "half":
            raise ValueError(f"grid must be half or a multiple of {step}, not {grid!r}")
        elif grid != "half":
            self.grid = (integer("grid", grid, multiples),) * 2

    def draw(self, x: Tensor, size: Pair) -> list[Tensor] | None:
        if not self.training:
            return None
        sides = sliding_size(self.windows, x.shape[2], x.shape[3])
        return self.positions(
            x, lambda: [self._draw(i, sides[i], size[i], x.device) for i in (0, 1)]
        )

    def reduction(self, height: int, width: int, drawn: list[Tensor] | None) -> Reduction:
        if drawn is None:
            taps = tuple((1.0,) * step for step in self.windows.bounded_stride(height, width))
            return Reduction("max", filtered(self.windows, height, width, taps))
        rows = windows_at(drawn[0], self.windows, 0, height)
        return Reduction("max", regions(rows, windows_at(drawn[1], self.windows, 1, width)))

    def reference(self, x: Tensor, size: Pair, setting: None, drawn: list[Tensor] | None) -> Tensor:
        x = sliding_max(x, self.kernel)
        return F.avg_pool2d(x, self.stride, ceil_mode=True) if drawn is None else pick(x, *drawn)

    def _draw(self, axis: int, side: int, count: int, device: torch.device) -> Tensor:
        """In order, grid / stride different positions from each strip of `grid`."""
        grid = self.grid[axis] if self.grid else (count + 1) // 2 * self.stride[axis]
        strips = torch.arange(side, device=device) // grid
        shuffled = (strips + torch.rand(side, device=device) / 2).argsort(stable=True)
        slots, per_strip = torch.arange(count, device=device), grid // self.stride[axis]
        return shuffled[slots // per_strip * grid + slots % per_strip].sort().values


register("s3", reference=unfused(S3Pool))(S3Pool)
