"""Seam pooling.

Jubair, "Seam Carving as Feature Pooling in CNN", 2024. The paths of least energy through the
channels' mean are removed from every channel, until the maps are small enough.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, fx, nn

from .. import arguments
from ..arguments import Pair, Pooled, Size, Windows, dense, with_indices
from ..backends import check_backend, implementation
from ..layer import KernelPool
from ..registry import register
from ..selection.operator import (
    Operator,
    as_windows,
    call_batched,
    define,
    empty,
    index_only,
    save_selection,
    selection_backward,
)
from ..selection.reference import gather_pixels
from ..shared_positions import MovesGrid
from ..tracing import onnx_refusal, record_function

_refuse_onnx = onnx_refusal("seam")


def seam_pool2d(
    x: Tensor, output_size: Size, *, return_indices: bool = False, backend: str = "auto"
) -> Pooled:
    """Shrink maps by removing the seams of least energy, the same ones from every channel.

    From Jubair, "Seam Carving as Feature Pooling in CNN", 2024.

    Args:
        x: Maps of shape (N, C, H, W) or (C, H, W), in a floating-point dtype.
        output_size: The (height, width) to shrink to, or one number for both.
        return_indices: Whether to return (output, indices), for `nn.MaxUnpool2d`.
        backend: "numba", "triton" or "reference". "auto" takes the fastest for the device.

    Returns:
        The remaining elements of `x`, in its dtype and memory format.

    Example:
        >>> seam_pool2d(torch.randn(8, 16, 32, 32), (20, 12)).shape
        torch.Size([8, 16, 20, 12])
    """
    if isinstance(x, fx.Proxy):
        return record_function(
            seam_pool2d, x, output_size, return_indices=return_indices, backend=backend
        )
    arguments.check_maps(x)
    settings = *arguments.pair("output_size", output_size), check_backend(backend)
    return call_batched(_to_size, _refuse_onnx(x), *settings, return_indices=return_indices)


def carve(pool: MovesGrid, x: Tensor, size: Pair, backend: str, return_indices: bool) -> Pooled:
    """`seam_pool2d` as a step of `pool`, which may share its seams with parallel pools."""
    return _carve(pool, _to_size, x, (*size, backend), return_indices)


def _carve(
    pool: MovesGrid, operator: Operator, x: Tensor, settings: tuple[Any, ...], return_indices: bool
) -> Pooled:
    if pool.link is None:
        return call_batched(operator, x, *settings, return_indices=return_indices)
    maps = x if x.dim() == 4 else x[None]
    index = pool.positions(maps, lambda: index_only(operator, maps, *settings))
    out = dense(gather_pixels(maps, index), arguments.is_channels_last(maps))
    if x.dim() == 3:
        out, index = out[0], index[0]
    return with_indices(out, index) if return_indices else out


class SeamPool2d(MovesGrid, KernelPool):
    """Seam pooling as a layer, in place of `nn.MaxPool2d`. The arguments only set the output size.

    From Jubair, "Seam Carving as Feature Pooling in CNN", 2024.

    Args:
        kernel_size: The size of max pooling's window. Each size is an integer or (height, width).
        stride: The distance between its windows. The default is `kernel_size`.
        padding: Its padding, at most half of `kernel_size`. The input itself is not padded.
        ceil_mode: Whether a last window that reaches past the padding counts.
        dilation: Must be 1.
        return_indices: Whether to return (output, indices), for `nn.MaxUnpool2d`.
        backend: "numba", "triton" or "reference". "auto" takes the fastest for the device.

    Returns:
        When called, elements of its input, in the shape that `nn.MaxPool2d` would return.

    Example:
        >>> SeamPool2d(2)(torch.randn(8, 16, 32, 32)).shape
        torch.Size([8, 16, 16, 16])
    """

    uses_only_output_size = True

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        *,
        padding: Size = 0,
        ceil_mode: bool = False,
        dilation: Size = 1,
        return_indices: bool = False,
        backend: str = "auto",
    ) -> None:
        windows = arguments.windows(kernel_size, stride, padding, ceil_mode, dilation)
        super().__init__(windows, backend, return_indices)

    def forward(self, x: Tensor) -> Pooled:
        settings = *self.windows, self.backend
        if self.link is None:
            return _pool(x, *settings, return_indices=self.return_indices)
        if isinstance(x, fx.Proxy):
            return self.record_call(x)
        return _carve(self, _by_windows, _refuse_onnx(x), settings, self.return_indices)


def _pool(x: Tensor, *settings: Any, return_indices: bool = False) -> Pooled:
    if isinstance(x, fx.Proxy):
        return record_function(_pool, x, *settings, return_indices=return_indices)
    arguments.check_maps(x)
    return call_batched(_by_windows, _refuse_onnx(x), *settings, return_indices=return_indices)


def _build(
    backend: str, channels: int, windows: Windows, return_indices: bool = False
) -> nn.Module:
    kernel, stride, padding, ceil_mode = windows
    layer = partial(SeamPool2d, kernel, stride, padding=padding, ceil_mode=ceil_mode)
    return layer(return_indices=return_indices, backend=backend)


register("seam", reference=partial(_build, "reference"))(partial(_build, "auto"))


def _allocate(
    x: Tensor, channels_last: bool, height: int, width: int, backend: str
) -> tuple[Tensor, Tensor]:
    batch, channels, rows, columns = x.shape
    if height > rows or width > columns:
        raise ValueError(f"output_size {height}x{width} is larger than the {rows}x{columns} map")
    out = empty(x, (batch, channels, height, width), x.dtype, channels_last)
    return out, empty(x, (batch, 1, height, width), torch.int32, False)


def _run(
    x: Tensor, channels_last: bool, height: int, width: int, backend: str
) -> tuple[Tensor, Tensor]:
    pool = implementation("seam", backend, x, channels_last).pool
    out, index = _allocate(x, channels_last, height, width, backend)
    if x.numel():
        pool(dense(x, channels_last), out, index, channels_last)
    return out, index


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    save_selection(ctx, inputs, output, backend=inputs[-1])


def _sized_by_windows(function: Callable[..., tuple[Tensor, Tensor]]) -> Callable[..., Any]:
    def call(x: Tensor, channels_last: bool, *settings: Any) -> tuple[Tensor, Tensor]:
        size = as_windows(*settings[:-1]).shrunk_size(x.shape[2], x.shape[3])
        return function(x, channels_last, *size, settings[-1])

    return call


_to_size = define(
    "seam_pool2d(Tensor x, bool channels_last, SymInt height, SymInt width, str backend)"
    " -> (Tensor, Tensor)",
    _run,
    _allocate,
    _save,
    selection_backward,
)
# This one works out the size itself, since `torch.jit.trace` would record a size as a constant.
_by_windows = define(
    "seam_pool2d_by_windows(Tensor x, bool channels_last, int[2] kernel, int[2] stride,"
    " int[2] padding, bool ceil_mode, str backend) -> (Tensor, Tensor)",
    _sized_by_windows(_run),
    _sized_by_windows(_allocate),
    _save,
    selection_backward,
)
