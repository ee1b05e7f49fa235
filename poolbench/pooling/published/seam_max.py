"""The pool `seam-max`."""

from math import ceil

import torch
from torch import Tensor

from ..arguments import Pair, Pooled, Windows
from ..registry import register
from ..seam.layer import carve as carve_seams
from ..selection.reference import gather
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
        return_indices: As in `create_pool`.

    Returns:
        The maxima of disjoint regions of the carved maps.
    """

    uses_only_output_size = True
    fused_on = ("cpu",)

    def __init__(
        self, channels: int, windows: Windows, carve: float = 0.5, return_indices: bool = False
    ) -> None:
        super().__init__(channels, windows)
        self.carve, self.return_indices = number("carve", carve, 0, 1), return_indices

    def pool(self, x: Tensor, size: Pair) -> Pooled:
        if is_exporting_to_onnx():
            x = _refuse_onnx(x)[:, :, : size[0], : size[1]]
            return (x, x.long()) if self.return_indices else x
        x, size = with_fixed_size(x), (int(size[0]), int(size[1]))
        sides = zip((int(x.shape[2]), int(x.shape[3])), size, strict=True)
        carved = [side - round(self.carve * (side - count)) for side, count in sides]
        rows, columns = (
            spans(torch.arange(count + 1, device=x.device) * side // count, ceil(side / count))
            for side, count in zip(carved, size, strict=True)
        )
        kept = carve_seams(self, x, (carved[0], carved[1]), self.backend, self.return_indices)
        if not self.return_indices:
            return region_max(kept, rows, columns, self.backend)
        out, index = region_max(kept[0], rows, columns, self.backend, return_indices=True)
        return out, gather(kept[1], index)


register("seam-max", reference=unfused(SeamMaxPool))(SeamMaxPool)
