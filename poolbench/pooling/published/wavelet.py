"""The pool `wavelet`."""

from torch import Tensor

from ..arguments import Pair, Windows
from ..padding import repeat_edges
from ..registry import register
from .base import PublishedPool
from .filters import filter_channels, taps_on_device

# The low-pass reconstruction filters, which the authors use, up to a factor. Zeros at the ends
# keep a filter's alignment. The paper calls the biorthogonal wavelets "ch2.2" and so on.
FILTERS: dict[str, tuple[float, ...]] = {
    "haar": (1, 1),
    "bior2.2": (1, 2, 1, 0),
    "bior3.3": (1, 3, 3, 1),
    "bior4.4": (
        -0.064538883,
        -0.040689418,
        0.418092273,
        0.788485616,
        0.418092273,
        -0.040689418,
        -0.064538883,
        0,
    ),
    "db2": (0.482962913, 0.836516304, 0.224143868, -0.129409523),
    "db3": (0.332670553, 0.806891509, 0.459877502, -0.13501102, -0.085441274, 0.035226292),
}


@register("wavelet")
class WaveletPool(PublishedPool):
    """Wavelet pooling: the low-frequency band of a discrete wavelet transform.

    Li, Shen, Guo and Lai, "Wavelet Integrated CNNs for Noise-Robust Image Classification", CVPR
    2020. The transform halves a map. For another stride, its filter is stretched in proportion.

    Args:
        channels, windows: As in `PublishedPool`.
        wavelet: One of the names in `FILTERS`.

    Returns:
        The filtered maps at the stride. The filter sums to 1, so the maps keep their scale.
    """

    def __init__(self, channels: int, windows: Windows, wavelet: str = "bior3.3") -> None:
        super().__init__(channels, windows)
        if not isinstance(wavelet, str) or wavelet not in FILTERS:
            raise ValueError(f"wavelet must be one of {', '.join(FILTERS)}, not {wavelet!r}")
        self.weights = [_stretched(FILTERS[wavelet], step) for step in self.stride]

    def pool(self, x: Tensor, size: Pair) -> Tensor:
        # The filter is centred on the window, or half a pixel after its centre.
        starts, ends = [], []
        for kernel, padding, weights in zip(
            self.kernel, self.windows.padding, self.weights, strict=True
        ):
            offset = (kernel - len(weights) + 1) // 2
            starts.append(offset - padding)
            ends.append(max(offset + len(weights) - kernel, 0))
        _, right, _, bottom = self.windows.margins(x.shape[2], x.shape[3])
        top, left = starts
        x = repeat_edges(x, (max(-left, 0), right + ends[1], max(-top, 0), bottom + ends[0]))
        down, across = (taps_on_device(x, weights) for weights in self.weights)
        out = filter_channels(
            x[:, :, max(top, 0) :, max(left, 0) :], down.outer(across), self.stride
        )
        return out[:, :, : size[0], : size[1]]


def _stretched(taps: tuple[float, ...], stride: int) -> list[float]:
    """Each tap is spread over stride / 2 pixels, and the sum is 1."""
    halves = [tap / (sum(taps) * stride) for tap in taps for _ in range(stride)]
    return [first + second for first, second in zip(halves[::2], halves[1::2], strict=True)]
