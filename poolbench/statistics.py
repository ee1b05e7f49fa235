"""Intervals, p values and their correction. docs/method.md gives the reasoning."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special

from .results.base import ALPHA, MIN_IMAGES, MIN_SEEDS, Interval

SMALLEST_P = 1e-12


def t_quantile(alpha: float, samples: float) -> float:
    """Of a two-sided interval for the mean of `samples` values."""
    return float(-special.stdtrit(samples - 1, alpha / 2))


@dataclass(frozen=True)
class Estimate:
    """The mean of a (seeds, images) table, uncertain because both are samples."""

    mean: float
    seeds: int
    images: int
    seed_variance: float
    image_variance: float
    residual_variance: float = 0.0  # of one cell, beyond its seed's mean and its image's
    largest_weight: float = 1.0  # of one image, where the images count unequally
    folds: int | None = None  # of cross-validation
    group_size: float = 1.0  # the mean, where `images` counts groups of related images

    @classmethod
    def of(
        cls,
        table: np.ndarray,
        largest_weight: float = 1.0,
        folds: int | None = None,
        groups: np.ndarray | None = None,
    ) -> "Estimate":
        """`groups` has a number for each image. A group then counts as one sample."""
        table = np.asarray(table, np.float64)
        if groups is not None:
            by_group, sizes = _by_group(table, groups)
            largest_weight *= sizes.max() / sizes.mean()
            return replace(cls.of(by_group, largest_weight, folds), group_size=sizes.mean())
        seeds, images = table.shape
        if seeds < MIN_SEEDS or images < MIN_IMAGES:
            return cls(float(table.mean()), seeds, images, math.inf, math.inf)
        over_seeds = table.mean(axis=1).var(ddof=1) / seeds
        # The added term keeps a test set on which two pools happen to agree from proving it.
        over_images = table.mean(axis=0).var(ddof=1) / images + (largest_weight / images) ** 2
        residuals = table - table.mean(axis=1, keepdims=True) - table.mean(axis=0) + table.mean()
        residual = np.square(residuals).sum() / ((seeds - 1) * (images - 1))
        variances = float(over_seeds), float(over_images), float(residual)
        return cls(float(table.mean()), seeds, images, *variances, largest_weight, folds)

    @property
    def can_judge(self) -> bool:
        return math.isfinite(self.seed_variance)

    @property
    def overlap(self) -> float:
        """What multiplies the images' variance where folds share their training images.

        For k folds, Nadeau and Bengio (2003) put 1/k + 1/(k - 1) in the place of 1/k.
        """
        return 1 + self.folds / (self.folds - 1) if self.folds else 1.0

    def floor(self, images: int) -> float:
        """The term that `of` adds to the images' variance, for a test set of this size."""
        return (self.largest_weight / images) ** 2

    def half_width(self, alpha: float = ALPHA) -> float:
        return math.hypot(
            t_quantile(alpha, self.seeds) * math.sqrt(self.seed_variance),
            t_quantile(alpha, self.images) * math.sqrt(self.image_variance * self.overlap),
        )

    def interval(self, lowest: float = -1.0, highest: float = 1.0) -> Interval:
        if not self.can_judge:
            return Interval(mean=self.mean)
        half = self.half_width()
        low, high = max(self.mean - half, lowest), min(self.mean + half, highest)
        return Interval(mean=self.mean, low=low, high=high)

    def p_value(self) -> float:
        """The alpha at which the interval just reaches zero."""
        if not self.can_judge or self.half_width(1.0) >= abs(self.mean):
            return 1.0
        if self.half_width(SMALLEST_P) <= abs(self.mean):
            return SMALLEST_P

        def excess(log_alpha: float) -> float:
            return self.half_width(math.exp(log_alpha)) - abs(self.mean)

        return math.exp(optimize.brentq(excess, math.log(SMALLEST_P), 0.0))


def _by_group(table: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A (seeds, groups) table with the same mean for each seed, and the groups' sizes.

    Its variance over the groups is the cluster-robust variance of that mean.
    """
    _, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    means = table.mean(axis=1, keepdims=True)
    sums = np.array([np.bincount(group_of, deviations) for deviations in table - means])
    return means + sums / sizes.mean(), sizes


def holm(p_values: Sequence[float]) -> list[float]:
    adjusted, floor = [1.0] * len(p_values), 0.0
    for rank, place in enumerate(np.argsort(p_values, kind="stable")):
        floor = adjusted[place] = min(1.0, max(floor, (len(p_values) - rank) * p_values[place]))
    return adjusted


def wilson_interval(share: float, images: int) -> Interval:
    """For a share of right answers. A fractional count is rounded outwards at each end."""
    from scipy.stats import binomtest  # slow to import, and a comparison's summary seldom needs it

    right = round(share * images, 6)
    below, above = (
        binomtest(count, images).proportion_ci(1 - ALPHA, "wilson")
        for count in (max(math.floor(right), 0), math.ceil(right))
    )
    return Interval(mean=share, low=below.low, high=above.high)


def mean_interval(values: Sequence[float] | np.ndarray) -> tuple[float, float | None, float | None]:
    """The mean and its t interval, which one value does not have."""
    mean = float(np.mean(values))
    if len(values) < 2:
        return mean, None, None
    half = t_quantile(ALPHA, len(values)) * float(np.std(values, ddof=1)) / math.sqrt(len(values))
    return mean, mean - half, mean + half
