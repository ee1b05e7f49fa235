"""What each fused pool does to one window, for sixteen channels at once.

`cells` holds the window's `count` vectors, and has room for as many more. A forward function
returns the window's value. A backward function overwrites the cells with their gradients, and
returns the gradient of `setting`. `draw` points to uniform random numbers, if the pool has any.
"""

import numpy as np

from ..cpu.launch import inlined
from ..cpu.maths import exp, power
from ..cpu.memory import load, store
from ..cpu.vectors import LANES, Lanes, Pointer, lane_bits, splat, where


@inlined
def zeros() -> Lanes:
    return splat(0, np.float32)


@inlined
def cell(cells: Pointer, number: int) -> Lanes:
    return load(cells, number * LANES)


@inlined
def magnitude(value: Lanes) -> Lanes:
    return where(value < 0, 0 - value, value)


@inlined
def peak(cells: Pointer, count: int) -> tuple[Lanes, Lanes]:
    """The maximum and its cell, as `max_pool2d` chooses: the first, or else the last NaN."""
    highest, which = cell(cells, 0), splat(count - 1, np.int32)
    nan = highest != highest
    for i in range(1, count):
        value = cell(cells, i)
        highest, nan = where(value > highest, value, highest), nan | (value != value)
    for i in range(count - 2, -1, -1):
        which = where(cell(cells, i) == highest, i, which)
    if lane_bits(nan):
        for i in range(count):
            value = cell(cells, i)
            highest, which = where(value != value, value, highest), where(value != value, i, which)
    return highest, which


@inlined
def mean(cells: Pointer, count: int) -> Lanes:
    total = cell(cells, 0)
    for i in range(1, count):
        total = total + cell(cells, i)
    return total * (1 / count)


@inlined
def give(cells: Pointer, count: int, which: Lanes, chosen: Lanes, others: Lanes) -> None:
    for i in range(count):
        store(cells, i * LANES, where(which == i, chosen, others))


@inlined
def max_forward(cells: Pointer, count: int, setting: float, draw: Pointer) -> Lanes:
    return peak(cells, count)[0]


@inlined
def max_backward(cells: Pointer, count: int, setting: float, draw: Pointer, grad: Lanes) -> Lanes:
    give(cells, count, peak(cells, count)[1], grad, zeros())
    return zeros()


@inlined
def mixed_forward(cells: Pointer, count: int, share: float, draw: Pointer) -> Lanes:
    average = mean(cells, count)
    return average + share * (peak(cells, count)[0] - average)


@inlined
def mixed_backward(cells: Pointer, count: int, share: float, draw: Pointer, grad: Lanes) -> Lanes:
    highest, which = peak(cells, count)
    average, each = mean(cells, count), grad * ((1 - share) / count)
    give(cells, count, which, each + grad * share, each)
    return grad * (highest - average)


@inlined
def softmax_sums(cells: Pointer, count: int) -> tuple[Lanes, Lanes, Lanes]:
    """The peak, the total weight, and the weighted mean less the peak. Weights follow the cells."""
    highest, total, weighted = peak(cells, count)[0], zeros(), zeros()
    for i in range(count):
        below = cell(cells, i) - highest
        weight = exp(below)
        store(cells, (count + i) * LANES, weight)
        total, weighted = total + weight, weighted + weight * below
    return highest, total, weighted / total


@inlined
def soft_forward(cells: Pointer, count: int, setting: float, draw: Pointer) -> Lanes:
    highest, _, below = softmax_sums(cells, count)
    return highest + below


@inlined
def soft_backward(cells: Pointer, count: int, setting: float, draw: Pointer, grad: Lanes) -> Lanes:
    highest, total, below = softmax_sums(cells, count)
    grad = grad / total
    for i in range(count):
        slope = cell(cells, count + i) * (cell(cells, i) - highest - below + 1)
        store(cells, i * LANES, grad * slope)
    return zeros()


@inlined
def mean_power(cells: Pointer, count: int, p: float) -> tuple[Lanes, Lanes]:
    """The largest magnitude, and the mean p-th power of the ratios to it, which follow cells."""
    largest, total = zeros(), zeros()
    for i in range(count):
        size = magnitude(cell(cells, i))
        largest = where(size > largest, size, largest)
    for i in range(count):
        ratio = magnitude(cell(cells, i)) / where(largest == 0, 1, largest)
        store(cells, (count + i) * LANES, ratio)
        total = total + power(ratio, p)
    return largest, where(total == 0, 1, total * (1 / count))


@inlined
def lp_forward(cells: Pointer, count: int, p: float, draw: Pointer) -> Lanes:
    largest, average = mean_power(cells, count, p)
    return largest * power(average, 1 / p)


@inlined
def lp_backward(cells: Pointer, count: int, p: float, draw: Pointer, grad: Lanes) -> Lanes:
    average = mean_power(cells, count, p)[1]
    grad = grad * power(average, 1 / p) / (average * count)
    for i in range(count):
        value, size = cell(cells, i), grad * power(cell(cells, count + i), p - 1)
        store(cells, i * LANES, where(value < 0, 0 - size, where(value == 0, 0, size)))
    return zeros()


@inlined
def odds(value: Lanes) -> Lanes:
    return where(value < 0, 0, value)


@inlined
def total_odds(cells: Pointer, count: int) -> tuple[Lanes, Lanes]:
    """What each cell's odds are raised by, which is 1 where none is positive, and their total."""
    total = zeros()
    for i in range(count):
        total = total + odds(cell(cells, i))
    return where(total == 0, 1, zeros()), where(total == 0, count, total)


@inlined
def drawn_cell(cells: Pointer, count: int, draw: Pointer) -> tuple[Lanes, Lanes]:
    """The drawn value and its cell. A window with a NaN gives NaN, and no cell."""
    raised, total = total_odds(cells, count)
    running, value, which = zeros(), cell(cells, 0), splat(0, np.int32)
    for i in range(1, count):
        running = running + (odds(cell(cells, i - 1)) + raised)
        passed = load(draw, 0) * total >= running
        value, which = where(passed, cell(cells, i), value), where(passed, i, which)
    return where(total != total, total, value), where(total != total, -1, which)


@inlined
def draw_forward(cells: Pointer, count: int, setting: float, draw: Pointer) -> Lanes:
    return drawn_cell(cells, count, draw)[0]


@inlined
def draw_backward(cells: Pointer, count: int, setting: float, draw: Pointer, grad: Lanes) -> Lanes:
    give(cells, count, drawn_cell(cells, count, draw)[1], grad, zeros())
    return zeros()


@inlined
def expected_forward(cells: Pointer, count: int, setting: float, draw: Pointer) -> Lanes:
    raised, total = total_odds(cells, count)
    expected = zeros()
    for i in range(count):
        expected = expected + (odds(cell(cells, i)) + raised) / total * cell(cells, i)
    return expected


@inlined
def expected_backward(
    cells: Pointer, count: int, setting: float, draw: Pointer, grad: Lanes
) -> Lanes:
    raised, total = total_odds(cells, count)
    expected = expected_forward(cells, count, setting, draw)
    for i in range(count):
        value = cell(cells, i)
        slope = where(value > 0, value + (value - expected), raised) / total
        store(cells, i * LANES, grad * slope)
    return zeros()


@inlined
def max_power_forward(cells: Pointer, count: int, p: float, draw: Pointer) -> Lanes:
    return power(magnitude(peak(cells, count)[0]), p)


FORMULAS = {
    "max_power": (max_power_forward, max_backward),  # which is only used without a gradient
    "max": (max_forward, max_backward),
    "mixed": (mixed_forward, mixed_backward),
    "soft": (soft_forward, soft_backward),
    "lp": (lp_forward, lp_backward),
    "draw": (draw_forward, draw_backward),
    "expected": (expected_forward, expected_backward),
}
