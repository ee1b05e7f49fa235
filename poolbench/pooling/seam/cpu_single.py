"""Carving one map, sixteen columns to a vector.

Each cell's cost is kept from seam to seam. A removed seam changes the energy of only four cells in
each row, so only those and the cells below a changed cost are computed again. The seams are
recorded, and replayed backwards to learn where the survivors came from.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from ..cpu.launch import inlined
from ..cpu.memory import at, load, on_stack, prefetch, store
from ..cpu.vectors import (
    LANES,
    Lanes,
    Pointer,
    lane_bits,
    lane_numbers,
    smallest,
    splat,
    sqrt,
    where,
)

LINES_AHEAD = 4  # prefetched for each row of a seam: more would delay the carving's loads
ROWS_AHEAD = 8
BAND = 4  # rows that update the same columns, so that none waits to learn what the last changed
NARROW = 2 * LANES  # rows up to this length are moved by a loop of a fixed length
GAP = 4 * LANES  # between two rows, for the vectors that reach past either end


class Plane(NamedTuple):
    """Beside each row, the guide repeats its edge and the cost is infinite."""

    guide: Pointer
    cost: Pointer
    starts: Pointer  # of the rows, which move as the shorter side of a seam closes the gap
    rows: int


@inlined
def mark_edges(guide: Pointer, cost: Pointer, columns: int) -> None:
    guide[-1], guide[columns] = guide[0], guide[columns - 1]
    cost[-1] = cost[columns] = np.inf


@inlined
def sobel_column(above: Pointer, level: Pointer, below: Pointer, j: int) -> tuple[Lanes, Lanes]:
    top, middle, bottom = load(above, j), load(level, j), load(below, j)
    return (top + bottom) + (middle + middle), bottom - top


@inlined
def update_costs(plane: Plane, columns: int, seam: Pointer, whole: int, upcoming: Pointer) -> None:
    """Bring the costs up to date after `seam` was removed, or else compute `whole` rows."""
    guide, cost, starts, rows = plane
    first, last = columns, np.int64(-1)  # the costs that changed in the last row of a band
    start: Any = np.int64(0)  # Numba would take a plain 0 for a constant
    end: Any = columns
    for i in range(rows):
        for line in range(LINES_AHEAD):
            prefetch(upcoming, (i * LINES_AHEAD + line) * LANES)
        up, down = starts[max(i - 1, 0)], starts[min(i + 1, rows - 1)]
        above, level, below = at(guide, up), at(guide, starts[i]), at(guide, down)
        parents, costs = at(cost, up), at(cost, starts[i])
        if i % BAND == 0 and not whole:  # a change spreads by at most a column a row
            start = max(min(first, seam[i] - 1) - BAND, 0)
            end = min(max(last, seam[i]) + BAND + 1, columns)
            first, last = columns, np.int64(-1)
        for j in range(start, end, LANES):
            blur_left, slope_left = sobel_column(above, level, below, j - 1)
            blur_right, slope_right = sobel_column(above, level, below, j + 1)
            slope = load(below, j) - load(above, j)
            dx, dy = blur_right - blur_left, (slope_left + slope_right) + (slope + slope)
            left, parent, right = load(parents, j - 1), load(parents, j), load(parents, j + 1)
            cheapest = where(parent < left, parent, left)
            cheapest = where(right < cheapest, right, cheapest)
            total = sqrt(dx * dx + dy * dy) + (cheapest if i else splat(0, cost))
            on_map = lane_numbers() < columns - j
            if i % BAND == BAND - 1:
                changed = np.int64(lane_bits(on_map & (total != load(costs, j))))
                if changed:
                    first, last = (
                        min(first, j + trailing_zeros(changed)),
                        j + 63 - leading_zeros(changed),
                    )
            store(costs, j, where(on_map, total, np.inf))


@inlined
def cheapest_column(costs: Pointer, columns: int) -> int:
    least = splat(np.inf, costs)
    for j in range(0, columns, LANES):
        least = where(
            (load(costs, j) < least) & (lane_numbers() < columns - j), load(costs, j), least
        )
    end, cheapest = splat(columns - 1, np.int32), smallest(least)  # the last, if all are NaN
    for j in range(0, columns, LANES):
        column = lane_numbers() + j
        end = where((load(costs, j) == cheapest) & (column < end), column, end)
    return np.int64(smallest(end))  # type: ignore[return-value]


@inlined
def remove_seam(plane: Plane, columns: int, seam: Pointer) -> None:
    """Remove the cheapest seam, and write its column in each row to `seam`."""
    guide, cost, starts, rows = plane
    column = cheapest_column(at(cost, starts[rows - 1]), columns)
    for i in range(rows - 1, -1, -1):
        seam[i] = column
        prefetch(cost, starts[max(i - ROWS_AHEAD, 0)] + column)
        cell = starts[i] + column
        if columns > NARROW and 2 * column < columns:
            for j in range(cell - LANES, starts[i] - LANES, -LANES):
                store(guide, j + 1, load(guide, j))
                store(cost, j + 1, load(cost, j))
            starts[i] += 1
        else:
            for j in range(cell, starts[i] + columns if columns > NARROW else cell + NARROW, LANES):
                store(guide, j, load(guide, j + 1))
                store(cost, j, load(cost, j + 1))
        mark_edges(at(guide, starts[i]), at(cost, starts[i]), columns - 1)
        if i:
            parents = at(cost, starts[i - 1] + column)
            left, parent, right = parents[-1], parents[0], parents[1]
            goes_up = parent < left
            goes_right = right < (parent if goes_up else left)
            step = goes_right + (goes_right | goes_up) - 1  # a branch could not be predicted
            # No step leads past the last column; costs that are not finite may lead off the first.
            column = max(column + step, 0)


@inlined
def carve(
    plane: Plane,
    pitch: int,
    columns: int,
    kept: int,
    seams: Pointer,
    origins: Pointer,
    upcoming: Pointer,
    upcoming_size: int,
) -> None:
    """Carve the guide to `kept` columns, and leave in `origins` the column that each came from."""
    (guide, cost, starts, rows), removed = plane, columns - kept
    for i in range(rows):
        starts[i] = i * pitch
        mark_edges(at(guide, i * pitch), at(cost, i * pitch), columns)

    for number in range(removed):
        ahead = at(upcoming, min(number * rows * LINES_AHEAD * LANES, upcoming_size))
        left, seam = columns - number, at(seams, number * rows)
        update_costs(plane, left, at(seam, -rows), number == 0, ahead)
        remove_seam(plane, left, seam)

    block = on_stack(origins, GAP)  # several vectors, since each step of one waits for the last
    for i in range(rows):
        for j in range(0, kept, LANES):
            store(guide, i * pitch + j, load(guide, starts[i] + j))
        for j in range(0, kept, GAP):
            for lane in range(0, GAP, LANES):
                store(block, lane, lane_numbers() + (j + lane))
            for number in range(removed - 1, -1, -1):
                for lane in range(0, GAP, LANES):
                    origin = load(block, lane)
                    store(
                        block, lane, where(origin >= seams[number * rows + i], origin + 1, origin)
                    )
            for lane in range(0, GAP, LANES):
                store(origins, i * pitch + j + lane, load(block, lane))
