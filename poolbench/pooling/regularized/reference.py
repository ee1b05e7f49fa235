"""Regularized pooling in plain PyTorch: the definition that the kernels must equal."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .. import arguments
from ..arguments import Size, Windows, pair
from ..padding import extend
from ..selection.reference import gather

SHORT_REACH = 15


def pool(
    x: Tensor,
    out: Tensor,
    index: Tensor,
    channels_last: bool,
    windows: Windows,
    window: int,
) -> None:
    index.copy_(select(x, windows, window))
    out.copy_(gather(x, index))


def select(x: Tensor, windows: Windows, window: int) -> Tensor:
    """The position in its map of the element that each window takes: (N, C, h, w)."""
    kernel, stride, padding, ceil_mode = windows
    peak_cell, votes, has_nan = vote(x, kernel, stride, padding, ceil_mode)
    offsets = smooth(votes, kernel, window)
    row, column = (
        torch.where(has_nan, peak_cell[axis], cell_at(offsets[axis], kernel[axis]))
        for axis in (0, 1)
    )
    top = torch.arange(row.shape[2], device=x.device)[:, None] * stride[0] - padding[0]
    left = torch.arange(row.shape[3], device=x.device) * stride[1] - padding[1]
    height, width = x.shape[2:]
    return (top + row).clamp(0, height - 1) * width + (left + column).clamp(0, width - 1)


def vote(
    x: Tensor, kernel: Size, stride: Size, padding: Size = 0, ceil_mode: bool = False
) -> tuple[Tensor, Tensor, Tensor]:
    """Each window's peak and vote, both (2, N, C, h, w) with rows first; and if it holds a NaN."""
    windows = arguments.windows(kernel, stride, padding, ceil_mode)
    x = extend(x, windows)
    (rows, columns), (down, across) = windows.kernel, windows.stride
    cells = x.unfold(2, rows, down).unfold(3, columns, across).flatten(4)  # (N, C, h, w, cells)
    peak_value, peak = cells.max(dim=4)  # the first maximum, or the first NaN
    has_nan = peak_value.isnan()
    row, column = peak // columns, peak % columns
    votes = torch.stack([offset_from_centre(row, rows), offset_from_centre(column, columns)])
    abstains = has_nan | (peak_value == cells.amin(dim=4))
    return torch.stack([row, column]), votes.masked_fill(abstains, 0), has_nan


def offset_from_centre(cell: Tensor, kernel: int) -> Tensor:
    offset = cell - kernel // 2
    return offset if kernel % 2 else offset + (offset >= 0).long()  # an even kernel has no 0


def cell_at(offset: Tensor, kernel: int) -> Tensor:
    return kernel // 2 + (offset if kernel % 2 else offset - (offset > 0).long())


def block_sums(votes: Tensor, window: int) -> Tensor:
    """Sum each window x window block of votes; those off the map add 0."""
    reach = window // 2
    if reach > SHORT_REACH:  # not otherwise, so that an exported graph can take any size of map
        reach = min(reach, max(votes.shape[-2:]))
    padded = F.pad(votes, (reach,) * 4)
    return padded.unfold(3, 2 * reach + 1, 1).sum(-1).unfold(4, 2 * reach + 1, 1).sum(-1)


def smooth(votes: Tensor, kernel: Size, window: int) -> Tensor:
    """The offset that each window takes: its block's mean vote, rounded."""
    totals, sides = block_sums(votes, window), pair("kernel_size", kernel)
    return torch.stack([_round(totals[i], votes[i], sides[i], window * window) for i in (0, 1)])


def _round(total: Tensor, own_vote: Tensor, kernel: int, area: int) -> Tensor:
    if kernel % 2:
        return total.sign() * ((total.abs() + area // 2) // area)
    away_from_zero = total.sign() * ((total.abs() + area - 1) // area)
    return torch.where(total == 0, torch.where(own_vote > 0, 1, -1), away_from_zero)
