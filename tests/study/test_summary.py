"""Summaries of made-up runs, against figures worked out by hand."""

import base64

import numpy as np
import pytest
from samples import made_up_run

from poolbench.config.schema import Config
from poolbench.report import answer, classes
from poolbench.study.arms import Arm
from poolbench.study.summary import summarise

LABELS = np.arange(120) % 3


def wrong_on(images):
    """Answers that take the first so many images of class a for b."""
    return np.where((LABELS == 0) & (np.arange(120) < 3 * images), 1, LABELS)


def arm(name, *errors_by_epoch, seeds=range(3), **options):
    predictions = [wrong_on(errors) for errors in errors_by_epoch]
    return Arm(name, [made_up_run(name, seed, LABELS, predictions, **options) for seed in seeds])


def summary_of(*arms, **report):
    pairs = [(other.name, arms[0].name) for other in arms[1:]]
    return summarise(list(arms), pairs, Config(report=report), None, {a.name: "-" for a in arms})


def test_verdicts_and_the_headline():
    summary = summary_of(arm("max", 18), arm("up", 0), arm("down", 36), arm("near", 17))
    assert [pool["verdict"] for pool in summary["pools"]] == [
        "baseline",
        "better",
        "worse",
        "unclear",
    ]
    assert answer.headline(summary) == (
        "Against max (85.0% on made up), up is better by 15.0 points; down is worse by 15.0 "
        "points; near is unclear (within 3.2 points)."
    )
    assert summary["contrasts"][0]["loss_difference"]["mean"] == pytest.approx(-0.15)
    stored = base64.b64decode(summary["pools"][0]["seeds"][0]["correct"])
    assert np.array_equal(np.unpackbits(np.frombuffer(stored, np.uint8)), wrong_on(18) == LABELS)


def test_holm_can_take_a_verdict_away_and_the_report_says_so():
    base, marginal = arm("max", 6), arm("marginal", 0)
    assert summary_of(base, marginal)["contrasts"][0]["verdict"] == "better"
    crowded = summary_of(base, marginal, arm("x", 6), arm("y", 6))
    assert crowded["contrasts"][0]["verdict"] == "unclear"
    assert "does not survive the correction" in answer.caveats(crowded)[0]


def test_an_early_stop_keeps_its_last_value_and_a_miss_is_counted():
    summary = summary_of(arm("max", 24, 12, 0, 12, kept=3), arm("short", 36, 24))
    full, short = summary["pools"]
    assert full["accuracy"]["mean"] == 1
    assert full["to_target"] == {"epochs": 3, "seconds": 6, "missed": 0}
    assert short["curves"]["test_accuracy"]["mean"] == pytest.approx([0.7, 0.8, 0.8, 0.8])
    assert short["area_under_curve"]["mean"] == pytest.approx(0.775)
    assert summary["contrasts"][0]["convergence"]["verdict"] == "worse"
    assert answer.tally(summary) == "Of 6 runs, 3 never reached 95% (short: 3)."


def test_a_diverged_run_counts_and_a_failed_one_is_shown():
    runs = arm("mine", 0, seeds=[0]).runs + arm("mine", 36, seeds=[1], status="diverged").runs
    summary = summary_of(
        arm("max", 0), Arm("mine", runs + arm("mine", 0, seeds=[2], status="failed").runs)
    )
    assert summary["pools"][1]["accuracy"]["mean"] == pytest.approx(0.85)
    assert summary["contrasts"][0]["unpaired_seeds"] == [2]
    assert "1 failed (mine: 1); 1 diverged (mine: 1)" in answer.tally(summary)


def test_folds_are_judged_as_one_test_set():
    def folded(name, errors):
        parts = enumerate([slice(0, 50), slice(50, 120)])
        return Arm(
            name,
            [
                made_up_run(name, seed, LABELS[rows], wrong_on(errors)[rows], fold=fold)
                for fold, rows in parts
                for seed in range(3)
            ],
        )

    ours, whole = (summary_of(make("max", 30), make("up", 9)) for make in (folded, arm))
    assert ours["data"]["test"] == 120
    assert ours["contrasts"] == whole["contrasts"]
    assert ours["pools"][0]["curves"]["test_accuracy"]["mean"] == pytest.approx([0.75])


def test_pairs_groups_and_the_classes_that_move():
    report = {"pairs": [["a", "b"], ["b", "c"]], "epochs": [1, 9], "groups": {"first": ["a"]}}
    summary = summary_of(arm("max", 30, 10), arm("up", 10, 10), **report)
    assert summary["pairs"][0]["confusions"]["max"]["mean"] == [30, 10]
    confusing, easy = classes.pair_table(summary["pairs"]).rows
    assert confusing[3:5] == ["better", "10.0 and 20.0"] and confusing[5].startswith("-10.0 (-14.")
    assert easy[3:5] == ["unclear", "0.0 and 0.0"]

    kept, early, last = summary["snapshots"]
    assert (kept["epoch"], early["epoch"], last["epoch"]) == (None, 1, 2)
    assert early["confusions"]["max"] == [[30, 90, 0], [0, 120, 0], [0, 0, 120]]
    assert [(gain["class"], gain["mean"]) for gain in early["changes"][0]["gains"]] == [("a", 0.5)]
    assert [snapshot["groups"][0]["verdict"] for snapshot in (early, last)] == ["better", "unclear"]
