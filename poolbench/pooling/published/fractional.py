"""The pool `fractional`."""

from itertools import pairwise
from math import ceil

import torch
from torch import Tensor

from ..arguments import Pair, Pooled, Windows
from ..registry import register
from ..shared_positions import MovesGrid
from ..tracing import is_exporting_to_onnx, onnx_refusal, with_fixed_size
from .base import PublishedPool, integer, unfused
from .regions import region_max, spans

_refuse_onnx = onnx_refusal("fractional")  # no other runtime would repeat its draws


class FractionalPool(MovesGrid, PublishedPool):
    """Fractional max pooling: the maxima of pseudorandom regions, drawn anew in evaluation too.

    Graham, "Fractional Max-Pooling", 2014. One step to max pooling's size would mostly have a whole
    ratio, and so be max pooling. Hence it goes there in `steps` steps, each of a fractional ratio.

    Args:
        channels, windows: As in `PublishedPool`.
        steps: The number of steps, from 1 to 4.
        return_indices: As in `create_pool`.

    Returns:
        The maximum of each region. One draw serves the whole batch.
    """

    uses_only_output_size = True
    fused_on = ("cpu",)

    def __init__(
        self, channels: int, windows: Windows, steps: int = 2, return_indices: bool = False
    ) -> None:
        super().__init__(channels, windows)
        self.steps, self.return_indices = integer("steps", steps, range(1, 5)), return_indices

    def pool(self, x: Tensor, size: Pair) -> Pooled:
        if is_exporting_to_onnx():
            x = _refuse_onnx(x)[:, :, : size[0], : size[1]]
            return (x, x.long()) if self.return_indices else x
        x = with_fixed_size(x)
        rows, columns = self.positions(
            x, lambda: [self._draw(i, int(x.shape[2 + i]), int(size[i]), x.device) for i in (0, 1)]
        )
        return region_max(x, rows, columns, self.backend, self.return_indices)

    def _draw(self, axis: int, side: int, count: int, device: torch.device) -> Tensor:
        """A maximum of maxima is one maximum, so the steps need only compose their edges."""
        # Regions overlap as windows do, unless padding asks for more of them than then fit.
        overlap = min(max(self.kernel[axis] - self.stride[axis], 0), side - count)
        side -= overlap
        sides = [round(count * (side / count) ** (i / self.steps)) for i in range(self.steps + 1)]
        edges, longest = torch.arange(count + 1, device=device), 1
        for coarse, fine in pairwise(sides):
            # The paper's ceil(ratio * (i + u)), counted from the first edge, in integers.
            offset = torch.randint(fine, (), device=device) % coarse
            edges = (edges * fine + offset) // coarse
            longest = ceil(longest * fine / coarse)
        return spans(edges, longest, overlap)


register("fractional", reference=unfused(FractionalPool))(FractionalPool)
