"""Regularized pooling in Triton: one kernel votes, and a second smooths, rounds and selects.

Between them each window's vote is one signed integer: dy in its upper half, dx below, and a
lowest bit that says the offset is that of a NaN, to be selected but not counted.
"""

from functools import lru_cache

import torch
import triton
import triton.language as tl
from torch import Size, Tensor

from ..arguments import Windows
from ..selection.gpu import PLANS, block_size, locate, unroll_factor, widen, window_geometry
from ..selection.launch import Launch

MAX_NARROW_SIDE = 127  # of kernel and window, for packed votes in int16 and their sums in int32


@triton.jit
def _pack(dy: tl.tensor, dx: tl.tensor, is_nan: tl.tensor, DTYPE: tl.constexpr) -> tl.tensor:
    HALF: tl.constexpr = DTYPE.primitive_bitwidth // 2
    lower = (dx.to(DTYPE) * 2 + is_nan.to(DTYPE)) & (2**HALF - 1)
    return dy.to(DTYPE) << HALF | lower


@triton.jit
def _unpack(packed: tl.tensor) -> tuple[tl.tensor, ...]:
    HALF: tl.constexpr = packed.dtype.primitive_bitwidth // 2
    SUM: tl.constexpr = tl.int64 if packed.dtype == tl.int64 else tl.int32
    return (packed >> HALF).to(SUM), (packed << HALF >> (HALF + 1)).to(SUM), (packed & 1) != 0


@triton.jit
def _offset_from_centre(cell: tl.tensor, KERNEL: tl.constexpr) -> tl.tensor:
    offset = cell - KERNEL // 2
    if KERNEL % 2 == 0:
        offset += (offset >= 0).to(tl.int32)  # an even kernel has no offset 0
    return offset


@triton.jit
def _chosen_cell(
    total: tl.tensor, vote: tl.tensor, is_nan: tl.tensor, KERNEL: tl.constexpr, AREA: tl.constexpr
) -> tl.tensor:
    """Along one axis, the cell that a window takes, given its block's votes and its own."""
    if KERNEL % 2 == 1:
        distance = (tl.abs(total) + AREA // 2) // AREA
        offset = tl.where(is_nan, vote, tl.where(total > 0, distance, -distance))
    else:
        distance = tl.maximum((tl.abs(total) + (AREA - 1)) // AREA, 1)
        forward = tl.where(total == 0, vote, total) > 0
        offset = tl.where(is_nan, vote, tl.where(forward, distance, -distance))
        offset -= (offset > 0).to(tl.int32)
    return KERNEL // 2 + offset.to(tl.int32)


@triton.jit
def _position(
    row: tl.tensor,
    column: tl.tensor,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
    CLAMP: tl.constexpr,
) -> tl.tensor:
    """The position of a pixel in its map. Padding repeats the edge, so it only clamps."""
    if CLAMP:
        row = tl.minimum(tl.maximum(row, 0), HEIGHT - 1)
        column = tl.minimum(tl.maximum(column, 0), WIDTH - 1)
    return row * WIDTH + column


@triton.jit(do_not_specialize=["images"])
def _vote_kernel(
    x: tl.tensor,
    votes: tl.tensor,
    images: tl.tensor,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
    OUT_HEIGHT: tl.constexpr,
    OUT_WIDTH: tl.constexpr,
    DEPTH: tl.constexpr,
    KERNEL_Y: tl.constexpr,
    KERNEL_X: tl.constexpr,
    STRIDE_Y: tl.constexpr,
    STRIDE_X: tl.constexpr,
    PAD_Y: tl.constexpr,
    PAD_X: tl.constexpr,
    CLAMP: tl.constexpr,
    UNROLL: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    offset, image, row, column, channel = locate(OUT_HEIGHT, OUT_WIDTH, DEPTH, BLOCK)
    live = image < images
    top, left = row * STRIDE_Y - PAD_Y, column * STRIDE_X - PAD_X
    first = _position(top, left, HEIGHT, WIDTH, CLAMP)
    corner = x + (image * (HEIGHT * WIDTH) + first) * DEPTH + channel

    peak = widen(tl.load(corner, live))
    peak_cell = tl.zeros([BLOCK], tl.int32)
    lowest = peak
    for cell in tl.range(1, KERNEL_Y * KERNEL_X, loop_unroll_factor=UNROLL):
        if CLAMP:
            position = _position(
                top + cell // KERNEL_X, left + cell % KERNEL_X, HEIGHT, WIDTH, CLAMP
            )
            pixel = (position - first).to(tl.int64)
        else:  # the same distance in every window
            pixel = tl.cast(cell // KERNEL_X * WIDTH + cell % KERNEL_X, tl.int64)
        value = widen(tl.load(corner + pixel * DEPTH, live))
        wins = ~(value <= peak) & (peak == peak)  # the first maximum, or the first NaN
        peak, peak_cell = tl.where(wins, value, peak), tl.where(wins, cell, peak_cell)
        lowest = tl.minimum(lowest, value)

    flat = peak == lowest
    dy = tl.where(flat, 0, _offset_from_centre(peak_cell // KERNEL_X, KERNEL_Y))
    dx = tl.where(flat, 0, _offset_from_centre(peak_cell % KERNEL_X, KERNEL_X))
    tl.store(votes + offset, _pack(dy, dx, peak != peak, votes.dtype.element_ty), live)


@triton.jit(do_not_specialize=["images"])
def _select_kernel(
    x: tl.tensor,
    votes: tl.tensor,
    out: tl.tensor,
    index: tl.tensor,
    images: tl.tensor,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
    OUT_HEIGHT: tl.constexpr,
    OUT_WIDTH: tl.constexpr,
    DEPTH: tl.constexpr,
    KERNEL_Y: tl.constexpr,
    KERNEL_X: tl.constexpr,
    STRIDE_Y: tl.constexpr,
    STRIDE_X: tl.constexpr,
    PAD_Y: tl.constexpr,
    PAD_X: tl.constexpr,
    CLAMP: tl.constexpr,
    AREA: tl.constexpr,
    VOTER_ROWS: tl.constexpr,
    VOTER_COLUMNS: tl.constexpr,
    UNROLL: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    offset, image, row, column, channel = locate(OUT_HEIGHT, OUT_WIDTH, DEPTH, BLOCK)
    live = image < images
    own_dy, own_dx, own_is_nan = _unpack(tl.load(votes + offset, live, other=0))

    total_dy, total_dx = tl.zeros_like(own_dy), tl.zeros_like(own_dx)
    for voter in tl.range(VOTER_ROWS * VOTER_COLUMNS, loop_unroll_factor=UNROLL):
        down = voter // VOTER_COLUMNS - VOTER_ROWS // 2
        right = voter % VOTER_COLUMNS - VOTER_COLUMNS // 2
        on_map = (row + down >= 0) & (row + down < OUT_HEIGHT)
        on_map &= (column + right >= 0) & (column + right < OUT_WIDTH)
        away = tl.cast(down * OUT_WIDTH + right, tl.int64) * DEPTH
        dy, dx, is_nan = _unpack(tl.load(votes + offset + away, live & on_map, other=0))
        total_dy += tl.where(is_nan, 0, dy)
        total_dx += tl.where(is_nan, 0, dx)

    chosen_row = _chosen_cell(total_dy, own_dy, own_is_nan, KERNEL_Y, AREA)
    chosen_column = _chosen_cell(total_dx, own_dx, own_is_nan, KERNEL_X, AREA)
    top, left = row * STRIDE_Y - PAD_Y, column * STRIDE_X - PAD_X
    position = _position(top + chosen_row, left + chosen_column, HEIGHT, WIDTH, CLAMP)
    value = tl.load(x + (image * (HEIGHT * WIDTH) + position) * DEPTH + channel, live)
    tl.store(out + offset, value, live)
    tl.store(index + offset, position, live)


def pool(
    x: Tensor,
    out: Tensor,
    index: Tensor,
    channels_last: bool,
    windows: Windows,
    window: int,
) -> None:
    vote, select, dtype = _plan(x.shape, out.shape, channels_last, windows, window)
    votes = x.new_empty(out.numel(), dtype=dtype)
    vote(x, votes)
    select(x, votes, out, index)


@lru_cache(PLANS)
def _plan(
    shape: Size, pooled: Size, channels_last: bool, windows: Windows, window: int
) -> tuple[Launch, Launch, torch.dtype]:
    """The two launches, and the dtype of the packed votes."""
    geometry = window_geometry(shape, pooled, channels_last, windows)
    kernel = windows.kernel
    geometry |= {
        "KERNEL_Y": kernel[0],
        "KERNEL_X": kernel[1],
        "CLAMP": windows.leave_the_map(shape[2], shape[3]),
        "BLOCK": block_size(geometry["DEPTH"]),
    }
    voter_rows, voter_columns = min(window, 2 * pooled[2] - 1), min(window, 2 * pooled[3] - 1)
    vote = Launch.over(
        pooled.numel(),
        _vote_kernel,
        **geometry,
        UNROLL=unroll_factor(max(kernel[0] * kernel[1] - 1, 1), limit=48),
    )
    select = Launch.over(
        pooled.numel(),
        _select_kernel,
        **geometry,
        AREA=window * window,
        VOTER_ROWS=voter_rows,
        VOTER_COLUMNS=voter_columns,
        UNROLL=unroll_factor(voter_rows * voter_columns, limit=25),
    )
    return vote, select, torch.int16 if max(*kernel, window) <= MAX_NARROW_SIDE else torch.int64
