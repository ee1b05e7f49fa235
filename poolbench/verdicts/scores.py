"""One measure's scores on one test set, with each pool's level and the differences of pools."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..results.base import Interval
from ..results.score import Level
from ..results.study import BrokenRuns, Judged, MeasureResult
from ..statistics import Estimate, wilson_interval
from .rounds import alpha_share
from .rule import Difference

Contrasts = Sequence[tuple[str, str]]  # each a candidate and its baseline


@dataclass(frozen=True)
class Sampling:
    """How the test items and the seeds were drawn, which an interval has to allow for."""

    folds: int | None = None
    groups: np.ndarray | None = None  # (items,), where related items share a number
    max_seeds: int | None = None  # where seeds are added in rounds, until there is a verdict

    def of_items(self, chosen: np.ndarray | slice) -> "Sampling":
        return replace(self, groups=None if self.groups is None else self.groups[chosen])


@dataclass(frozen=True)
class Scores:
    """By pool and seed, (items,) or (strengths, items) floats. Higher is better."""

    by_pool: Mapping[str, Mapping[int, np.ndarray]]  # a pool without a finished run has no seeds
    sampling: Sampling = Sampling()
    broken_runs: Mapping[str, BrokenRuns] = field(default_factory=dict)  # by pool
    weights: np.ndarray | None = None  # (items,) with a mean of 1
    strengths: Sequence[float] = ()
    highest: float = 1.0  # that a score can be; the lowest is 0
    are_shares: bool = True  # of right answers, and not the pseudo-values of a ratio

    def level(self, pool: str) -> Level:
        if not self.by_pool.get(pool):
            return Level()
        table = np.array([*self.by_pool[pool].values()], float)
        by_strength = [self._level(table[:, row]) for row in range(len(self.strengths))]
        overall = self._level(self._table(pool, [*self.by_pool[pool]]))
        return Level(**dict(overall), strengths=[*self.strengths], by_strength=by_strength)

    def difference(self, candidate: str, baseline: str) -> Difference:
        """Over the seeds that both pools finished. In rounds each pool has all of its own."""
        pair, max_seeds = (candidate, baseline), self.sampling.max_seeds
        shared = self.by_pool[candidate].keys() & self.by_pool[baseline].keys()
        broken = Counter(self.broken_runs.get(candidate)) + Counter(self.broken_runs.get(baseline))
        ours, theirs = (
            self._weighted(self._table(pool, sorted(self.by_pool[pool] if max_seeds else shared)))
            for pool in pair
        )
        with np.errstate(invalid="ignore"):  # two infinite losses
            estimate = self._estimate(ours, theirs) if max_seeds else self._estimate(ours - theirs)
        if not estimate:
            return Difference(*pair, None, broken_runs=dict(broken))
        if max_seeds:
            estimate = replace(estimate, alpha_share=alpha_share(estimate.seeds, max_seeds))
        interval, score = estimate.interval(-self.highest, self.highest), float(theirs.mean())
        return Difference(
            *pair, score, interval, estimate.p_value(), estimate, dict(broken), max_seeds
        )

    def differences(self, contrasts: Contrasts) -> list[Difference]:
        """Of those contrasts whose pools both have this measure."""
        return [self.difference(*pair) for pair in contrasts if self.by_pool.keys() >= {*pair}]

    def result(self, contrasts: list[Judged]) -> MeasureResult:
        levels = {pool: self.level(pool) for pool, seeds in self.by_pool.items() if seeds}
        return MeasureResult(pools=levels, contrasts=contrasts)

    def _table(self, pool: str, seeds: list[int]) -> np.ndarray:
        """(seeds, items), as the mean over any strengths."""
        table = np.array([self.by_pool[pool][seed] for seed in seeds], float)
        return table.mean(axis=1) if self.strengths and seeds else table

    def _weighted(self, table: np.ndarray) -> np.ndarray:
        """Values whose plain mean is the weighted mean. Only the errors add to their variance."""
        return table if self.weights is None or not table.size else 1 - self.weights * (1 - table)

    def _estimate(self, table: np.ndarray, baseline: np.ndarray | None = None) -> Estimate | None:
        given = [one for one in (table, baseline) if one is not None]
        if not all(one.size and np.isfinite(one).all() for one in given):
            return None
        largest_weight = 1.0 if self.weights is None else self.weights.max()
        folds, groups = self.sampling.folds, self.sampling.groups
        return Estimate.of(table, largest_weight, folds, groups, baseline)

    def _level(self, table: np.ndarray) -> Interval:
        if not (estimate := self._estimate(self._weighted(table))):
            return Interval()
        if estimate.can_judge or math.isinf(self.highest):
            return estimate.interval(0.0, self.highest)
        if not self.are_shares and len(table) == 1:  # twice the one seed has no spread over seeds
            return self._level(table.repeat(2, axis=0))
        # With too few seeds or items, the interval covers the test set alone, by Kish's count.
        sizes = np.ones(table.shape[1]) if self.weights is None else self.weights
        if self.sampling.groups is not None:
            sizes = np.bincount(self.sampling.groups, sizes)
        samples = max(1, round(sizes.sum() ** 2 / np.square(sizes).sum()))
        return wilson_interval(estimate.mean, samples)
