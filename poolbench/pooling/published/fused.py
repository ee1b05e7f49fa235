"""The base classes of the pools that the window kernel serves on a CPU."""

from typing import Any

import torch
from torch import Tensor

from ..arguments import Pair
from ..padding import extend
from ..selection.reference import wide_dtype
from ..window.axes import Reduction, filtered
from ..window.fused import can_fuse, reduce_windows
from .base import PublishedPool


class FusedPool(PublishedPool):
    """Has a `reduction` for the window kernel, and a `reference` in PyTorch that defines it."""

    fused_on = ("cpu",)

    def pool(self, x: Tensor, size: Pair) -> Tensor:
        setting, drawn = self.setting(), self.draw(x, size)

        def in_pytorch(x: Tensor, setting: Any) -> Tensor:
            return self.reference(extend(x, self.windows), size, setting, drawn)

        tensors = [x, setting] if isinstance(setting, Tensor) else [x]
        if self.backend == "reference" or not all(map(can_fuse, tensors)):
            # Like the kernel, this rounds a 16-bit result only once.
            return in_pytorch(x.to(wide_dtype(x)), setting)
        reduction = self.reduction(x.shape[2], x.shape[3], drawn)
        return reduce_windows(x, reduction, in_pytorch, setting)

    def setting(self) -> Tensor | float | None:
        """The one number that the formula takes, which may be learned."""
        return None

    def draw(self, x: Tensor, size: Pair) -> Any:
        """The random numbers of this call, if it has any."""

    def reduction(self, height: int, width: int, drawn: Any) -> Reduction:
        raise NotImplementedError

    def reference(self, x: Tensor, size: Pair, setting: Any, drawn: Any) -> Tensor:
        """On maps that are padded already."""
        raise NotImplementedError


class WindowPool(FusedPool):
    """A pool whose output is a function of its own window alone."""

    formula: str

    def reduction(self, height: int, width: int, drawn: Any) -> Reduction:
        return Reduction(self.formula, filtered(self.windows, height, width))

    def cells(self, x: Tensor, size: Pair) -> Tensor:
        """(cells of a window, N, C, h, w), in at least float32."""
        (rows, columns), (height, width) = self.kernel, size
        # The same view either way. The first has a far cheaper backward, but depends on the size.
        if self.stride == self.kernel and not (
            torch.jit.is_tracing() or torch.compiler.is_exporting()
        ):
            if x.shape[2] % rows or x.shape[3] % columns:
                x = x[:, :, : height * rows, : width * columns]
            windows = x.unflatten(3, (width, columns)).unflatten(2, (height, rows)).transpose(3, 4)
        else:
            windows = x.unfold(2, rows, self.stride[0]).unfold(3, columns, self.stride[1])
        # Cells go first and the rest keeps its order in memory, so that every step vectorises.
        channel_axis = 3 if x.stride(1) == 1 else 1
        cells = windows.movedim(1, channel_axis).movedim((4, 5), (0, 1)).flatten(0, 1)
        return cells.contiguous().to(wide_dtype(x)).movedim(channel_axis + 1, 2)
