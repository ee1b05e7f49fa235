"""Seam pooling in plain PyTorch: the definition that the kernels must equal.

The order of every sum is spelled out, since one rounding can move a seam.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..selection.reference import gather, wide_dtype


def pool(x: Tensor, out: Tensor, index: Tensor, channels_last: bool) -> None:
    index.copy_(select(x, *out.shape[2:]))
    out.copy_(gather(x, index))


def select(x: Tensor, height: int, width: int) -> Tensor:
    """The positions that survive in each sample's maps: (N, 1, height, width)."""
    guide = channel_mean(x)  # (N, H, W)
    positions = torch.arange(guide[0].numel(), device=x.device).view_as(guide[0]).expand_as(guide)
    guide, positions = carve(guide, positions, width)
    _, positions = carve(guide.mT, positions.mT, height)
    return positions.mT.unsqueeze(1)


def channel_mean(x: Tensor) -> Tensor:
    total = torch.zeros_like(x[:, 0], dtype=wide_dtype(x))
    for channel in x.unbind(1):
        total += channel
    # A tensor as divisor: CUDA would multiply by a plain number's rounded reciprocal.
    return total / total.new_full((1,), x.shape[1])


def carve(guide: Tensor, positions: Tensor, width: int) -> tuple[Tensor, Tensor]:
    while guide.shape[2] > width:
        seam = cheapest_seam(energy(guide))  # (N, H, 1)
        columns = torch.arange(guide.shape[2] - 1, device=guide.device)
        kept = columns + (columns >= seam)  # (N, H, W - 1)
        guide, positions = guide.gather(2, kept), positions.gather(2, kept)
    return guide, positions


def energy(guide: Tensor) -> Tensor:
    """The length of the Sobel gradient, edges replicated."""
    padded = F.pad(guide, (1, 1, 1, 1), mode="replicate")
    above, level, below = padded[:, :-2], padded[:, 1:-1], padded[:, 2:]
    blur, slope = (above + below) + 2 * level, below - above
    dx = blur[..., 2:] - blur[..., :-2]
    dy = (slope[..., :-2] + slope[..., 2:]) + 2 * slope[..., 1:-1]
    squares = dx * dx + dy * dy
    if guide.is_cpu:  # where PyTorch's root can misround, in float32 and in float64
        return torch.from_numpy(np.sqrt(squares.numpy(force=True)))
    if guide.is_mps:  # which has no float64
        return squares.sqrt()
    return squares.double().sqrt().to(guide.dtype)


def cheapest_seam(energy: Tensor) -> Tensor:
    """The column in each row of the top-to-bottom path of least energy: (N, H, 1)."""
    cost, steps = energy[:, 0], []
    for row in energy.unbind(1)[1:]:
        parents = F.pad(cost, (1, 1), value=torch.inf).unfold(1, 3, 1)  # (N, W, 3)
        cheapest, parent = parents.min(dim=2)  # the first on a tie
        cost = row + cheapest
        steps.append(parent - 1)

    seam = [cost.argmin(dim=1, keepdim=True)]
    for step in reversed(steps):
        # Infinite costs tie with the padding, hence the clamp.
        seam.append((seam[-1] + step.gather(1, seam[-1])).clamp(min=0))
    return torch.stack(seam[::-1], dim=1)
