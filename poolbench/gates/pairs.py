"""From the turns of a pair of processes to its two changes: in the typical call, and in total."""

import math
from statistics import fmean, median

import numpy as np

from ..timing.process import Samples
from ..timing.turns import TURNS
from .rule import PairChange

ERROR_OF_MEDIAN = 1.858  # of one value, in median absolute deviations, for normal noise
QUIET_SPREAD = 0.15  # of a turn's time. It caps the weights, so that a few turns cannot dominate.
NOISY_TYPICAL = 0.01  # more turns are worth their time above this standard error
# A case gets more turns while it may exceed these. They lie a little under the default threshold,
# and under the slowdown that a gate must rule out.
SMALL_CHANGE, LARGE_CHANGE = 0.08, 0.2


def may_stall(old: Samples, new: Samples) -> bool:
    """One interruption of a side looks like a stall or hides one, until more turns outweigh it."""
    total, error = total_change(old, new)
    beyond_typical = total - max(typical_change(old, new).value, 0)
    return beyond_typical > SMALL_CHANGE or total + 2.5 * error > LARGE_CHANGE


def is_noisy(old: Samples, new: Samples) -> bool:
    change, error = typical_change(old, new)
    return error > NOISY_TYPICAL and abs(change) + 3 * error > SMALL_CHANGE


def typical_change(old: Samples, new: Samples) -> PairChange:
    """The median over the turns, so that a spell of load falls on both sides or is ignored."""
    before, after = (np.log([median(turn) for turn in side.bursts]) for side in (old, new))
    change = float(np.median(after - before))
    deviation = float(np.median(np.abs(after - before - change)))
    return PairChange(change, ERROR_OF_MEDIAN * deviation / math.sqrt(len(before)))


def total_change(old: Samples, new: Samples) -> PairChange:
    """Of the time of all calls, stalls included. A turn counts less on a busy machine.

    How busy it was shows in the old side's other turns of that round. So no turn's own time sets
    its weight, and a stall of the new side does not lower the weight of its turn.
    """
    before, after = (np.reshape([*map(fmean, side.bursts)], (-1, TURNS)) for side in (old, new))
    others = np.stack([np.roll(before, shift, axis=1) for shift in range(1, TURNS)])
    weights = 1 / (others.var(axis=0, ddof=1) + (QUIET_SPREAD * np.median(before)) ** 2)
    weights /= weights.sum()
    total = _mean_turn(before, after, weights)
    ratio = _mean_turn(after, before, weights) / total
    # Unchanged code would give the new side as much noise as the old.
    noise = math.sqrt(2) * np.linalg.norm(weights * (before - others.mean(axis=0)))
    # Stalls that both sides have are not noise. It is doubled, as sides can agree by chance.
    unshared = 2 * np.linalg.norm(weights * (after / ratio - before))
    return PairChange(math.log(ratio), float(min(noise, unshared)) / total)


def _mean_turn(side: np.ndarray, other: np.ndarray, weights: np.ndarray) -> float:
    """Time far beyond the other side's longest turn is not from load, so it counts in full."""
    usual = np.minimum(side, 2 * other.max())
    return float(np.sum(weights * usual) + np.mean(side - usual))
