"""`poolbench.judge`, the one rule."""

import runpy
from pathlib import Path

import numpy as np
import pandas
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import poolbench


def answers(*errors, items=10_000, seeds=5):
    """For each pool, the scores of seeds that all get its first so many items wrong."""
    return {
        f"pool{place}": np.tile(np.arange(items) >= count, (seeds, 1))
        for place, count in enumerate(errors)
    }


def test_the_verdicts_and_their_table():
    found = poolbench.judge(answers(2000, 1000, 3000, 2010))
    assert found.verdicts == {"pool1": "better", "pool2": "worse", "pool3": "same"}
    table = found.table().set_index("pool")
    assert table.value.tolist() == pytest.approx([0.8, 0.9, 0.7, 0.799])
    better = table.loc["pool1"]
    assert (better.difference, better.margin) == pytest.approx((0.1, 0.005))
    assert better.difference_low == pytest.approx(0.1 - 1.96 * 0.003, abs=1e-4)


def test_the_default_margin_is_a_tenth_of_the_baselines_error():
    [judged] = poolbench.judge(answers(66, 85)).contrasts  # 29% more errors
    assert (judged.verdict, judged.margin) == ("worse", pytest.approx(0.00066))
    assert poolbench.judge(answers(66, 85), margin=0.5).verdicts == {"pool1": "same"}


@given(st.lists(st.integers(180, 230), min_size=3, max_size=12))
def test_more_pools_can_only_turn_a_verdict_into_unclear(errors):
    scores = answers(*errors, items=1000, seeds=2)
    [alone] = poolbench.judge(dict([*scores.items()][:2]), margin=1.5).verdicts.values()
    assert poolbench.judge(scores, margin=1.5).verdicts["pool1"] in (alone, "unclear")


def test_fractions_tensors_and_lists_are_scores():
    base = torch.rand(4, 200, generator=torch.Generator().manual_seed(0)) / 2
    scores = {"max": base.bfloat16(), "mine": [*(base + 0.1)], "other": (base / 2).tolist()}
    assert poolbench.judge(scores).verdicts == {"mine": "better", "other": "worse"}


def test_groups_widen_the_interval():
    scores, patients = answers(40, 20, items=200), [f"p{item // 10}" for item in range(200)]
    assert poolbench.judge(scores).verdicts == {"pool1": "better"}
    assert poolbench.judge(scores, groups=patients).verdicts == {"pool1": "unclear"}


def test_one_seed_is_unclear():
    assert poolbench.judge(answers(9000, 0, seeds=1)).verdicts == {"pool1": "unclear"}


@pytest.mark.parametrize(
    ("mine", "options", "message"),
    [
        ([0.9, 0.8], {}, "each item's score, and not their mean"),
        (np.ones((3, 20)), {}, "the same seeds and test items"),
        (np.full((2, 20), 93.0), {}, "from 0 to 1"),
        (np.full((2, 20), np.nan), {}, "from 0 to 1"),
        (np.ones((2, 20)), {"margin": -1}, "^margin: -1"),
        (np.ones((2, 20)), {"groups": [1, 2]}, "^groups: "),
        *[
            (np.ones((2, 20)), {"groups": [*range(19), x]}, "^groups: ")
            for x in (None, np.nan, [1])
        ],
    ],
)
def test_what_is_no_table_of_scores_is_refused(mine, options, message):
    with pytest.raises(poolbench.InputError, match=message):
        poolbench.judge({"max": np.ones((2, 20)), "mine": mine}, **options)


def test_a_study_gives_the_verdicts_of_its_scores(tiny):
    study = poolbench.compare("tiny.yaml")
    scores = {p.name: [seed.correctness(study.data.test) for seed in p.seeds] for p in study.pools}
    [judged], [contrast] = poolbench.judge(scores).contrasts, study.contrasts
    assert dict(judged).items() <= dict(contrast).items()


def test_the_manuals_own_training_loop_gets_the_verdicts_that_it_shows():
    docs = Path(__file__).parents[2] / "docs"
    found = runpy.run_path(str(docs / "examples/own_loop.py"))["found"]
    assert f"# {found.verdicts}" in (docs / "judge.md").read_text()


def test_data_frames_and_numpy_numbers_are_taken():
    scores = answers(9000, 0)
    frames = {pool: pandas.DataFrame(table) for pool, table in scores.items()}
    found = poolbench.judge(frames, margin=np.float32(0.5))
    assert found == poolbench.judge(scores, margin=0.5)
