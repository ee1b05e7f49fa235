"""The first line of a comparison, and its advice."""

import numpy as np
import pytest
from samples import made_up_run, study_of

from poolbench.report import formats
from poolbench.report import recommendation as module
from poolbench.report.caveats import qualifications
from poolbench.report.recommendation import recommendation
from poolbench.results.base import Interval
from poolbench.study.variants import Variant


def study(images=3000, margin=0.005, **accuracies):
    """Each pool has a run for each of its accuracies."""
    labels, variants = np.arange(images) % 3, []
    for name, shares in accuracies.items():
        answers = [
            np.where(np.arange(images) < x * images, labels, (labels + 1) % 3) for x in shares
        ]
        runs = [made_up_run(name, seed, labels, row) for seed, row in enumerate(answers)]
        variants.append(Variant(name, runs))
    return study_of(*variants, margin=margin)


def test_the_best_of_the_better_pools_is_recommended():
    found = study(max=[0.7] * 3, avg=[0.75] * 3, blur=[0.8] * 3, lucky=[0.7, 0.8, 1])
    assert found.recommended == "blur"
    assert recommendation(found) == "Use blur: +10.0 points (+8.9 to +11.1)."


def test_the_baseline_stays_unless_it_is_beaten():
    found = study(max=[0.7] * 3, seam=[0.5] * 3, avg=[0.7] * 3)
    assert found.recommended == "max"
    assert recommendation(found) == "Keep max: no pool is shown to beat it. avg is the same."


def test_nothing_is_recommended_at_chance():
    found = study(max=[0.33] * 3, avg=[0.33] * 3)
    assert recommendation(found) == "No recommendation: max is no better than chance."


@pytest.mark.parametrize(
    ("ratio", "ending"),
    [
        (Interval(mean=1.2, low=1.15, high=1.25), ", at 1.20x the network's time (1.15 to 1.25)."),
        (Interval(mean=0.7, low=0.4, high=1.2), "; the timing was too noisy to give its cost."),
        (Interval(mean=0.7), "; the timing was too noisy to give its cost."),
    ],
)
def test_a_time_has_its_interval_or_is_called_noisy(monkeypatch, ratio, ending):
    monkeypatch.setattr(module, "time_ratio", lambda *_: ratio)
    assert recommendation(study(max=[0.7] * 3, blur=[0.8] * 3)).endswith(ending)


def test_unstable_training_is_named_before_more_seeds():
    *_, unstable, advice = qualifications(study(max=[0.7] * 3, avg=[0.6, 0.72, 0.9]))
    assert unstable.startswith("Training is unstable with avg")
    assert advice == "To settle avg, use --seeds auto."


def test_folds_are_offered_where_the_test_set_is_the_limit():
    assert "data.folds=5" in qualifications(study(30, max=[0.7] * 3, avg=[0.73] * 3))[-1]


def test_names_with_commas_stay_apart_in_a_list():
    assert formats.names(["max", "regularized,window=5"]) == 'max, "regularized,window=5"'


@pytest.mark.parametrize(
    ("first", "expected"),
    [
        (0.9, "Keep max: no pool is shown to beat it."),
        (0.6, "Use avg: +10.0 points (+8.9 to +11.1) against blur."),
    ],
)
def test_a_win_over_another_baseline_is_not_a_win_over_the_first_pool(first, expected):
    found = study(blur=[0.6] * 3, avg=[0.7] * 3)
    apart = study(max=[first] * 3).pools[0].model_copy(update={"verdict": None})
    assert recommendation(found.model_copy(update={"pools": [apart, *found.pools]})) == expected
