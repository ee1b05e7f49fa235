"""Seam pooling on a CPU: the mean of the channels, its carving, and the copy of what is left.

A thread carves one sample at a time, or sixteen where the maps are small. Sums are taken in the
reference's order, so the two agree bit for bit in either layout.
"""

import torch
from torch import Tensor

from ..cpu.launch import Fixed, count_parts, in_float32, inlined, launch, share
from ..cpu.memory import (
    at,
    clear,
    copy,
    load,
    load_first,
    prefetch,
    store,
    transpose,
)
from ..cpu.pages import ask_for_huge_pages
from ..cpu.vectors import (
    LANES,
    Pointer,
    splat,
)
from ..selection.reference import wide_dtype
from .cpu_batch import Planes, carve_batch
from .cpu_single import GAP, LINES_AHEAD, Plane, carve

BATCH_CYCLES, ROW_CYCLES = 12, 80  # for a cell of sixteen samples, and for a row of one
BATCH_COLUMNS = 64  # with more, sixteen maps no longer fit in the cache


@inlined
def sum_channels(
    sample: Pointer, channels: int, pixels: int, channels_last: int, total: Pointer, tile: Pointer
) -> None:
    if channels_last:
        for pixel in range(0, pixels, LANES):
            count = min(pixels - pixel, LANES)
            transpose(at(sample, pixel * channels), channels, tile, LANES, count, channels)
            running = splat(0, total)
            for channel in range(channels):
                prefetch(sample, (pixel + 2 * LANES) * channels + channel * LANES)
                running = running + load(tile, channel * LANES)
            store(total, pixel, running)
        return
    whole = pixels - pixels % LANES
    clear(total, whole + LANES)
    for channel in range(channels):
        plane = at(sample, channel * pixels)
        for pixel in range(0, whole, LANES):
            store(total, pixel, load(total, pixel) + load(plane, pixel))
        store(total, whole, load(total, whole) + load_first(plane, whole, pixels - whole))


@inlined
def copy_survivors(
    sample: Pointer,
    positions: Pointer,
    target: Pointer,
    channels: int,
    pixels: int,
    outputs: int,
    channels_last: int,
) -> None:
    if channels_last:
        for output in range(outputs):
            pixel = at(sample, positions[output] * channels)
            copy(pixel, at(target, output * channels), channels)
        return
    for channel in range(channels):
        for output in range(outputs):
            target[channel * outputs + output] = sample[channel * pixels + positions[output]]


@inlined
def seam_kernel(
    part: int,
    parts: int,
    x: Pointer,
    out: Pointer,
    index: Pointer,
    floats: Pointer,
    integers: Pointer,
    tiles: Pointer,
    area: int,
    pitch: int,
    transposed_pitch: int,
    batch: int,
    channels: int,
    height: int,
    width: int,
    out_height: int,
    out_width: int,
    channels_last: int,
) -> None:
    own_floats = 3 * area
    cost = at(floats, part * own_floats + LANES)  # a vector may start before the first row
    guide, transposed = at(cost, area), at(cost, 2 * area)
    tile = at(tiles, part * channels * LANES)
    source_columns = at(integers, part * 4 * area)
    source_rows, seams = at(source_columns, area), at(source_columns, 2 * area)
    starts = at(source_columns, 3 * area)
    vertical, horizontal = (
        Plane(guide, cost, starts, height),
        Plane(transposed, cost, starts, out_width),
    )
    clear(at(cost, -LANES), own_floats)  # unused lanes are computed too, and denormals are slow
    clear(tile, channels * LANES)

    pixels, outputs = height * width, out_height * out_width
    size = channels * pixels
    prefetched = min(
        (width - out_width) * height * LINES_AHEAD * LANES, size
    )  # by the vertical seams
    for n in range(*share(batch, part, parts)):
        sample = at(x, n * size)
        sum_channels(sample, channels, pixels, channels_last, transposed, tile)
        for i in range(height):
            for j in range(0, width, LANES):
                store(guide, i * pitch + j, load(transposed, i * width + j) / channels)

        carve(vertical, pitch, width, out_width, seams, source_columns, at(sample, size), size)
        transpose(guide, pitch, transposed, transposed_pitch, height, out_width)
        ahead = at(sample, size + prefetched), size - prefetched
        carve(horizontal, transposed_pitch, height, out_height, seams, source_rows, *ahead)

        positions, target = at(index, n * outputs), at(out, n * channels * outputs)
        for i in range(out_height):
            for j in range(out_width):
                row = source_rows[j * transposed_pitch + i]
                positions[i * out_width + j] = row * width + source_columns[row * pitch + j]
        copy_survivors(sample, positions, target, channels, pixels, outputs, channels_last)


@inlined
def batch_kernel(
    part: int,
    parts: int,
    x: Pointer,
    out: Pointer,
    index: Pointer,
    floats: Pointer,
    integers: Pointer,
    tiles: Pointer,
    area: int,
    batch: int,
    channels: int,
    height: int,
    width: int,
    out_height: int,
    out_width: int,
    channels_last: int,
) -> None:
    pixels, outputs, pitch = height * width, out_height * out_width, (width | 1) * LANES
    guide, sums = at(floats, part * 2 * area), at(floats, (part * 2 + 1) * area)
    steps, tile = at(integers, part * 4 * area), at(tiles, part * channels * LANES)
    seams, columns, rows = at(steps, area), at(steps, 2 * area), at(steps, 3 * area)
    vertical = Planes(guide, steps, height, pitch, LANES)
    horizontal = Planes(guide, steps, out_width, LANES, pitch)
    clear(tile, channels * LANES)

    start, end = share(batch, part, parts)
    for first in range(start, end, LANES):
        count, sums_pitch = min(end - first, LANES), area // LANES
        for lane in range(LANES):
            sample, total = at(x, (first + lane) * channels * pixels), at(sums, lane * sums_pitch)
            if lane < count:
                sum_channels(sample, channels, pixels, channels_last, total, tile)
            else:
                clear(total, pixels)
        for i in range(height):
            transpose(at(sums, i * width), sums_pitch, at(guide, i * pitch), LANES, LANES, width)
            for cell in range(i * pitch, i * pitch + width * LANES, LANES):
                store(guide, cell, load(guide, cell) / channels)

        carve_batch(vertical, width, out_width, sums, seams, columns)
        carve_batch(horizontal, height, out_height, sums, seams, rows)

        for lane in range(count):
            n = first + lane
            positions, target = at(index, n * outputs), at(out, n * channels * outputs)
            for i in range(out_height):
                for j in range(out_width):
                    row = rows[(j * out_height + i) * LANES + lane]
                    column = columns[(row * out_width + j) * LANES + lane]
                    positions[i * out_width + j] = row * width + column
            sample = at(x, n * channels * pixels)
            copy_survivors(sample, positions, target, channels, pixels, outputs, channels_last)


def carves_by_batch(samples: int, columns: float) -> bool:
    """Whether a thread's samples take fewer cycles for a row of a seam that way."""
    by_batch = -(-samples // LANES) * BATCH_CYCLES * columns
    return columns <= BATCH_COLUMNS and by_batch < samples * (ROW_CYCLES + columns / 2)


def pool(x: Tensor, out: Tensor, index: Tensor, channels_last: bool) -> None:
    if x.dtype == torch.float16:
        return in_float32(pool, x, out, index, channels_last)
    batch, channels, height, width = x.shape
    out_height, out_width = out.shape[2:]
    parts = count_parts(batch, batch * height * width * (channels + height + width))
    columns = max(height + out_height, width + out_width) / 2
    steps: tuple[int, ...]
    if carves_by_batch(-(-batch // parts), columns):
        area = (height * (width | 1) + LANES) * LANES
        kernel, planes, steps = batch_kernel, (2, 4), (area,)
    else:
        # An odd number of vectors, so that the rows do not compete for the same sets of the cache.
        pitch, transposed_pitch = (
            (-(-(side + GAP) // LANES) | 1) * LANES for side in (width, height)
        )
        area = max(height * pitch, out_width * transposed_pitch)
        kernel, planes, steps = seam_kernel, (3, 4), (area, pitch, transposed_pitch)
    floats = x.new_empty(parts * planes[0] * area, dtype=wide_dtype(x))
    integers = index.new_empty(parts * planes[1] * area)
    tiles = x.new_empty(parts * channels * LANES)
    sizes = (*steps, batch, channels, height, width, out_height, out_width, Fixed(channels_last))
    ask_for_huge_pages(out)
    launch(kernel, parts, (x, out, index, floats, integers, tiles), sizes)
