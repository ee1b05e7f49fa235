"""Seam pooling on a CPU.

A thread carves one sample's guide at a time, sixteen columns to a vector. Only the guide is
carved: the seams are recorded, and replayed backwards to learn where the survivors came from.
Sums are taken in the reference's order, so the two agree bit for bit in either layout.
"""

import numpy as np
from torch import Tensor

from ..cpu.launch import Fixed, count_parts, inlined, launch, share, widened
from ..cpu.memory import at, clear, load, load_first, store, transpose
from ..cpu.vectors import (
    LANES,
    Lanes,
    Pointer,
    lane_numbers,
    left_neighbours,
    right_neighbours,
    splat,
    sqrt,
    where,
)
from ..selection.cpu import copy_channels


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
def sobel_columns(above: Pointer, level: Pointer, below: Pointer, j: int) -> tuple[Lanes, Lanes]:
    top, middle, bottom = load(above, j), load(level, j), load(below, j)
    return (top + bottom) + (middle + middle), bottom - top


@inlined
def accumulate_costs(
    guide: Pointer, pitch: int, rows: int, columns: int, cost: Pointer, steps: Pointer
) -> None:
    """Leave the last row's costs in `cost`, and each cell's way back (-1, 0, 1) in `steps`."""
    wall = splat(np.inf, cost)
    for j in range(0, columns, LANES):
        store(cost, j, where(lane_numbers() < columns - j, splat(0, cost), wall))
    store(cost, -(-columns // LANES) * LANES, wall)

    for i in range(rows):
        level = at(guide, i * pitch)
        above, below = at(guide, max(i - 1, 0) * pitch), at(guide, min(i + 1, rows - 1) * pitch)
        # Neighbours come from registers: loads that straddle two recent stores stall.
        blur, slope = sobel_columns(above, level, below, 0)
        blur_before, slope_before, parent_before, parent = blur, slope, wall, load(cost, 0)
        for j in range(0, columns, LANES):
            blur_after, slope_after = sobel_columns(above, level, below, j + LANES)
            first, last = lane_numbers() == -j, lane_numbers() >= columns - 1 - j
            dx = where(last, blur, right_neighbours(blur, blur_after))
            dx = dx - where(first, blur, left_neighbours(blur_before, blur))
            dy = where(first, slope, left_neighbours(slope_before, slope))
            dy = (dy + where(last, slope, right_neighbours(slope, slope_after))) + (slope + slope)
            energy = where(lane_numbers() < columns - j, sqrt(dx * dx + dy * dy), wall)

            parent_after = load(cost, j + LANES)
            left = left_neighbours(parent_before, parent)
            right = right_neighbours(parent, parent_after)
            cheapest = where(parent < left, parent, left)
            step = where(right < cheapest, 1, where(parent < left, 0, -1))
            store(steps, i * pitch + j, step)
            store(cost, j, energy + where(right < cheapest, right, cheapest))

            blur_before, blur, slope_before, slope = blur, blur_after, slope, slope_after
            parent_before, parent = parent, parent_after


@inlined
def remove_seam(
    guide: Pointer,
    pitch: int,
    rows: int,
    columns: int,
    cost: Pointer,
    steps: Pointer,
    seam: Pointer,
) -> None:
    column, cheapest = 0, cost[0]
    for j in range(1, columns):
        column, cheapest = (j, cost[j]) if cost[j] < cheapest else (column, cheapest)
    for i in range(rows - 1, -1, -1):
        seam[i] = column
        row = at(guide, i * pitch)
        for j in range(0, columns - 1, LANES):
            store(row, j, where(lane_numbers() >= column - j, load(row, j + 1), load(row, j)))
        # No step leads past the last column; costs that are not finite may lead off the first.
        column = max(column + steps[i * pitch + column], 0)


@inlined
def carve(
    guide: Pointer,
    pitch: int,
    rows: int,
    columns: int,
    kept: int,
    cost: Pointer,
    steps: Pointer,
    seams: Pointer,
) -> None:
    """Carve `guide` to `kept` columns, and leave in `steps` the column that each came from."""
    removed = columns - kept
    for number in range(removed):
        accumulate_costs(guide, pitch, rows, columns - number, cost, steps)
        remove_seam(guide, pitch, rows, columns - number, cost, steps, at(seams, number * rows))
    for i in range(rows):
        for j in range(0, kept, LANES):
            origin = lane_numbers() + j
            for number in range(removed - 1, -1, -1):
                origin = where(origin >= seams[number * rows + i], origin + 1, origin)
            store(steps, i * pitch + j, origin)


@inlined
def seam_kernel(
    part: int,
    parts: int,
    x: Pointer,
    out: Pointer,
    index: Pointer,
    floats: Pointer,
    integers: Pointer,
    area: int,
    tile_size: int,
    pitch: int,
    turned_pitch: int,
    batch: int,
    channels: int,
    height: int,
    width: int,
    out_height: int,
    out_width: int,
    channels_last: int,
) -> None:
    guide = at(floats, part * (3 * area + tile_size))
    turned, cost, tile = at(guide, area), at(guide, 2 * area), at(guide, 3 * area)
    source_columns = at(integers, part * 3 * area)
    source_rows, seams = at(source_columns, area), at(source_columns, 2 * area)
    pixels, outputs = height * width, out_height * out_width
    clear(guide, 3 * area + tile_size)  # unused lanes are computed too, and denormals are slow

    for n in range(*share(batch, part, parts)):
        sample = at(x, n * channels * pixels)
        sum_channels(sample, channels, pixels, channels_last, turned, tile)
        for i in range(height):
            for j in range(0, width, LANES):
                store(guide, i * pitch + j, load(turned, i * width + j) / channels)

        carve(guide, pitch, height, width, out_width, cost, source_columns, seams)
        transpose(guide, pitch, turned, turned_pitch, height, out_width)
        carve(turned, turned_pitch, out_width, height, out_height, cost, source_rows, seams)

        positions, target = at(index, n * outputs), at(out, n * channels * outputs)
        for i in range(out_height):
            for j in range(out_width):
                row = source_rows[j * turned_pitch + i]
                positions[i * out_width + j] = row * width + source_columns[row * pitch + j]
        if channels_last:
            for output in range(outputs):
                pixel = at(sample, positions[output] * channels)
                copy_channels(pixel, at(target, output * channels), channels)
        else:
            for channel in range(channels):
                for output in range(outputs):
                    target[channel * outputs + output] = sample[
                        channel * pixels + positions[output]
                    ]


@widened
def pool(x: Tensor, out: Tensor, index: Tensor, channels_last: bool) -> None:
    batch, channels, height, width = x.shape
    # A row is whole vectors, and one more for the right neighbours of its last.
    pitch, turned_pitch = ((-(-side // LANES) + 1) * LANES for side in (width, height))
    area = max(height * pitch, out.shape[3] * turned_pitch)
    tile_size = channels * LANES
    parts = count_parts(batch, batch * height * width * (channels + height + width))
    floats, integers = (
        x.new_empty(parts * (3 * area + tile_size)),
        index.new_empty(parts * 3 * area),
    )
    sizes = (area, tile_size, pitch, turned_pitch, *x.shape, *out.shape[2:], Fixed(channels_last))
    launch(seam_kernel, parts, (x, out, index, floats, integers), sizes)
