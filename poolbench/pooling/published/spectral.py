"""The pool `spectral`."""

from math import tau

import torch
from torch import Tensor

from ..arguments import Pair
from ..registry import register
from ..selection.reference import wide_dtype
from .base import PublishedPool


@register("spectral")
class SpectralPool(PublishedPool):
    """Spectral pooling: only the lowest frequencies of each map's Fourier transform are kept.

    Rippel, Snoek and Adams, "Spectral Representations for Convolutional Neural Networks", 2015.
    Transforming, cropping and transforming back is one real matrix for each axis. Unlike an FFT, a
    product with those matrices exports to ONNX and takes any size in any dtype.

    Args:
        channels, windows: These only set the size of the output.

    Returns:
        The low-pass filtered maps, which keep their means.
    """

    uses_only_output_size = True

    def pool(self, x: Tensor, size: Pair) -> Tensor:
        x = x.to(wide_dtype(x))
        down, across = (_low_pass(x, x.shape[2 + axis], size[axis]) for axis in (0, 1))
        return down @ (x @ across.permute(1, 0))


def _low_pass(x: Tensor, side: int, count: int) -> Tensor:
    """The (count, side) matrix that keeps the `count` lowest frequencies, and the mean."""
    frequencies = torch.arange(count // 2 + 1, device=x.device)
    # A frequency stands for its negative too. Of the pair ±count / 2 the crop holds only one, and
    # the output must be real, so each of the two counts half.
    is_single = (frequencies == 0) | (2 * frequencies == count)
    weights = torch.where(is_single, 1, 2).to(x.dtype) / side

    def angles(length: int) -> Tensor:  # (length, frequencies); exact, as integers wrap first
        positions = torch.arange(length, device=x.device)
        turns = positions[:, None] * frequencies % (positions[-1] + 1)  # ONNX needs a tensor
        return turns.to(x.dtype) * tau / length

    outputs, inputs = angles(count), angles(side).permute(1, 0)
    return (weights * outputs.cos()) @ inputs.cos() + (weights * outputs.sin()) @ inputs.sin()
