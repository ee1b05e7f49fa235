"""The pool `aps`."""

import torch
from torch import Tensor

from ..arguments import Pair, Pooled, Windows
from ..padding import repeat_edges
from ..registry import register
from ..selection.reference import wide_dtype
from ..shared_positions import MovesGrid
from ..window.axes import windows_at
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
        if self.windows.ceil_mode or any(self.windows.padding):
            x = repeat_edges(x, self.windows.margins(x.shape[2], x.shape[3]))
        return sliding_max(x, self.kernel).to(wide_dtype(x)).abs().pow(self.p).sum(1)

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
