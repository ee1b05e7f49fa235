"""Intervals, p values and their correction. docs/method.md gives the reasoning."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # which imports `optimize` only when it is used
from scipy import special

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
    seed_freedom: float | None = None  # the degrees of freedom, unless they are `seeds` - 1
    alpha_share: float = 1.0  # that this round may spend on the seeds

    @classmethod
    def of(
        cls,
        table: np.ndarray,
        largest_weight: float = 1.0,
        folds: int | None = None,
        groups: np.ndarray | None = None,
        baseline: np.ndarray | None = None,
    ) -> "Estimate":
        """`groups` has a number for each image. A group then counts as one sample.

        With `baseline`, which has seeds of its own, this is the difference of the two means.
        """
        tables = [np.asarray(one, np.float64) for one in (table, baseline) if one is not None]
        group_size = 1.0
        if groups is not None:
            _, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
            tables, group_size = [_by_group(one, group_of) for one in tables], sizes.mean()
            largest_weight *= sizes.max() / group_size
        by_image = np.subtract.reduce([one.mean(axis=0) for one in tables])
        mean, seeds, images = float(by_image.mean()), min(map(len, tables)), len(by_image)
        if seeds < MIN_SEEDS or images < MIN_IMAGES:
            return cls(mean, seeds, images, math.inf, math.inf, group_size=group_size)
        counts = np.array([*map(len, tables)])
        residuals = np.array([*map(_residual_variance, tables)]) / counts
        over_seeds = np.array([one.mean(axis=1).var(ddof=1) for one in tables]) / counts
        freedom = None
        if baseline is not None:
            # A few seeds may agree by chance, but cannot truly vary less than their residuals do.
            over_seeds = np.maximum(over_seeds, residuals / images) + np.finfo(float).eps ** 2
            welch = over_seeds.sum() ** 2 / (over_seeds**2 / (counts - 1)).sum()
            freedom = min(float(welch), 2.0 * (seeds - 1))
        # The seeds' variance already holds the residuals, so they are taken out of the images'.
        over_images = max(0.0, by_image.var(ddof=1) - residuals.sum()) / images
        # The added term keeps a test set on which two pools happen to agree from proving it.
        over_images += (largest_weight / images) ** 2
        variances = float(over_seeds.sum()), float(over_images), float(residuals.sum() * seeds)
        return cls(mean, seeds, images, *variances, largest_weight, folds, group_size, freedom)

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
        samples = self.seed_freedom + 1 if self.seed_freedom else self.seeds
        return math.hypot(
            t_quantile(alpha * self.alpha_share, samples) * math.sqrt(self.seed_variance),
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

        return math.exp(scipy.optimize.brentq(excess, math.log(SMALLEST_P), 0.0))


def _residual_variance(table: np.ndarray) -> float:
    residuals = table - table.mean(axis=1, keepdims=True) - table.mean(axis=0) + table.mean()
    return float(np.square(residuals).sum() / math.prod(side - 1 for side in table.shape))


def _by_group(table: np.ndarray, group_of: np.ndarray) -> np.ndarray:
    """A (seeds, groups) table with the same mean for each seed.

    Its variance over the groups is the cluster-robust variance of that mean.
    """
    means = table.mean(axis=1, keepdims=True)
    sums = np.array([np.bincount(group_of, deviations) for deviations in table - means])
    return np.asarray(means + sums * sums.shape[1] / table.shape[1])


def holm(p_values: Sequence[float]) -> list[float]:
    adjusted, floor = [1.0] * len(p_values), 0.0
    for rank, place in enumerate(np.argsort(p_values, kind="stable")):
        floor = adjusted[place] = min(1.0, max(floor, (len(p_values) - rank) * p_values[place]))
    return adjusted


def wilson_interval(share: float, images: int) -> Interval:
    """For a share of right answers. A fractional count is rounded outwards at each end."""
    z = float(special.ndtri(1 - ALPHA / 2))  # scipy.stats has this interval, but is slow to import

    def lower_end(count: int) -> float:
        spread = z * math.sqrt(count * (images - count) / images + z**2 / 4)
        return (count + z**2 / 2 - spread) / (images + z**2) if count > 0 else 0.0

    right = round(share * images, 6)
    low, high = (
        lower_end(max(math.floor(right), 0)),
        1 - lower_end(max(images - math.ceil(right), 0)),
    )
    return Interval(mean=share, low=low, high=high)


def mean_interval(values: Sequence[float] | np.ndarray) -> tuple[float, float | None, float | None]:
    """The mean and its t interval, which one value does not have."""
    mean = float(np.mean(values))
    if len(values) < 2:
        return mean, None, None
    half = t_quantile(ALPHA, len(values)) * float(np.std(values, ddof=1)) / math.sqrt(len(values))
    return mean, mean - half, mean + half
