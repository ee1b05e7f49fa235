"""The changes within one pair of processes, on simulated turns."""

import math

import numpy as np
import pytest

from poolbench.gates.memory import judge_memory
from poolbench.gates.pairs import is_noisy, may_stall, total_change, typical_change
from poolbench.timing.process import Samples


def steady(time=100.0):
    return np.full((42, 1), time)


def test_a_spell_of_load_does_not_move_a_pair():
    old, new = steady(), steady(120)
    old[10:24] *= 3
    new[11:26] *= 3  # the spell begins and ends between the two sides' turns
    assert typical_change(Samples(old), Samples(new)).value == pytest.approx(math.log(1.2))
    assert total_change(Samples(old), Samples(new)).value == pytest.approx(math.log(1.2), abs=0.01)


@pytest.mark.parametrize("place", range(0, 42, 5))
def test_a_stall_counts_in_full_wherever_it_falls(place):
    old, new = Samples(steady()), Samples(steady())
    assert not may_stall(old, new)
    new.bursts[place] *= 20
    assert typical_change(old, new).value == 0 and may_stall(old, new)
    assert total_change(old, new).value == pytest.approx(math.log(61 / 42))


def test_an_evenly_slower_side_is_no_stall_and_only_scattered_turns_are_noisy():
    old, scattered = Samples(steady()), steady()
    assert not may_stall(old, Samples(steady(112))) and not is_noisy(old, Samples(steady(112)))
    scattered[::2], scattered[1::2] = 85, 115
    assert is_noisy(old, Samples(scattered))


def test_a_stall_counts_though_it_falls_in_the_only_busy_round():
    old, new = steady(), steady()
    old[35::2], new[36::2] = 300, 300
    new[39] = 2000
    assert total_change(Samples(old), Samples(new)).value > math.log(1.3)


def test_a_stall_that_both_sides_have_is_no_noise():
    turns = steady()
    turns[39] *= 20
    assert total_change(Samples(turns), Samples(turns)) == pytest.approx((0, 0))


def test_interruptions_of_both_sides_cancel_in_the_total_and_its_upper_bound_holds():
    random, found, plain = np.random.default_rng(0), [], []
    for _ in range(300):
        busy = np.repeat(random.random(6) < 0.5, 7)[:, None]
        interrupted = busy * (random.random((2, 42, 1)) < 0.5) * random.exponential(200, (2, 42, 1))
        old, new = map(Samples, random.normal(100, 4, (2, 42, 1)) + interrupted)
        found.append(total_change(old, new))
        plain.append(math.log(new.bursts.sum() / old.bursts.sum()))
    values, errors = np.transpose(found)
    assert abs(np.median(values)) < 0.01 and np.median(abs(values)) < np.median(np.abs(plain)) / 2
    # A gate passes on the upper end. An estimate that is too high only brings more pairs.
    assert np.mean(values + 2 * np.hypot(errors, 0.015) > 0) > 0.95


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        (2**20, 1.11 * 2**20, "larger"),
        (1.11 * 2**20, 2**20, "smaller"),
        (2**20, 1.09 * 2**20, "same"),
        (0, 2**20, "larger"),
        (100, 60_000, "same"),
        (None, 2**20, None),
    ],
)
def test_memory_verdicts(old, new, verdict):
    assert judge_memory(old, new, 0.1) == verdict
