import numpy as np
import pytest
from scipy import special, stats

from poolbench.statistics import Estimate, holm, mean_interval, wilson_interval
from poolbench.verdicts.rule import verdict


def simulated_differences(rng, seeds, images, by_seed, by_image, lead=0.0):
    """Two pools that are equal but for `lead`, each with its own luck with seeds and images."""
    ease = rng.normal(1.5, 1.5, images)
    right = []
    for shift in lead, 0.0:
        luck = rng.normal(0, by_seed, (seeds, 1)) + rng.normal(0, by_image, images)
        right.append(rng.random((seeds, images)) < special.expit(ease + luck + shift))
    return right[0].astype(float) - right[1]


def is_decided(table):
    estimate = Estimate.of(table)
    return abs(estimate.mean) > estimate.half_width()


@pytest.mark.parametrize(
    "world", [(2, 100, 0.5, 0), (5, 10, 0, 2), (5, 500, 0.5, 0.2), (20, 100, 0, 3), (3, 500, 0, 0)]
)
def test_equal_pools_are_rarely_told_apart(world):
    rng = np.random.default_rng(0)
    assert np.mean([is_decided(simulated_differences(rng, *world)) for _ in range(1000)]) < 0.065


def test_a_whole_table_of_equal_pools_rarely_has_a_false_verdict():
    """Six pools against one baseline in each of three tasks, so that the contrasts are related."""
    rng, false_tables, false_uncorrected = np.random.default_rng(0), [], []
    for _ in range(300):
        estimates = []
        for seeds, images, by_seed, by_image in (5, 200, 0.3, 0), (10, 100, 0, 2), (3, 300, 0.1, 1):
            luck = rng.normal(0, by_seed, (7, seeds, 1)) + rng.normal(0, by_image, (7, 1, images))
            chance = special.expit(rng.normal(1.5, 1.5, images) + luck)
            baseline, *pools = (rng.random(chance.shape) < chance) * 1.0
            estimates += [Estimate.of(pool - baseline) for pool in pools]
        p_values = [estimate.p_value() for estimate in estimates]
        verdicts = {
            verdict(e.interval(), p, 0.005) for e, p in zip(estimates, holm(p_values), strict=True)
        }
        false_tables.append(bool(verdicts & {"better", "worse"}))
        false_uncorrected.append(min(p_values) < 0.05)
    assert np.mean(false_tables) <= 0.05 and np.mean(false_uncorrected) > 0.2


@pytest.mark.parametrize(("seeds", "by_seed", "by_image"), [(3, 0.002, 0), (10, 0.004, 0.02)])
def test_same_is_rare_at_the_margin_and_usual_for_equal_pools(seeds, by_seed, by_image):
    rng, images, margin = np.random.default_rng(0), 4000, 0.02

    def is_same(lead):
        lead = lead + rng.normal(0, by_seed, (seeds, 1)) + rng.normal(0, by_image, images)
        draws = rng.random(lead.shape)
        # Both chances stay above 0, or else the true lead would be less than the margin.
        estimate = Estimate.of((draws < 0.04 + lead / 2) * 1.0 - (draws > 0.96 + lead / 2))
        return verdict(estimate.interval(), 1.0, margin) == "same"  # as in the largest table

    assert np.mean([is_same(margin * (-1) ** n) for n in range(500)]) <= 0.05
    assert np.mean([is_same(0) for _ in range(100)]) > 0.7


def cross_validated(rng, images, folds, features, seeds=5):
    """Two nearest-centroid classifiers, which are equal since each sees features like the other's.

    As in a study, the folds are fixed, and each seed holds out its own validation images.
    """
    labels, fold = np.arange(images) % 2, np.arange(images) // 2 % folds
    x = rng.normal((labels[:, None] - 0.5) * 1.2 / features**0.5, 1, (2, images, features))
    right = np.empty((2, seeds, images))
    for seed, held in np.ndindex(seeds, folds):
        train = (fold != held) & (rng.random(images) > 0.1)
        one, zero = (x[:, train & (labels == label)].mean(1, keepdims=True) for label in (1, 0))
        scores = ((x[:, fold == held] - (one + zero) / 2) * (one - zero)).sum(2)
        right[:, seed, fold == held] = (scores > 0) == labels[fold == held]
    return right[0] - right[1]


@pytest.mark.parametrize(
    ("images", "folds", "features"), [(120, 5, 50), (100, 10, 20), (200, 2, 50)]
)
def test_cross_validation_needs_its_correction_and_then_rarely_errs(images, folds, features):
    rng = np.random.default_rng(0)
    tables = [cross_validated(rng, images, folds, features) for _ in range(400)]
    plain, corrected = (
        np.mean([Estimate.of(table, folds=k).p_value() < 0.05 for table in tables])
        for k in (None, folds)
    )
    assert corrected <= 0.05 < plain


def test_a_t_test_over_seeds_alone_would_be_fooled():
    rng = np.random.default_rng(0)
    means = np.array([simulated_differences(rng, 20, 100, 0, 3).mean(1) for _ in range(300)])
    assert (stats.ttest_1samp(means, 0, axis=1).pvalue < 0.05).mean() > 0.5


def test_a_real_lead_is_found():
    rng = np.random.default_rng(0)
    tables = [simulated_differences(rng, 5, 1000, 0.05, 0.3, lead=0.5) for _ in range(100)]
    assert np.mean([is_decided(table) for table in tables]) > 0.9


def test_the_interval_and_p_follow_the_rule():
    table = simulated_differences(np.random.default_rng(1), 4, 30, 0.3, 0.3, lead=1)

    def half_width(alpha):
        residuals = table - table.mean(1, keepdims=True) - table.mean(0) + table.mean()
        a, residual = table.mean(1).var(ddof=1) / 4, (residuals**2).sum() / (3 * 29)
        b = max(0, table.mean(0).var(ddof=1) - residual / 4) / 30 + 1 / 30**2
        t_seeds, t_images = stats.t.ppf(1 - alpha / 2, [3, 29])
        return np.sqrt(t_seeds**2 * a + t_images**2 * b)

    estimate = Estimate.of(table)
    assert estimate.interval().high == pytest.approx(table.mean() + half_width(0.05))
    assert half_width(estimate.p_value()) == pytest.approx(abs(table.mean()))


@pytest.mark.parametrize("shape", [(1, 1000), (50, 9)])
def test_too_little_evidence_is_always_unclear(shape):
    estimate = Estimate.of(np.ones(shape))
    assert verdict(estimate.interval(), estimate.p_value(), margin=1) == "unclear"
    assert dict(estimate.interval()) == {"mean": 1, "low": None, "high": None}


def test_full_agreement_does_not_prove_equality():
    assert Estimate.of(np.zeros((5, 10))).interval().high == pytest.approx(0.2262, abs=1e-4)


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


@pytest.mark.parametrize(("right", "total"), [(0, 10), (8, 10), (950, 1000), (1, 1)])
def test_wilson(right, total):
    found = wilson_interval(right / total, total)
    expected = stats.binomtest(right, total).proportion_ci(0.95, "wilson")
    assert (found.low, found.high) == pytest.approx(tuple(expected), abs=1e-12)


def test_mean_interval():
    values = [1.0, 2.0, 4.0]
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert mean_interval(values)[1:] == pytest.approx(tuple(expected))


@pytest.mark.parametrize("sizes", [[12] * 10, [2, 3, 5, 8, 30] * 4], ids=["equal", "unequal"])
def test_related_images_give_few_false_verdicts_over_their_groups(sizes):
    """Two equal pools, of which each suits some patients better."""
    random, groups = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    over_images = over_groups = 0
    for _ in range(400):
        chances = random.beta(0.5, 0.5, (2, 1, len(sizes)))[:, :, groups]
        ours, theirs = random.random((2, 5, len(groups))) < chances
        over_images += Estimate.of(ours * 1.0 - theirs).p_value() < 0.05
        over_groups += Estimate.of(ours * 1.0 - theirs, groups=groups).p_value() < 0.05
    assert over_groups <= 0.05 * 400 and over_images > 0.2 * 400


def test_repeating_each_image_within_its_group_changes_no_interval():
    table = np.random.default_rng(0).random((4, 20))
    repeated = Estimate.of(table.repeat(7, axis=1), groups=np.arange(20).repeat(7))
    assert dict(repeated.interval()) == pytest.approx(dict(Estimate.of(table).interval()))
