"""What a new study would need to settle an unclear verdict. docs/method.md has the reasoning."""

import math
from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
from scipy import special

from ..config.schema import MAX_SEEDS
from ..results.base import ALPHA, MIN_SEEDS
from ..results.study import Needs
from ..statistics import Estimate, t_quantile

POWER = 0.8
MOST_IMAGES = 10**7
_QUANTILES = (np.arange(40) + 0.5) / 40


@dataclass(frozen=True)
class Goal:
    """A verdict that a new study may reach: its interval has to fit between two ends."""

    alpha: float
    lowest: float
    highest: float = math.inf


def needs(estimate: Estimate, contrasts: int, margin: float = 0.0) -> Needs | None:
    """The seeds, and the images if the test set is the limit, for the nearest verdict.

    `seeds` is None beyond MAX_SEEDS, and both are None where no study within reach would do.
    """
    if not estimate.can_judge:
        return None
    goals = [Goal(ALPHA / contrasts, 0.0)]  # better or worse, at Holm's strictest step
    goals += [Goal(ALPHA, -margin, margin)] if abs(estimate.mean) < margin else []
    return min(
        (_needs(estimate, goal) for goal in goals),
        key=lambda found: (found.limit != "seeds", found.images or found.seeds or math.inf),
    )


def _needs(estimate: Estimate, goal: Goal) -> Needs:
    def fewest_seeds(images: int) -> int | None:
        options = range(MIN_SEEDS, MAX_SEEDS + 1)
        place = bisect_left(options, POWER, key=lambda seeds: power(estimate, goal, seeds, images))
        return options[place] if place < len(options) else None

    if seeds := fewest_seeds(estimate.images):
        return Needs(limit="seeds", seeds=seeds)
    # The images may use up half of the variance that the gap allows, and the seeds the rest.
    gap = min(abs(estimate.mean) - goal.lowest, goal.highest - abs(estimate.mean))
    sizes = range(estimate.images, MOST_IMAGES)
    images = estimate.images + bisect_left(
        sizes, True, key=lambda n: _least_gap(estimate, n, goal.alpha) <= gap / math.sqrt(2)
    )
    if images == estimate.images:
        return Needs(limit="seeds")
    if images >= MOST_IMAGES:
        return Needs(limit="test set")
    return Needs(
        limit="test set", seeds=fewest_seeds(images), images=round(images * estimate.group_size)
    )


def power(estimate: Estimate, goal: Goal, seeds: int, images: int) -> float:
    """The chance of reaching the goal: on the same test set, or on a new one of another size."""
    by_seed, by_image, noise = _components(estimate)
    over_seeds = (by_seed + noise / images) / seeds
    over_images = by_image / images + estimate.floor(images)
    # The new study estimates the seeds' variance from its own few seeds.
    sampled = special.chdtri(seeds - 1, _QUANTILES) / (seeds - 1)
    half_widths = np.sqrt(
        t_quantile(goal.alpha, seeds) ** 2 * over_seeds * sampled
        + t_quantile(goal.alpha, images) ** 2 * over_images * estimate.overlap
    )
    spread = math.sqrt(over_seeds + (by_image / images if images != estimate.images else 0))
    below, above = (
        special.ndtr((end - abs(estimate.mean)) / max(spread, 1e-12))
        for end in (goal.lowest + half_widths, goal.highest - half_widths)
    )
    return float((above - below).clip(0).mean())


def _least_gap(estimate: Estimate, images: int, alpha: float) -> float:
    """That a new test set of this size shows with POWER, given any number of seeds."""
    variance = _components(estimate)[1] / images
    allowed = (variance + estimate.floor(images)) * estimate.overlap
    half_width = t_quantile(alpha, images) * math.sqrt(allowed)
    return half_width + float(special.ndtri(POWER)) * math.sqrt(variance)


def _components(estimate: Estimate) -> tuple[float, float, float]:
    """The variance components of a seed, of an image, and of the residual."""
    seeds, images, noise = estimate.seeds, estimate.images, estimate.residual_variance
    by_seed = estimate.seed_variance * seeds - noise / images
    by_image = (estimate.image_variance - estimate.floor(images)) * images
    return max(by_seed, 0.0), max(by_image, 0.0), noise
