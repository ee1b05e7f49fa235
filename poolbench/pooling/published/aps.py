"""The pool `aps`."""

import torch
from torch import Tensor

from ..arguments import Pair, Size, windows
from ..registry import register
from ..selection.reference import wide_dtype
from ..shared_positions import MovesGrid
from .base import PublishedPool, number
from .regions import pick, sliding_max


@register("aps")
class PolyphasePool(MovesGrid, PublishedPool):
    """Adaptive polyphase sampling: max pooling at stride 1, then the subsampling of greatest norm.

    Chaman and Dokmanić, "Truly Shift-Invariant Convolutional Neural Networks", CVPR 2021. A stride
    s allows s x s subsampling grids. Each sample takes one of them, for all of its channels.

    Args:
        channels, kernel, stride: As in `create_pool`. The registry pads the input.
        p: The order of the norm, from 1 to 4.

    Returns:
        The maxima on the grid whose norm over all channels is greatest.
    """

    def __init__(self, channels: int, kernel: Size, stride: Size, *, p: float = 2) -> None:
        super().__init__(channels, windows(kernel, stride))
        self.p = number("p", p, 1, 4)

    def pool(self, x: Tensor, size: Pair) -> Tensor:
        x = sliding_max(x, self.kernel)
        return pick(x, *self.positions(x, lambda: self._choose(x.detach(), size)))

    def _choose(self, x: Tensor, size: Pair) -> tuple[Tensor, Tensor]:
        """The rows (N, h) and columns (N, w) of each sample's grid."""
        rows, columns = (self._grids(x, axis, size[axis]) for axis in (0, 1))
        powers = x.to(wide_dtype(x)).abs().pow(self.p).sum(1)  # (N, H, W)
        norms = powers[:, rows].sum(2)[:, :, columns].sum(3)  # (N, row grids, column grids)
        best = norms.flatten(1).argmax(1)  # the first on a tie
        return rows[best // self.stride[1]], columns[best % self.stride[1]]

    def _grids(self, x: Tensor, axis: int, count: int) -> Tensor:
        """(stride, count) positions. A grid that runs off the map ends on its edge."""
        stride = self.stride[axis]
        positions = torch.arange(count * stride, device=x.device).clamp(max=x.shape[2 + axis] - 1)
        return positions.view(-1, stride).permute(1, 0)
