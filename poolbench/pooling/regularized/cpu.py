"""Regularized pooling on a CPU.

Each lane of a vector holds another map, so the code for one window serves sixteen and never
branches on data. A *group* is the maps that are pooled together: a sample's channels in
channels_last, or sixteen consecutive maps in NCHW, transposed a band of rows at a time.
A row of windows is selected as soon as its neighbours have voted, while it is still in cache.
Padding repeats the edge, so it only clamps the rows and columns that are read.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Size, Tensor

from ..arguments import Windows
from ..cpu.launch import Fixed, count_parts, in_float32, inlined, launch, share
from ..cpu.memory import (
    at,
    clear,
    first_channel,
    load,
    load_first,
    prefetch,
    store,
    store_first,
    transpose,
)
from ..cpu.pages import ask_for_huge_pages
from ..cpu.vectors import LANES, Lanes, Pointer, lane_bits, scale, splat, where

# What a window leaves in the ring buffer: dy, dx, and the cell of its first NaN (or NO_NAN).
FIELDS = 3
NO_NAN = -1
# Kernels, strides and windows up to this get code of their own, with their loops unrolled.
UNROLLED = 5
BYTE_SIDE = 11
PLANS = 1024  # the shapes whose kernel arguments are kept


class Shape(NamedTuple):
    height: int
    width: int
    pixels: int  # of a map
    out_width: int
    outputs: int  # of a map
    kernel_y: int
    kernel_x: int
    stride_y: int
    stride_x: int
    pad_y: int
    pad_x: int
    clamps: int  # whether any window leaves the map
    depth: int  # the maps in a group
    lanes: int  # the depth, rounded up to whole vectors
    cells: int  # in one field of a row of windows
    is_narrow: int  # whether a group has fewer maps than a vector has lanes


@inlined
def clamp(value: int, size: int, shape: Shape) -> int:
    return min(max(value, 0), size - 1) if shape.clamps else value


@inlined
def clamp_lanes(values: Lanes, size: int) -> Lanes:
    return where(values < 0, 0, where(values < size, values, size - 1))


@inlined
def pixel_in_window(top: int, left: int, row: int, column: int, shape: Shape) -> int:
    """Where a cell of the window at (top, left) is, counted from its first cell on the map."""
    down = clamp(top + row, shape.height, shape) - clamp(top, shape.height, shape)
    across = clamp(left + column, shape.width, shape) - clamp(left, shape.width, shape)
    return down * shape.width + across


@inlined
def vote(
    corner: Pointer, count: int, top: int, left: int, shape: Shape
) -> tuple[Lanes, Lanes, Lanes]:
    highest = lowest = load_first(corner, 0, count)
    nan = highest != highest
    dy = splat(offset_from_centre(0, shape.kernel_y), np.int32)
    dx = splat(offset_from_centre(0, shape.kernel_x), np.int32)
    for row in range(shape.kernel_y):
        for column in range(shape.kernel_x):
            pixel = pixel_in_window(top, left, row, column, shape)
            value = load_first(corner, pixel * shape.depth, count)
            dy = where(value > highest, offset_from_centre(row, shape.kernel_y), dy)
            dx = where(value > highest, offset_from_centre(column, shape.kernel_x), dx)
            highest = where(value > highest, value, highest)
            lowest = where(value < lowest, value, lowest)
            nan = nan | (value != value)

    first_nan = splat(NO_NAN, np.int32)
    if lane_bits(nan):
        for cell in range(shape.kernel_y * shape.kernel_x - 1, -1, -1):
            pixel = pixel_in_window(top, left, cell // shape.kernel_x, cell % shape.kernel_x, shape)
            value = load_first(corner, pixel * shape.depth, count)
            first_nan = where(value != value, cell, first_nan)

    abstains = nan | (highest == lowest)
    return where(abstains, 0, dy), where(abstains, 0, dx), first_nan


@inlined
def offset_from_centre(cell: int, kernel: int) -> int:
    offset = cell - kernel // 2
    return offset + 1 if offset >= 0 and kernel % 2 == 0 else offset  # an even kernel has no 0


@inlined
def quotient(size: Lanes, area: int, largest: int) -> Lanes:
    """size // area, which is known to be at most `largest`."""
    if largest > 2:
        # Slightly over 1 / area, so that a whole quotient is never rounded down to the one below.
        return scale(size, (1 + 2.0**-40) / area)
    whole = splat(0, np.int32)
    for step in range(1, largest + 1):
        whole = where(size >= step * area, step, whole)
    return whole


@inlined
def chosen_cell(total: Lanes, own_vote: Lanes, kernel: int, window: int) -> Lanes:
    """The row or column of the window that the block's votes point to."""
    area = window * window
    size = where(total < 0, 0 - total, total)
    if kernel % 2:
        size = quotient(size + area // 2, area, kernel // 2)
        return kernel // 2 + where(total < 0, 0 - size, size)
    beyond_first = quotient(size - where(size > 0, 1, 0), area, kernel // 2 - 1)
    positive = (total > 0) | ((total == 0) & (own_vote > 0))
    return kernel // 2 + where(positive, beyond_first, -1 - beyond_first)


@inlined
def sum_down(ring: Pointer, slots: int, cells: int, totals: Pointer) -> None:
    for cell in range(0, cells, LANES):
        total = load(ring, cell)
        for slot in range(1, slots):
            total = total + load(ring, slot * FIELDS * cells + cell)
        store(totals, cell, total)


@inlined
def sum_across(totals: Pointer, slots: int, lanes: int) -> Lanes:
    total = load(totals, 0)
    for slot in range(1, slots):
        total = total + load(totals, slot * lanes)
    return total


@inlined
def prefetch_third(
    upcoming: Pointer, cell: int, third: int, shape: Shape, channels_last: int
) -> None:
    """Each of a row's three steps fetches a third of the next rows, so that memory never idles."""
    lines = min(shape.kernel_y, shape.stride_y) * shape.stride_x  # for one vector of windows
    before, count = lines * third // 3, lines * (third + 1) // 3 - lines * third // 3
    for step in range(count):
        line = (before * shape.cells + count * cell) // LANES + step
        in_maps = line % LANES * shape.pixels + line // LANES * LANES
        prefetch(upcoming, line * LANES if channels_last else in_maps)


@inlined
def vote_row(
    rows: Pointer, top: int, votes: Pointer, upcoming: Pointer, shape: Shape, channels_last: int
) -> None:
    """Fill a slot of the ring buffer from a band of `rows`."""
    for column in range(shape.out_width):
        left = column * shape.stride_x - shape.pad_x
        for lane in range(0, shape.lanes, LANES):
            cell = column * shape.lanes + lane
            prefetch_third(upcoming, cell, 0, shape, channels_last)
            corner = at(
                rows,
                clamp(left, shape.width, shape) * shape.depth + first_channel(lane, shape.depth),
            )
            dy, dx, first_nan = vote(corner, maps_in_vector(shape), top, left, shape)
            store(votes, cell, dy)
            store(votes, shape.cells + cell, dx)
            store(votes, 2 * shape.cells + cell, first_nan)


@inlined
def maps_in_vector(shape: Shape) -> int:
    return shape.depth if shape.is_narrow else LANES


@inlined
def choose_row(
    ring: Pointer,
    totals: Pointer,
    chosen: Pointer,
    upcoming: Pointer,
    row: int,
    slots: int,
    window: int,
    shape: Shape,
    channels_last: int,
) -> None:
    """Write to `chosen` the position that each window of `row` takes."""
    cells, lanes, top = shape.cells, shape.lanes, row * shape.stride_y - shape.pad_y
    margin = slots // 2 * lanes  # of zeros, for the windows off either side of the map
    totals_x = at(totals, cells + 2 * margin)
    sum_down(ring, slots, cells, at(totals, margin))
    sum_down(at(ring, cells), slots, cells, at(totals_x, margin))
    row_votes = at(ring, row % slots * FIELDS * cells)
    for column in range(shape.out_width):
        left = column * shape.stride_x - shape.pad_x
        corner = clamp(top, shape.height, shape) * shape.width + clamp(left, shape.width, shape)
        for cell in range(column * lanes, (column + 1) * lanes, LANES):
            prefetch_third(upcoming, cell, 1, shape, channels_last)
            if not channels_last:
                prefetch_third(upcoming, cell, 2, shape, channels_last)
            total_y = sum_across(at(totals, cell), slots, lanes)
            total_x = sum_across(at(totals_x, cell), slots, lanes)
            y = chosen_cell(total_y, load(row_votes, cell), shape.kernel_y, window)
            x = chosen_cell(total_x, load(row_votes, cells + cell), shape.kernel_x, window)
            if shape.clamps:
                y, x = clamp_lanes(y + top, shape.height), clamp_lanes(x + left, shape.width)
                pixel = y * shape.width + x - corner
            else:
                pixel = y * shape.width + x
            first_nan = load(row_votes, 2 * cells + cell)
            if lane_bits(first_nan != NO_NAN):
                for nan in range(shape.kernel_y * shape.kernel_x):
                    down, across = divmod(nan, shape.kernel_x)
                    place = pixel_in_window(top, left, down, across, shape)
                    pixel = where(first_nan == nan, place, pixel)
            store(chosen, cell, corner + pixel)


@inlined
def select_interleaved(
    source: Pointer,
    chosen: Pointer,
    out: Pointer,
    index: Pointer,
    upcoming: Pointer,
    row: int,
    shape: Shape,
) -> None:
    """By a blend of the window's cells, since a gather is slow and has no 16-bit form."""
    top = row * shape.stride_y - shape.pad_y
    for column in range(shape.out_width):
        left = column * shape.stride_x - shape.pad_x
        for lane in range(0, shape.lanes, LANES):
            count, channel = maps_in_vector(shape), first_channel(lane, shape.depth)
            target = column * shape.depth + channel
            prefetch_third(upcoming, column * shape.lanes + lane, 2, shape, True)
            position = load(chosen, column * shape.lanes + lane)
            store_first(index, target, count, position)
            values = load_first(source, lane, 0)
            for y in range(shape.kernel_y):
                for x in range(shape.kernel_x):
                    pixel = clamp(top + y, shape.height, shape) * shape.width
                    pixel += clamp(left + x, shape.width, shape)
                    cell = load_first(source, pixel * shape.depth + channel, count)
                    values = where(position == pixel, cell, values)
            store_first(out, target, count, values)


@inlined
def select_planar(
    source: Pointer, chosen: Pointer, out: Pointer, index: Pointer, maps: int, shape: Shape
) -> None:
    for lane in range(maps):
        for column in range(shape.out_width):
            position = chosen[column * LANES + lane]
            index[lane * shape.outputs + column] = position
            out[lane * shape.outputs + column] = source[lane * shape.pixels + position]


@inlined
def regularized_kernel(
    part: int,
    parts: int,
    x: Pointer,
    out: Pointer,
    index: Pointer,
    bands: Pointer,
    positions: Pointer,
    scratch: Pointer,
    scratch_size: int,
    maps: int,
    channels: int,
    height: int,
    width: int,
    out_height: int,
    out_width: int,
    kernel_y: int,
    kernel_x: int,
    stride_y: int,
    stride_x: int,
    pad_y: int,
    pad_x: int,
    clamps: int,
    window: int,
    slots: int,
    channels_last: int,
    is_narrow: int,
) -> None:
    reach = slots // 2
    pixels, outputs = height * width, out_height * out_width
    depth = channels if channels_last else LANES
    lanes = -(-depth // LANES) * LANES
    cells = out_width * lanes
    sizes = (height, width, pixels, out_width, outputs)
    steps = (kernel_y, kernel_x, stride_y, stride_x, pad_y, pad_x, clamps)
    shape = Shape(*sizes, *steps, depth, lanes, cells, is_narrow)

    band = at(bands, part * kernel_y * width * LANES)
    totals, totals_size = at(scratch, part * scratch_size), 2 * (cells + 2 * reach * lanes)
    chosen, ring = at(positions, part * cells), at(totals, totals_size)
    clear(totals, totals_size)

    task, last_task = share(-(-maps // depth) * out_height, part, parts)
    while task < last_task:
        group, first_row = task // out_height, task % out_height
        last_row = min(out_height, first_row + last_task - task)
        task += last_row - first_row
        present = min(depth, maps - group * depth)
        source, pixel_step = at(x, group * depth * pixels), depth if channels_last else 1

        for row in range(first_row - reach, last_row + reach):
            votes = at(ring, row % slots * FIELDS * cells)
            top = row * stride_y - pad_y
            upcoming = at(source, (top + max(kernel_y, stride_y)) * width * pixel_step)
            if 0 <= row < out_height:
                first, last = clamp(top, height, shape), clamp(top + kernel_y - 1, height, shape)
                rows = at(source, first * width * pixel_step)
                if not channels_last:
                    transpose(rows, pixels, band, LANES, present, (last + 1 - first) * width)
                vote_row(
                    rows if channels_last else band, top, votes, upcoming, shape, channels_last
                )
            else:
                clear(votes, 2 * cells)

            ready = row - reach
            if ready < first_row:
                continue
            choose_row(ring, totals, chosen, upcoming, ready, slots, window, shape, channels_last)
            start = group * depth * outputs + ready * out_width * pixel_step
            if channels_last:
                select_interleaved(
                    source, chosen, at(out, start), at(index, start), upcoming, ready, shape
                )
            else:
                select_planar(source, chosen, at(out, start), at(index, start), present, shape)


def pool(
    x: Tensor, out: Tensor, index: Tensor, channels_last: bool, windows: Windows, window: int
) -> None:
    if x.dtype == torch.float16:
        return in_float32(pool, x, out, index, channels_last, windows, window)
    tasks, band_size, cells, votes, sizes = _plan(x.shape, channels_last, windows, window, UNROLLED)
    parts = count_parts(tasks, x.numel())
    bands = out if channels_last else x.new_empty(parts * band_size)  # only NCHW has any
    chosen, scratch = index.new_empty(parts * cells), x.new_empty(parts * sizes[0], dtype=votes)
    ask_for_huge_pages(out)
    ask_for_huge_pages(index)
    launch(regularized_kernel, parts, (x, out, index, bands, chosen, scratch), sizes)


@lru_cache(PLANS)
def _plan(
    shape: Size, channels_last: bool, windows: Windows, window: int, unrolled: int
) -> tuple[int, int, int, torch.dtype, tuple[int, ...]]:
    """The tasks, the sizes of a band and a row, the votes' dtype, and the kernel's integers."""
    batch, channels, height, width = shape
    out_height, out_width = windows.output_size(height, width)
    depth = channels if channels_last else LANES
    lanes = -(-depth // LANES) * LANES
    steps = [*windows.kernel, *windows.bounded_stride(height, width)]
    if max(steps) <= unrolled:
        steps = [Fixed(step) for step in steps]
    clamps = windows.leave_the_map(height, width)
    padding = windows.padding if clamps else (Fixed(0), Fixed(0))
    if window <= unrolled:
        window = Fixed(window)
    # The rows of votes to keep. A block that reaches further than the map adds only zeros.
    slots = window if window <= unrolled else min(window, 2 * max(out_height, out_width) + 1)

    scratch_size = ((2 + FIELDS * slots) * out_width + 2 * slots) * lanes
    maps = (batch * channels, channels, height, width, out_height, out_width)
    layout = (Fixed(channels_last), Fixed(depth < LANES))
    sizes = (scratch_size, *maps, *steps, *padding, Fixed(clamps), window, slots, *layout)
    # Bytes keep the votes in the first cache. A column's total must fit, and a cell's number.
    votes = torch.int8 if max(window, *windows.kernel) <= BYTE_SIDE else torch.int32
    tasks = -(-batch * channels // depth) * out_height
    return tasks, windows.kernel[0] * width * LANES, out_width * lanes, votes, sizes
