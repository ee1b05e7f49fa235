"""Summaries of made-up runs, against figures worked out by hand."""

import base64

import numpy as np
import pytest
from samples import made_up_run, study_of
from sklearn.metrics import balanced_accuracy_score

from poolbench.report import caveats, classes, columns, headline
from poolbench.study.variants import Variant

LABELS = np.arange(120) % 3


def wrong_on(images):
    """Answers that take the first so many images of class a for b."""
    return np.where((LABELS == 0) & (np.arange(120) < 3 * images), 1, LABELS)


def variant(name, *errors_by_epoch, seeds=range(3), **options):
    predictions = [wrong_on(errors) for errors in errors_by_epoch]
    return Variant(
        name, [made_up_run(name, seed, LABELS, predictions, **options) for seed in seeds]
    )


def test_verdicts_and_the_headline():
    summary = study_of(
        variant("max", 18), variant("up", 0), variant("down", 36), variant("near", 17)
    )
    assert [pool.verdict for pool in summary.pools] == [
        "baseline",
        "better",
        "worse",
        "unclear",
    ]
    assert headline.headline(summary) == (
        "Against max (85.0% on made up), up is better, at +15.0 points (+8.3 to +21.7); down is "
        "worse, at -15.0 points (-21.7 to -8.3); near is unclear, at +0.8 points (-1.5 to +3.2)."
        " The same means within 0.5 points."
    )
    assert summary.contrasts[0].loss_difference.mean == pytest.approx(-0.15)
    stored = base64.b64decode(summary.pools[0].seeds[0].correct)
    assert np.array_equal(np.unpackbits(np.frombuffer(stored, np.uint8)), wrong_on(18) == LABELS)


def test_same_needs_the_whole_interval_within_the_margin_which_is_stated():
    variants = variant("max", 18), variant("near", 17), variant("up", 0)
    assert [c.verdict for c in study_of(*variants, margin=0.031).contrasts] == ["unclear", "better"]
    study = study_of(*variants, margin=0.2)  # which holds the lead of `up` too
    assert [(c.verdict, c.needs) for c in study.contrasts] == [("same", None), ("better", None)]
    assert "near is the same, at +0.8 points (-1.5 to +3.2)" in headline.headline(study)
    assert headline.headline(study).endswith("The same means within 20 points.")


def test_holm_can_take_a_verdict_away_and_the_report_says_so():
    base, marginal = variant("max", 6), variant("marginal", 0)
    assert study_of(base, marginal).contrasts[0].verdict == "better"
    crowded = study_of(base, marginal, variant("x", 6), variant("y", 6))
    assert crowded.contrasts[0].verdict == "unclear"
    assert "does not survive the correction" in caveats.qualifications(crowded)[0]


def test_an_early_stop_keeps_its_last_value_and_a_miss_is_counted():
    summary = study_of(
        variant("max", 24, 12, 0, 12, kept=3), variant("short", 36, 24), train={"target": 0.95}
    )
    full, short = summary.pools
    assert full.accuracy.mean == 1
    assert dict(full.to_target) == {"epochs": 3, "seconds": 6, "missed": 0}
    assert short.curves.test_accuracy.mean == pytest.approx([0.7, 0.8, 0.8, 0.8])
    assert short.area_under_curve.mean == pytest.approx(0.775)
    assert summary.contrasts[0].convergence.verdict == "worse"
    assert headline.tally(summary) == "Of 6 runs, 3 never reached 95% (short: 3)."


def test_a_diverged_run_counts_and_a_failed_one_is_shown():
    runs = (
        variant("mine", 0, seeds=[0]).runs + variant("mine", 36, seeds=[1], status="diverged").runs
    )
    summary = study_of(
        variant("max", 0),
        Variant("mine", runs + variant("mine", 0, seeds=[2], status="failed").runs),
    )
    assert summary.pools[1].accuracy.mean == pytest.approx(0.85)
    assert summary.contrasts[0].unpaired_seeds == [2]
    assert "1 failed (mine: 1); 1 diverged (mine: 1)" in headline.tally(summary)


def test_folds_are_judged_as_one_test_set():
    def folded(name, errors):
        parts = enumerate([slice(0, 50), slice(50, 120)])
        return Variant(
            name,
            [
                made_up_run(name, seed, LABELS[rows], wrong_on(errors)[rows], fold=fold)
                for fold, rows in parts
                for seed in range(3)
            ],
        )

    ours, whole = (study_of(make("max", 30), make("up", 9)) for make in (folded, variant))
    assert ours.data.test == 120
    widened, plain = (study.contrasts[0].difference for study in (ours, whole))
    assert widened.mean == plain.mean
    assert widened.high - widened.low == pytest.approx(3**0.5 * (plain.high - plain.low))
    assert ours.pools[0].curves.test_accuracy.mean == pytest.approx([0.75])


def test_pairs_groups_and_the_classes_that_move():
    report = {"pairs": [["a", "b"], ["b", "c"]], "epochs": [1, 9], "groups": {"first": ["a"]}}
    summary = study_of(variant("max", 30, 10), variant("up", 10, 10), report=report)
    assert summary.pairs[0].confusions["max"].mean == [30, 10]
    confusing, easy = classes.pair_table(summary.pairs).rows
    assert confusing[3:5] == ["better", "10.0 and 20.0"] and confusing[5].startswith("-10.0 (-14.")
    assert easy[3:5] == ["unclear", "0.0 and 0.0"]

    kept, early, last = summary.snapshots
    assert (kept.epoch, early.epoch, last.epoch) == (None, 1, 2)
    assert early.confusions["max"] == [[30, 90, 0], [0, 120, 0], [0, 0, 120]]
    assert [(gain.name, gain.mean) for gain in early.changes[0].gains] == [("a", 0.5)]
    assert [snapshot.groups[0].verdict for snapshot in (early, last)] == ["better", "unclear"]


def test_the_default_target_is_just_under_the_baselines_result():
    study = study_of(variant("max", 36, 24, 20), variant("quick", 20, 20, 20))
    assert (study.target, study.target_baseline) == (0.823, "max")  # 33.3% + 0.98 * 50 points
    assert [pool.to_target.epochs for pool in study.pools] == [3, 1]


IMBALANCED = np.repeat([0, 1], [380, 20])


def imbalanced(name, rare_right, common_wrong=0):
    answers = np.repeat(
        [1, 0, 1, 0], [common_wrong, 380 - common_wrong, rare_right, 20 - rare_right]
    )
    return Variant(name, [made_up_run(name, seed, IMBALANCED, answers) for seed in range(3)])


def test_always_answering_the_majority_is_chance_and_reaches_no_target():
    study = study_of(imbalanced("max", 0), imbalanced("zeros", 0))
    assert (study.chance, study.pools[0].accuracy.mean) == (0.95, 0.95)
    assert headline.at_chance(study).startswith("No run is better than chance: always answering")
    assert "6 never reached 95.6%" in headline.tally(study)
    mixed = study_of(imbalanced("max", 20), imbalanced("zeros", 0), train={"target": 0.95})
    assert headline.at_chance(mixed).startswith("3 of 6 runs (zeros: 3) are no better than chance")
    assert "each reached" not in headline.tally(mixed)
    assert not headline.at_chance(study_of(imbalanced("max", 10)))


def test_balanced_accuracy_is_judged_on_imbalanced_data_alone():
    study = study_of(imbalanced("max", 20, common_wrong=14), imbalanced("blind", 6))
    balanced = study.measures["balanced_accuracy"]
    for pool, runs in (("max", imbalanced("max", 20, 14)), ("blind", imbalanced("blind", 6))):
        expected = balanced_accuracy_score(IMBALANCED, runs.runs[0].predictions())
        assert balanced.pools[pool].mean == pytest.approx(expected)
    assert (study.contrasts[0].difference.mean, balanced.contrasts[0].verdict) == (0, "worse")
    assert "in balanced accuracy), blind is worse" in headline.headline(study)
    assert "Balanced accuracy" in columns.main_table(study).header
    assert "balanced_accuracy" not in study_of(variant("max", 3)).measures


def test_one_rare_image_settles_nothing():
    study = study_of(imbalanced("max", 20), imbalanced("other", 19))
    assert study.measures["balanced_accuracy"].contrasts[0].verdict == "unclear"
    assert study.measures["balanced_accuracy"].pools["max"].low < 0.96


def test_a_pretrained_study_names_the_pools_that_had_not_levelled_off():
    study = study_of(variant("max", 30, 6, 6, 6), variant("slow", 40, 30, 18, 12))
    notes = caveats.qualifications(study.model_copy(update={"pretrained": True}))
    assert "by the gain over the last 1 epoch: slow (+5.0 points)." in notes[0]
