"""The window kernel, forward and backward, on float32 or bfloat16 maps in channels_last.

The forward pass reduces a row of windows to a float32 *line*, and filters lines into the output.
The backward pass filters the output's gradient into a line, and reduces each window again, which
is cheaper than storing what the forward pass found. It sums the gradients of a few rows in a ring
buffer, and so rounds and writes each element once.

A window is copied to `cells` for the formula. For the usual sizes the loops unroll, and the
compiler then keeps the cells in registers. No load is masked: with few channels, a vector reaches
into the next pixels.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..cpu.launch import Fixed, count_parts, inlined, launch, share
from ..cpu.memory import at, clear, first_channel, load, on_stack, prefetch, store, store_first
from ..cpu.pages import ask_for_huge_pages
from ..cpu.vectors import LANES, Lanes, Pointer, lane_numbers, multiply_add, splat, sum_lanes, where
from .axes import Reduction
from .cpu_formulas import FORMULAS, zeros

UNROLLED = 4  # square windows and filters up to this side get code of their own
UNROLLED_FLOATS, UNROLLED_STARTS = 2 * UNROLLED**2 * LANES, 3 * UNROLLED


@inlined
def store_in_row(row: Pointer, offset: int, size: int, values: Lanes) -> None:
    """Lanes beyond the pixel are overwritten by the next one, except at the end of the row."""
    if offset + LANES <= size:
        store(row, offset, values)
    else:
        store_first(row, offset, size - offset, values)


@inlined
def filter_row(
    source: Pointer,
    starts: Pointer,
    weights: Pointer,
    taps: int,
    columns: Any,
    target: Pointer,
    count: int,
    channels: int,
) -> None:
    """Write `count` pixels, each a weighted sum from the rows of `source` at `starts`."""
    sources, column_weights, column_taps = columns
    for j in range(count):
        for lane in range(0, channels, LANES):
            channel, total = first_channel(lane, channels), splat(-0.0, np.float32)
            for b in range(column_taps):
                pixel = at(source, sources[j * column_taps + b] * channels + channel)
                column = splat(-0.0, np.float32)
                for a in range(taps):
                    column = multiply_add(load(pixel, starts[a]), weights[a], column)
                total = multiply_add(column, column_weights[j * column_taps + b], total)
            store_in_row(target, j * channels + channel, count * channels, total)


@inlined
def sum_row(line: Pointer, target: Pointer, count: int, channels: int) -> None:
    for j in range(count):
        total = zeros()
        for lane in range(0, channels, LANES):
            values = load(line, j * channels + lane)
            total = total + where(lane_numbers() < channels - lane, values, 0)
        target[j] = sum_lanes(total)


@inlined
def flush_row(sums: Pointer, target: Pointer, width: int, channels: int) -> None:
    """Move a row out of the ring, where each vector has a place of its own, and leave zeros."""
    cell = 0
    for j in range(width):
        for lane in range(0, channels, LANES):
            offset = j * channels + first_channel(lane, channels)
            store_in_row(target, offset, width * channels, load(sums, cell))
            store(sums, cell, zeros())
            cell += LANES


@inlined
def find_rows(rows: Pointer, count: int, slots: int, size: int, starts: Pointer) -> None:
    """Where these rows start, in a ring of `slots` rows."""
    for i in range(count):
        starts[i] = rows[i] % slots * size


@inlined
def read_window(
    x: Pointer,
    starts: Pointer,
    height: int,
    columns: Pointer,
    width: int,
    step: int,
    cells: Pointer,
) -> None:
    for y in range(height):
        for z in range(width):
            store(cells, (y * width + z) * LANES, load(x, starts[y] + columns[z] * step))


@inlined
def add_window(
    sums: Pointer,
    starts: Pointer,
    height: int,
    columns: Pointer,
    width: int,
    step: int,
    cells: Pointer,
) -> None:
    for y in range(height):
        for z in range(width):
            place = starts[y] + columns[z] * step
            store(sums, place, load(sums, place) + load(cells, (y * width + z) * LANES))


@cache
def _kernel(formula: str) -> Any:
    """One function holds all that depends on the formula, as each such function compiles anew."""
    forward, backward = FORMULAS[formula]

    def window_kernel(
        part: int,
        parts: int,
        x: Pointer,
        out: Pointer,  # in the backward pass, its gradient
        draws: Pointer,
        grad_x: Pointer,
        grad_setting: Pointer,
        setting: Pointer,
        floats: Pointer,
        integers: Pointer,
        rows: Pointer,
        row_sources: Pointer,
        row_weights: Pointer,
        columns: Pointer,
        column_sources: Pointer,
        column_weights: Pointer,
        height: int,
        windows_y: int,
        out_height: int,
        rows_step: int,  # between the rows of two samples, or 0 if they share them
        kernel_y: int,
        taps_y: int,
        width: int,
        windows_x: int,
        out_width: int,
        columns_step: int,
        kernel_x: int,
        taps_x: int,
        batch: int,
        channels: int,
        slots: int,
        slot_size: int,
        own_floats: int,
        unrolled: int,
        sums_channels: int,
        is_backward: int,
    ) -> None:
        count, value, lanes = kernel_y * kernel_x, setting[0], -(-channels // LANES) * LANES
        row_size, out_size = width * channels, out_width * channels
        ring = at(floats, part * own_floats)
        clear(ring, own_floats)
        cells = on_stack(floats, UNROLLED_FLOATS) if unrolled else at(ring, slots * slot_size)
        starts = (
            on_stack(rows, UNROLLED_STARTS)
            if unrolled
            else at(integers, part * (2 * kernel_y + taps_y))
        )
        ring_starts, tap_starts = at(starts, kernel_y), at(starts, 2 * kernel_y)
        filter_x = column_sources, column_weights, taps_x
        # The cache lines to prefetch for each vector, as windows slide or have a stride of 2.
        lines = 0 if count == 1 else 1 if taps_y > 1 or sums_channels else 4

        # A task is a row of the result. Windows may overlap, so a thread takes whole gradients.
        tasks, step = (height, height) if is_backward else (out_height, 1)
        first, last = share(batch * tasks // step, part, parts)
        row, of_setting = np.int64(0), zeros()
        for task in range(first * step, last * step):
            n, i = task // tasks, task % tasks
            down, across = at(rows, n * rows_step), at(columns, n * columns_step)
            sample = at(x, n * height * row_size)
            if i == 0:
                row, of_setting = np.int64(0), zeros()
            if is_backward:
                end = row
                while end < windows_y and down[end * kernel_y] == i:
                    end += 1
            else:
                end = row_sources[(i + 1) * taps_y - 1] + 1
            for window in range(row if is_backward else max(row, end - slots), end):
                find_rows(at(down, window * kernel_y), kernel_y, height, row_size, starts)
                line = at(
                    ring,
                    slots * slot_size + 2 * count * LANES
                    if is_backward
                    else window % slots * slot_size,
                )
                if is_backward:
                    find_rows(at(down, window * kernel_y), kernel_y, slots, slot_size, ring_starts)
                    find_rows(
                        at(row_sources, window * taps_y), taps_y, out_height, out_size, tap_starts
                    )
                    grads, weights = (
                        at(out, n * out_height * out_size),
                        at(row_weights, window * taps_y),
                    )
                    filter_row(
                        grads, tap_starts, weights, taps_y, filter_x, line, windows_x, channels
                    )
                upcoming = at(sample, starts[kernel_y - 1] + row_size)
                for j in range(windows_x):
                    places = at(across, j * kernel_x)
                    for lane in range(0, channels, LANES):
                        channel = first_channel(lane, channels)
                        offset = j * channels + channel
                        for ahead in range(lines):
                            prefetch(upcoming, offset * lines + ahead * LANES)
                            if is_backward:
                                prefetch(grad_x, task * row_size + offset * lines + ahead * LANES)
                        draw = at(draws, (n * out_height + window) * out_size + offset)
                        read_window(
                            at(sample, channel), starts, kernel_y, places, kernel_x, channels, cells
                        )
                        if is_backward:
                            slope = backward(cells, count, value, draw, load(line, offset))
                            is_new = (lane_numbers() >= lane - channel) & (
                                lane_numbers() < channels
                            )
                            of_setting = of_setting + where(is_new, slope, 0)
                            add_window(
                                at(ring, lane),
                                ring_starts,
                                kernel_y,
                                places,
                                kernel_x,
                                lanes,
                                cells,
                            )
                        else:
                            store(line, offset, forward(cells, count, value, draw))
            row = end
            if is_backward:
                flush_row(
                    at(ring, i % slots * slot_size), at(grad_x, task * row_size), width, channels
                )
                grad_setting[n] = sum_lanes(of_setting)
            elif sums_channels:
                sum_row(ring, at(out, task * out_width), out_width, channels)
            else:
                find_rows(at(row_sources, i * taps_y), taps_y, slots, slot_size, tap_starts)
                weights, target = at(row_weights, i * taps_y), at(out, task * out_size)
                filter_row(ring, tap_starts, weights, taps_y, filter_x, target, out_width, channels)

    window_kernel.__name__ = f"window_{formula}"  # which names the cache file
    return inlined(window_kernel)


def run(
    reduction: Reduction, x: Tensor, out: Tensor, setting: Tensor, grad_x: Tensor | None = None
) -> Tensor:
    """Fill `out`. Or, with `out` as its gradient, fill `grad_x` and return that of `setting`."""
    formula, axes, draws, sums_channels = reduction
    batch, channels, _, width = x.shape
    is_backward = grad_x is not None
    filters = [axis.backward if is_backward else axis.forward for axis in axes]
    kernel_y, kernel_x = (axis.positions.shape[-1] for axis in axes)
    taps_y, taps_x = (weights.shape[1] for _, weights, _ in filters)
    unrolled = kernel_y == kernel_x <= UNROLLED and taps_y == taps_x <= UNROLLED
    tables, sizes = [], []
    for (positions, _, _), (sources, weights, _), side, outputs in zip(
        axes, filters, x.shape[2:], out.shape[2:], strict=True
    ):
        sample_step = positions.stride(0) if positions.dim() == 3 else 0
        steps = positions.shape[-1], weights.shape[1]
        tables += [positions, sources, weights]
        sizes += [side, positions.shape[-2], outputs, sample_step]
        sizes += map(Fixed, steps) if unrolled else steps

    parts = count_parts(batch if is_backward else batch * out.shape[2], x.numel())
    line_size = (axes[1].positions.shape[-2] * channels // LANES + 2) * LANES
    slots, slot_size = filters[0].span, line_size
    if is_backward:
        slots, slot_size = kernel_y, width * -(-channels // LANES) * LANES
    own_floats = slots * slot_size + 2 * kernel_y * kernel_x * LANES + line_size
    floats = setting.new_empty(parts * own_floats)  # the ring, the cells and a line
    integers = tables[0].new_empty(parts * (2 * kernel_y + taps_y))
    grad_setting, target = setting.new_empty(batch), out if grad_x is None else grad_x
    ask_for_huge_pages(target)
    if channels < LANES:
        x, out = _with_slack(x), _with_slack(out) if is_backward else out
        draws = draws if draws is None else _with_slack(draws.movedim(3, 1))
    tensors = (x, out, setting if draws is None else draws, target, grad_setting, setting, floats)
    sizes += [batch, channels, slots, slot_size, own_floats]
    sizes += [Fixed(unrolled), Fixed(sums_channels), Fixed(is_backward)]
    launch(_kernel(formula), parts, (*tensors, integers, *tables), (*sizes,))
    return grad_setting.sum() if is_backward else out


def _with_slack(maps: Tensor) -> Tensor:
    """A copy in which a whole vector can be read at the last pixel."""
    return torch.cat([maps.movedim(1, 3).flatten(), maps.new_zeros(LANES)])
