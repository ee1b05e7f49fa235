"""Regularized pooling.

Otsuzuki, Hayashi, Zheng and Uchida, "Regularized Pooling", 2020. Each window votes for the
direction of its maximum, and takes the element that the votes around it point to.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, fx, nn

from .. import arguments
from ..arguments import Pair, Pooled, Size, Windows, dense
from ..backends import check_backend, implementation
from ..layer import KernelPool
from ..registry import register
from ..selection.operator import (
    as_windows,
    call_batched,
    define,
    empty,
    save_selection,
    selection_backward,
)
from ..selection.reference import gather
from ..tracing import is_exporting_to_onnx, record_function
from . import reference

MAX_KERNEL = 46340  # its square stays within int32
MAX_WINDOW = 32767  # its square, and sums with it, stay within int32


def regularized_pool2d(
    x: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    *,
    padding: Size = 0,
    ceil_mode: bool = False,
    dilation: Size = 1,
    window: int = 3,
    return_indices: bool = False,
    backend: str = "auto",
) -> Pooled:
    """Apply regularized pooling, in which neighbouring windows agree on which element to take.

    From Otsuzuki, Hayashi, Zheng and Uchida, "Regularized Pooling", 2020.

    Args:
        x: Maps of shape (N, C, H, W) or (C, H, W), in a floating-point dtype.
        kernel_size: The size of a window. Each size is an integer or (height, width).
        stride: The distance between windows. The default is `kernel_size`.
        padding: How far the edge is repeated on each side, at most half of `kernel_size`.
        ceil_mode: Whether a last window that reaches past the padding counts, as in `max_pool2d`.
        dilation: Must be 1.
        window: The odd side of the block of windows whose votes are averaged. 1 is max pooling.
        return_indices: Whether to return (output, indices), for `nn.MaxUnpool2d`.
        backend: "numba", "triton" or "reference". "auto" takes the fastest for the device.

    Returns:
        Elements of `x`, in the shape, dtype and memory format that `max_pool2d` would return.

    Example:
        >>> regularized_pool2d(torch.randn(8, 16, 32, 32), 2, window=5).shape
        torch.Size([8, 16, 16, 16])
    """
    windows = arguments.windows(kernel_size, stride, padding, ceil_mode, dilation)
    return _pool(x, *windows, _odd(window), check_backend(backend), return_indices)


def _pool(
    x: Tensor,
    kernel: Pair,
    stride: Pair,
    padding: Pair,
    ceil_mode: bool,
    window: int,
    backend: str,
    return_indices: bool = False,
) -> Pooled:
    windows = kernel, stride, padding, ceil_mode
    if isinstance(x, fx.Proxy):
        return record_function(_pool, x, *windows, window, backend, return_indices)
    arguments.check_maps(x)
    if is_exporting_to_onnx():  # which lacks the operator, but has all that the reference uses
        maps = x if x.dim() == 4 else x[None]
        index = reference.select(maps, Windows(*windows), window)
        out, index = (t if x.dim() == 4 else t[0] for t in (gather(maps, index), index))
        return (out, index) if return_indices else out
    settings = kernel, stride, window, backend, padding, ceil_mode
    return call_batched(_operator, x, *settings, return_indices=return_indices)


class RegularizedPool2d(KernelPool):
    """Regularized pooling as a layer, in place of `nn.MaxPool2d`.

    From Otsuzuki, Hayashi, Zheng and Uchida, "Regularized Pooling", 2020.

    Args:
        kernel_size: The size of a window. Each size is an integer or (height, width).
        stride: The distance between windows. The default is `kernel_size`.
        padding: How far the edge is repeated on each side, at most half of `kernel_size`.
        ceil_mode: Whether a last window that reaches past the padding counts, as in `max_pool2d`.
        dilation: Must be 1.
        window: The odd side of the block of windows whose votes are averaged. 1 is max pooling.
        return_indices: Whether to return (output, indices), for `nn.MaxUnpool2d`.
        backend: "numba", "triton" or "reference". "auto" takes the fastest for the device.

    Returns:
        When called, elements of its input, in the shape that `nn.MaxPool2d` would return.

    Example:
        >>> RegularizedPool2d(3, 2, padding=1, window=5)(torch.randn(8, 16, 32, 32)).shape
        torch.Size([8, 16, 16, 16])
    """

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        *,
        padding: Size = 0,
        ceil_mode: bool = False,
        dilation: Size = 1,
        window: int = 3,
        return_indices: bool = False,
        backend: str = "auto",
    ) -> None:
        windows = arguments.windows(kernel_size, stride, padding, ceil_mode, dilation)
        super().__init__(windows, backend, return_indices)
        self.window = _odd(window)

    def forward(self, x: Tensor) -> Pooled:
        return _pool(x, *self.windows, _odd(self.window), self.backend, self.return_indices)

    def extra_repr(self) -> str:
        return f"{self.windows}, window={self.window}"


def _build(
    backend: str, channels: int, windows: Windows, window: int = 3, return_indices: bool = False
) -> nn.Module:
    kernel, stride, padding, ceil_mode = windows
    layer = partial(RegularizedPool2d, kernel, stride, padding=padding, ceil_mode=ceil_mode)
    return layer(window=window, return_indices=return_indices, backend=backend)


register("regularized", reference=partial(_build, "reference"))(partial(_build, "auto"))


def _odd(window: int) -> int:
    window = arguments.positive("window", window)
    if window % 2 == 0:
        raise ValueError(f"window must be odd, not {window}; use {window - 1} or {window + 1}")
    if window > MAX_WINDOW:
        raise ValueError(f"window must be at most {MAX_WINDOW}, not {window}")
    return window


def _outputs(x: Tensor, channels_last: bool, windows: Windows) -> tuple[Tensor, Tensor]:
    if max(windows.kernel) > MAX_KERNEL:
        raise ValueError(f"kernel_size must be at most {MAX_KERNEL}, not {max(windows.kernel)}")
    batch, channels, height, width = x.shape
    shape = (batch, channels, *windows.output_size(height, width))
    return empty(x, shape, x.dtype, channels_last), empty(x, shape, torch.int32, channels_last)


def _allocate(
    x: Tensor,
    channels_last: bool,
    kernel: Sequence[int],
    stride: Sequence[int],
    window: int,
    backend: str,
    padding: Sequence[int] = (0, 0),
    ceil_mode: bool = False,
) -> tuple[Tensor, Tensor]:
    return _outputs(x, channels_last, as_windows(kernel, stride, padding, ceil_mode))


def _run(
    x: Tensor,
    channels_last: bool,
    kernel: Sequence[int],
    stride: Sequence[int],
    window: int,
    backend: str,
    padding: Sequence[int] = (0, 0),
    ceil_mode: bool = False,
) -> tuple[Tensor, Tensor]:
    pool = implementation("regularized", backend, x, channels_last).pool
    windows = as_windows(kernel, stride, padding, ceil_mode)
    out, index = _outputs(x, channels_last, windows)
    if x.numel():
        pool(dense(x, channels_last), out, index, channels_last, windows, window)
    return out, index


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    _, _, kernel, stride, _, backend, padding, _ = inputs
    save_selection(ctx, inputs, output, backend, (kernel, stride, padding))


# Saved exported programs call this schema, so new arguments go last and have defaults.
_operator = define(
    "regularized_pool2d(Tensor x, bool channels_last, int[2] kernel, int[2] stride, int window,"
    " str backend, int[2] padding=[0, 0], bool ceil_mode=False) -> (Tensor, Tensor)",
    _run,
    _allocate,
    _save,
    selection_backward,
)
