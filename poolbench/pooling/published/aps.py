"""The pool `aps`."""

from typing import Any

import torch
from torch import Tensor

from ..arguments import Pair, Pooled, Windows
from ..padding import extend
from ..registry import register
from ..selection.reference import wide_dtype
from ..shared_positions import MovesGrid
from ..window.axes import Reduction, sliding, windows_at
from ..window.fused import can_fuse, reduce_windows
from .base import PublishedPool, number, unfused
from .regions import region_max, sliding_max


class PolyphasePool(MovesGrid, PublishedPool):
    """Adaptive polyphase sampling: max pooling at stride 1, then the subsampling of greatest norm.

    Chaman and Dokmanić, "Truly Shift-Invariant Convolutional Neural Networks", CVPR 2021. A stride
    s allows s x s subsampling grids. Each sample takes one of them, for all of its channels.

    Args:
        channels, windows: As in `PublishedPool`.
        p: The order of the norm, from 1 to 4.
        return_indices: As in `create_pool`.

    Returns:
        The maxima on the grid whose norm over all channels is greatest.
    """

    fused_on = ("cpu",)

    def __init__(
        self, channels: int, windows: Windows, p: float = 2, return_indices: bool = False
    ) -> None:
        super().__init__(channels, windows)
        self.p, self.return_indices = number("p", p, 1, 4), return_indices

    def pool(self, x: Tensor, size: Pair) -> Pooled:
        starts = self.positions(x, lambda: self._choose(self._powers(x.detach()), size))
        rows, columns = (windows_at(starts[i], self.windows, i, x.shape[2 + i]) for i in (0, 1))
        return region_max(x, rows, columns, self.backend, self.return_indices)

    def _powers(self, x: Tensor) -> Tensor:
        """(N, H, W): for each window at stride 1, the sum over channels of |maximum| ** p."""

        def in_pytorch(x: Tensor, p: Any) -> Tensor:
            maxima = sliding_max(extend(x, self.windows), self.kernel)
            return maxima.to(wide_dtype(x)).abs().pow(p).sum(1)

        if self.backend == "reference" or not can_fuse(x):
            return in_pytorch(x, self.p)
        reduction = Reduction("max_power", sliding(self.windows, *x.shape[2:]), sums_channels=True)
        return reduce_windows(x, reduction, in_pytorch, self.p)[:, 0]

    def _choose(self, powers: Tensor, size: Pair) -> tuple[Tensor, Tensor]:
        """The rows (N, h) and columns (N, w) of each sample's grid."""
        rows, columns = (self._grids(powers, axis, size[axis]) for axis in (0, 1))
        norms = powers[:, rows].sum(2)[:, :, columns].sum(3)  # (N, row grids, column grids)
        best = norms.flatten(1).argmax(1)  # the first on a tie
        return rows[best // self.stride[1]], columns[best % self.stride[1]]

    def _grids(self, powers: Tensor, axis: int, count: int) -> Tensor:
        """(stride, count) positions. A grid that runs off the map ends on its edge."""
        stride, last = self.stride[axis], powers.shape[1 + axis] - 1
        positions = torch.arange(count * stride, device=powers.device).clamp(max=last)
        return positions.view(-1, stride).permute(1, 0)


register("aps", reference=unfused(PolyphasePool))(PolyphasePool)
