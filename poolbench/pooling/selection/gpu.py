"""Selection and its gradient in Triton, and what all the GPU kernels share.

A kernel sees either layout as dense (images, height, width, depth): NCHW is N * C images of depth
1, channels_last N images of depth C. Only the number of images is given at run time, so that
divisions by the other sizes become multiplications and one compilation serves every batch size.
"""

from math import gcd
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

WARPS = 4
THREADS = 32 * WARPS
VECTOR = 4  # adjacent elements that a thread moves at once


@triton.jit
def locate(
    HEIGHT: tl.constexpr, WIDTH: tl.constexpr, DEPTH: tl.constexpr, BLOCK: tl.constexpr
) -> tuple[tl.tensor, ...]:
    """This program's BLOCK consecutive elements: offset and image (int64), row, column, channel.

    Past the end of the tensor, only the offset and the image are out of range.
    """
    SIZE: tl.constexpr = HEIGHT * WIDTH * DEPTH
    first = tl.program_id(0).to(tl.int64) * BLOCK
    start = first % SIZE
    if SIZE + BLOCK < 2**31:
        start = start.to(tl.int32)  # 64-bit division is several times dearer
    ALIGNMENT: tl.constexpr = (SIZE | BLOCK) & -(SIZE | BLOCK)  # their greatest common divisor
    within = tl.multiple_of(start + tl.arange(0, BLOCK), ALIGNMENT)  # allows vector accesses
    pixel = (within // DEPTH % (HEIGHT * WIDTH)).to(tl.int32)
    image = first // SIZE + within // SIZE
    return first + tl.arange(0, BLOCK), image, pixel // WIDTH, pixel % WIDTH, within % DEPTH


@triton.jit
def widen(values: tl.tensor) -> tl.tensor:
    """`values` in the dtype that sums and comparisons are made in."""
    return values if values.dtype == tl.float64 else values.to(tl.float32)


@triton.jit(do_not_specialize=["images"])
def _copy_selected_kernel(
    maps: tl.tensor,
    pooled: tl.tensor,
    index: tl.tensor,
    images: tl.tensor,
    CHANNELS: tl.constexpr,
    PIXELS: tl.constexpr,
    OUT_PIXELS: tl.constexpr,
    DEPTH: tl.constexpr,
    TO_MAPS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Copy between `pooled` and the places in `maps` named by an index that channels share."""
    offset, image, _, out_pixel, channel = locate(1, OUT_PIXELS, DEPTH, BLOCK)
    live = image < images
    sample = image // (CHANNELS // DEPTH)
    position = tl.load(index + sample * OUT_PIXELS + out_pixel, live, other=0)
    selected = maps + (image * PIXELS + position) * DEPTH + channel
    if TO_MAPS:
        tl.store(selected, tl.load(pooled + offset, live), live)
    else:
        tl.store(pooled + offset, tl.load(selected, live), live)


@triton.jit(do_not_specialize=["images"])
def _collect_kernel(
    grad: tl.tensor,
    index: tl.tensor,
    grad_x: tl.tensor,
    images: tl.tensor,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
    OUT_HEIGHT: tl.constexpr,
    OUT_WIDTH: tl.constexpr,
    DEPTH: tl.constexpr,
    STRIDE: tl.constexpr,
    COVER_ROWS: tl.constexpr,
    COVER_COLUMNS: tl.constexpr,
    UNROLL: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Each input element asks the windows that may cover it, in row-major order, which took it."""
    offset, image, row, column, channel = locate(HEIGHT, WIDTH, DEPTH, BLOCK)
    live = image < images
    top = tl.minimum(row // STRIDE, OUT_HEIGHT - 1) - (COVER_ROWS - 1)
    left = tl.minimum(column // STRIDE, OUT_WIDTH - 1) - (COVER_COLUMNS - 1)

    total = widen(tl.zeros([BLOCK], grad.dtype.element_ty))
    for step in tl.range(COVER_ROWS * COVER_COLUMNS, loop_unroll_factor=UNROLL):
        out_row, out_column = top + step // COVER_COLUMNS, left + step % COVER_COLUMNS
        exists = live & (out_row >= 0) & (out_column >= 0)
        out_pixel = out_row * OUT_WIDTH + out_column
        window = (image * (OUT_HEIGHT * OUT_WIDTH) + out_pixel) * DEPTH + channel
        taken = exists & (tl.load(index + window, exists) == row * WIDTH + column)
        total += tl.where(taken, widen(tl.load(grad + window, exists)), 0.0)
    tl.store(grad_x + offset, total.to(grad_x.dtype.element_ty), live)


def scatter(
    grad: Tensor,
    index: Tensor,
    grad_x: Tensor,
    channels_last: bool,
    kernel: int | None,
    stride: int | None,
) -> None:
    """Fill `grad_x` with the sum of the gradients of the outputs that took each element."""
    with torch.cuda.device_of(grad):
        if kernel is None or stride is None:
            copy_selected(grad_x.zero_(), grad, index, channels_last, to_maps=True)
            return

        images, depth = images_and_depth(grad, channels_last)
        height, width = grad_x.shape[2:]
        out_height, out_width = grad.shape[2:]
        cover = ceil_div(kernel, stride)  # the windows over one element, along an axis
        cover_rows, cover_columns = min(cover, out_height), min(cover, out_width)
        launch(
            _collect_kernel,
            grad_x.numel(),
            THREADS * VECTOR,
            (grad, index, grad_x, images),
            HEIGHT=height,
            WIDTH=width,
            OUT_HEIGHT=out_height,
            OUT_WIDTH=out_width,
            DEPTH=depth,
            STRIDE=min(stride, max(height, width)),  # the same windows, within int32
            COVER_ROWS=cover_rows,
            COVER_COLUMNS=cover_columns,
            UNROLL=unroll_factor(cover_rows * cover_columns, limit=9),
        )


def copy_selected(
    maps: Tensor, pooled: Tensor, index: Tensor, channels_last: bool, *, to_maps: bool
) -> None:
    """Gather `maps` into `pooled`, or the reverse, by an (N, 1, h, w) index without duplicates."""
    images, depth = images_and_depth(maps, channels_last)
    launch(
        _copy_selected_kernel,
        pooled.numel(),
        block_size(depth),
        (maps, pooled, index, images),
        CHANNELS=maps.shape[1],
        PIXELS=maps.shape[2] * maps.shape[3],
        OUT_PIXELS=pooled.shape[2] * pooled.shape[3],
        DEPTH=depth,
        TO_MAPS=to_maps,
    )


def launch(
    kernel: triton.JITFunction,
    elements: int,
    block: int,
    arguments: tuple[Tensor | int, ...],
    **constants: Any,
) -> None:
    """Run one program for each `block` elements, on the only grid axis that has room for all."""
    kernel[(ceil_div(elements, block),)](*arguments, **constants, BLOCK=block, num_warps=WARPS)


def images_and_depth(x: Tensor, channels_last: bool) -> tuple[int, int]:
    batch, channels = x.shape[:2]
    return (batch, channels) if channels_last else (batch * channels, 1)


def block_size(depth: int) -> int:
    """A thread takes several outputs only where their inputs are adjacent as well."""
    return THREADS * gcd(depth, VECTOR)


def unroll_factor(steps: int, limit: int) -> int:
    """Short loops unroll fully, to have all their loads in flight; long ones stay loops."""
    return steps if steps <= limit else 4


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
