"""The pool `lp`."""

from torch import Tensor

from ..arguments import Pair, Windows
from ..registry import register
from .base import number, unfused
from .fused import WindowPool


class LpPool(WindowPool):
    """Lp pooling: the p-th root of the mean p-th power, from the mean (p = 1) towards the maximum.

    Gulcehre, Cho, Pascanu and Bengio, "Learned-Norm Pooling for Deep Feedforward and Recurrent
    Neural Networks", 2014, with p fixed.

    Args:
        channels, windows: As in `PublishedPool`.
        p: The power, from 1 to 1000.

    Returns:
        mean(|x| ** p) ** (1 / p) over each window.
    """

    formula = "lp"

    def __init__(self, channels: int, windows: Windows, p: float = 2) -> None:
        super().__init__(channels, windows)
        self.p = number("p", p, 1, 1000)

    def setting(self) -> float:
        return self.p

    def reference(self, x: Tensor, size: Pair, setting: object, drawn: None) -> Tensor:
        # Powers of values scaled to at most 1 neither overflow nor all vanish.
        magnitudes = self.cells(x, size).abs()
        peak = magnitudes.detach().amax(0)
        empty = peak == 0  # where the root's slope would be infinite
        mean = (magnitudes / (peak + empty)).pow(self.p).mean(0)
        return peak * (mean + empty).pow(1 / self.p)


register("lp", reference=unfused(LpPool))(LpPool)
