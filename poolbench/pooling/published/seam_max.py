"""The pool `seam-max`."""

from math import ceil

import torch
from torch import Tensor

from ..arguments import Pair, Windows
from ..registry import register
from ..seam.layer import carve as carve_seams
from ..shared_positions import MovesGrid
from ..tracing import is_exporting_to_onnx, onnx_refusal, with_fixed_size
from .base import PublishedPool, number, unfused
from .regions import region_max, spans

_refuse_onnx = onnx_refusal("seam-max")


class SeamMaxPool(MovesGrid, PublishedPool):
    """Seam pooling for a part of the way, and max pooling for the rest.

    Proposed as future work, without a formula, in Jubair, "Seam Carving as Feature Pooling in CNN",
    2024.

    Args:
        channels, windows: These only set the size of the output.
        carve: Of the rows and columns that must go, the share that is removed as seams.

    Returns:
        The maxima of disjoint regions of the carved maps.
    """

    uses_only_output_size = True
    fused_on = ("cpu",)

    def __init__(self, channels: int, windows: Windows, carve: float = 0.5) -> None:
        super().__init__(channels, windows)
        self.carve = number("carve", carve, 0, 1)

    def pool(self, x: Tensor, size: Pair) -> Tensor:
        if is_exporting_to_onnx():
            return _refuse_onnx(x)[:, :, : size[0], : size[1]]
        x, size = with_fixed_size(x), (int(size[0]), int(size[1]))
        sides = zip((int(x.shape[2]), int(x.shape[3])), size, strict=True)
        carved = [side - round(self.carve * (side - count)) for side, count in sides]
        rows, columns = (
            spans(torch.arange(count + 1, device=x.device) * side // count, ceil(side / count))
            for side, count in zip(carved, size, strict=True)
        )
        x = carve_seams(self, x, (carved[0], carved[1]), self.backend)
        return region_max(x, rows, columns, self.backend)


register("seam-max", reference=unfused(SeamMaxPool))(SeamMaxPool)
