"""Seeds in rounds. scripts/simulate_rounds.py repeats these simulations at a larger size."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import poolbench
from poolbench.verdicts.rounds import next_round

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "scripts/simulate_rounds.py"))
rates, World = SIMULATION["rates"], SIMULATION["World"]


@pytest.mark.parametrize(
    ("trials", "contrasts", "images", "spreads"),
    [(150, 1, 3000, "baseline noisier"), (60, 5, 100, "equal"), (20, 18, 300, "baseline steadier")],
)
def test_equal_pools_seldom_get_a_false_verdict(trials, contrasts, images, spreads):
    found = rates(trials, [0] * contrasts, images, spreads)
    assert found.false_tables <= 0.05 and found.covered >= 0.94


def test_a_pool_that_loses_the_margin_is_seldom_the_same():
    assert rates(40, [-4] * 3, 1000, "equal", margin=0.04).same <= 0.05
    assert rates(10, [0] * 3, 1000, "equal", margin=0.04).same >= 0.9


def test_clear_losers_stop_early_and_the_close_pool_goes_on():
    world = World(0, [1.5, -25], 10000)
    scores = {pool: world.train(pool, 2) for pool in world.truth}
    while (found := poolbench.judge(scores, max_seeds=12)).more_seeds:
        for pool, more in found.more_seeds.items():
            scores[pool] = np.concatenate([scores[pool], world.train(pool, more)])
    baseline, close, loser = map(len, scores.values())
    assert [*found.verdicts.values()] == ["better", "worse"]
    assert loser <= 3 < close <= baseline <= 12


def test_a_small_test_set_ends_the_rounds():
    scores = {pool: np.tile(np.arange(20) % 5 > 0, (3, 1)) for pool in ("max", "mine")}
    found = poolbench.judge(scores, max_seeds=12)
    assert found.verdicts == {"mine": "unclear"} and not found.more_seeds
    assert found.contrasts[0].limited_by_test_set


def test_a_baseline_of_four_pools_gets_twice_their_seeds():
    contrasts = [(pool, "max") for pool in "abcd"]
    seeds = dict.fromkeys(["max", *"abcd", "decided"], 3)
    assert next_round(contrasts, seeds, 12) == {"max": 10, "decided": 3} | dict.fromkeys("abcd", 5)
    assert next_round(contrasts, full := dict.fromkeys(seeds, 12), 12) == full


def test_an_early_interval_is_wider_than_one_for_fixed_seeds():
    world = World(0, [1], 1000)
    scores = {pool: world.train(pool, 3) for pool in world.truth}
    early, last = (poolbench.judge(scores, max_seeds=n).contrasts[0].difference for n in (12, 3))
    assert early.low < last.low < last.high < early.high


def test_unequal_seeds_need_max_seeds():
    scores = {"max": np.ones((3, 20)), "mine": np.ones((2, 20))}
    with pytest.raises(poolbench.InputError, match="Only with max_seeds"):
        poolbench.judge(scores)
    with pytest.raises(poolbench.InputError, match="max_seeds: 1 is not"):
        poolbench.judge(scores, max_seeds=1)
