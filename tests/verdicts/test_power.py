"""The seeds that an unclear verdict would need, against studies that are then simulated."""

import numpy as np
import pytest

from poolbench.results.study import Needs
from poolbench.statistics import ALPHA, Estimate
from poolbench.verdicts.power import needs


class World:
    """Differences of -1, 0 or 1. A test set is its images' luck, which fresh seeds share."""

    def __init__(self, effect, by_seed, by_image):
        self.effect, self.by_seed, self.by_image = effect, by_seed, by_image
        self.rng = np.random.default_rng(0)

    def test_set(self, images):
        return self.rng.normal(0, self.by_image, images)

    def study(self, seeds, test_set):
        lead = self.effect + self.rng.normal(0, self.by_seed, (seeds, 1)) + test_set
        draws = self.rng.random(lead.shape)
        return Estimate.of((draws < 0.2 + lead / 2) * 1.0 - (draws > 0.8 + lead / 2))

    def pilot(self, seeds, test_set):
        """One that saw the true effect, as the advice assumes, and typical variances."""
        pilots = [self.study(seeds, test_set) for _ in range(100)]
        keys = ("seed_variance", "image_variance", "residual_variance")
        variances = (np.mean([getattr(pilot, key) for pilot in pilots]) for key in keys)
        return Estimate(self.effect, seeds, len(test_set), *variances)


def found(studies, contrasts):
    return np.mean([study.mean > study.half_width(ALPHA / contrasts) for study in studies])


@pytest.mark.parametrize(
    ("effect", "by_seed", "by_image", "contrasts"),
    [(0.03, 0.03, 0, 1), (0.03, 0.03, 0.05, 5), (0.03, 0, 0.1, 1), (0.09, 0.06, 0.05, 1)],
)
def test_the_seeds_named_give_the_power_stated(effect, by_seed, by_image, contrasts):
    world = World(effect, by_seed, by_image)
    test_set = world.test_set(400)
    test_set -= test_set.mean()
    pilot = world.pilot(3, test_set)
    advice = needs(pilot, contrasts)
    assert advice.limit == "seeds"
    enough, half = (
        found([world.study(seeds, test_set) for _ in range(300)], contrasts)
        for seeds in (advice.seeds, advice.seeds // 2)
    )
    assert 0.72 < enough < 0.95 and half < 0.6  # among few seeds, one more is a big step


def test_for_a_small_difference_the_seeds_named_show_that_it_is_the_same():
    world = World(0.002, 0.02, 0)
    test_set = world.test_set(1000)
    pilot = world.pilot(3, test_set)
    advice = needs(pilot, 5, margin=0.025)
    assert advice.limit == "seeds" and not needs(pilot, 5).seeds

    def same(seeds):
        studies = [world.study(seeds, test_set) for _ in range(200)]
        return np.mean([abs(study.mean) + study.half_width() <= 0.025 for study in studies])

    assert 0.72 < same(advice.seeds) < 0.95 and same(advice.seeds // 2) < 0.55


def test_the_noise_of_few_seeds_is_not_taken_for_the_test_set():
    world = World(0.03, 0, 0)
    pilot = world.pilot(3, world.test_set(400))
    assert 1.96 * (pilot.residual_variance / 3 / 400) ** 0.5 > pilot.mean  # at 3 seeds, no verdict
    assert needs(pilot, 1).limit == "seeds"


def test_where_the_test_set_is_the_limit_seeds_do_not_help_and_images_do():
    world = World(0.025, 0.01, 0.17)
    test_set = world.test_set(100)
    test_set -= test_set.mean()
    advice = needs(world.pilot(10, test_set), 1)
    assert advice.limit == "test set"
    assert found([world.study(1000, test_set) for _ in range(30)], 1) == 0
    fresh = [world.study(advice.seeds, world.test_set(advice.images)) for _ in range(200)]
    assert 0.72 < found(fresh, 1) < 0.9


def test_no_difference_and_too_little_evidence_promise_nothing():
    nothing = Needs(limit="test set")
    assert needs(Estimate.of(np.zeros((5, 100))), 1) == nothing
    assert needs(Estimate.of(np.ones((1, 100))), 1) is None
    wild = Estimate(0.01, 5, 10_000, 0.05, 1e-8)
    assert needs(wild, 1) == Needs(limit="seeds")
