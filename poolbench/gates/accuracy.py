"""`compare --baseline`: each pool's accuracy against its own in a stored summary."""

import math
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path
from typing import Literal, Self

import numpy as np

from ..errors import InputError
from ..measures import BALANCED_ACCURACY
from ..measures.base import weighted
from ..results.gate import AccuracyGate, GatedMeasure, GatedPool, GateSide, GateSides
from ..results.score import chance_limit
from ..results.spec import Differences, differences
from ..results.study import PoolResult, Study
from ..statistics import MIN_IMAGES, MIN_SEEDS, Estimate, holm, verdict
from ..storage import digest
from ..study.comparison import Comparison
from ..study.judging import interval
from ..version import our_code

COLLAPSE_SIGMAS = 4

Paired = dict[int, np.ndarray]  # by seed, (2, images): which are right now, and which were


@dataclass(frozen=True)
class AccuracyBaseline:
    study: Study
    margin: float  # from 0 to 1, like an accuracy
    fail_on: str

    @classmethod
    def read(cls, path: Path, margin: float, fail_on: str | None) -> Self:
        if fail_on not in (None, "worse", "unclear"):
            raise InputError(f"--fail-on: {fail_on!r} is neither worse, the default, nor unclear.")
        return cls(Study.read(path), margin, fail_on or "worse")

    def check(self, comparison: Comparison) -> None:
        """Refuse, before any training, a comparison that could never fail against this."""
        old, path, seeds = self.study, self.study.path, comparison.seeds_by_pool
        if old.data.test_hash != comparison.test_hash:
            raise InputError(
                f"--baseline: {path} was scored on other test images. Use the data and the split "
                f"that made it: {old.command}"
            )
        if (comparison.test_groups or old.data.test) < MIN_IMAGES:
            raise InputError(
                f"--baseline: with under {MIN_IMAGES} test "
                f"{'groups' if comparison.test_groups else 'images'} the gate could never fail. "
                "Use more."
            )
        stored = {pool.name: _correctness(pool, old.data.test) for pool in old.pools}
        if not stored.keys() & seeds.keys():
            raise InputError(
                f"--baseline: no pool is in common. {path} has {'; '.join(stored)}. Name one of "
                "them."
            )
        for name in sorted(stored.keys() & seeds.keys()):
            if (shared := len(stored[name].keys() & seeds[name])) < MIN_SEEDS:
                raise InputError(
                    f"--baseline: {name} shares {shared} seed(s) with {path}, so the gate could "
                    f"never fail. Give both at least {MIN_SEEDS} of the same seeds, as with "
                    "--seeds 5."
                )

    def judge(
        self, study: Study, labels: np.ndarray, groups: np.ndarray | None = None
    ) -> AccuracyGate:
        """`labels` and `groups` are those of the test images. If no run finished there are none."""
        old = {pool.name: pool for pool in self.study.pools}
        new = {pool.name: pool for pool in study.pools}
        paired = {n: _pair(new[n], old[n], study.data.test) for n in new if n in old}
        balancing = BALANCED_ACCURACY.weights(labels) if len(labels) else None
        weightings = [np.ones(study.data.test), *([] if balancing is None else [balancing])]
        # One correction covers both measures, since either can fail the gate.
        estimates = [
            _difference(own, weights, study.data.folds, groups)
            for own in paired.values()
            for weights in weightings
        ]
        corrected = holm([estimate.p_value() if estimate else 1.0 for estimate in estimates])
        tested, pools = iter(zip(estimates, corrected, strict=True)), []
        for name, own in paired.items():
            measures = [self._measure(own, weights, *next(tested)) for weights in weightings]
            broken: dict[Literal["failed", "diverged", "collapsed"], set[int]] = {
                "failed": _seeds(new[name], "failed"),
                "diverged": _seeds(new[name], "diverged") - _seeds(old[name], "diverged"),
                "collapsed": {s for s, both in own.items() if _collapsed(both, study.chance or 0)},
            }
            is_worse = any(measure.verdict in ("worse", self.fail_on) for measure in measures)
            means = {"baseline": old[name].accuracy.mean, "accuracy": new[name].accuracy.mean}
            pools.append(
                GatedPool(
                    **dict(measures[0].model_copy(update=means)),
                    name=name,
                    fails=is_worse or any(broken.values()),
                    newly={how: sorted(seeds) for how, seeds in broken.items() if seeds},
                    other_differences=_changed_settings(old[name], new[name]),
                    balanced=measures[1] if balancing is not None else None,
                )
            )
        sides = (GateSide(**dict(side.environments[0])) for side in (self.study, study))
        return AccuracyGate(
            passed=not any(pool.fails for pool in pools),
            margin=self.margin,
            pools=pools,
            new=[name for name in new if name not in old],
            vanished=[name for name in old if name not in new],
            sides=GateSides(old=next(sides), new=next(sides)),
        )

    def _measure(
        self, paired: Paired, weights: np.ndarray, estimate: Estimate | None, p: float
    ) -> GatedMeasure:
        difference = interval(estimate, bound=1.0)
        # A gate lets a change within the margin pass, however certain it is.
        found = verdict(
            difference, p if abs(difference.mean or 0) > self.margin else 1, self.margin
        )
        if paired and all(np.array_equal(*both) for both in paired.values()):
            found = "same"
        means = [weighted(both, weights).mean(axis=1) for both in paired.values()]
        now, before = np.mean(means, axis=0) if means else (None, None)
        return GatedMeasure(
            verdict=found, difference=difference, p_holm=p, baseline=before, accuracy=now
        )


def installed_software() -> str:
    """Part of the key of a gate's runs, which must be trained again when any package changes."""
    return digest([our_code(), sorted(f"{d.name} {d.version}" for d in distributions())])


def _collapsed(both: np.ndarray, chance: float) -> bool:
    """It fell to chance, or lost half of its lead. Such seeds only widen the verdict's interval."""
    new, old = both
    if new.mean() <= chance_limit(chance) < old.mean():
        return True
    lost, gained = (old > new).sum(), (new > old).sum()
    is_significant = lost - gained > COLLAPSE_SIGMAS * math.sqrt(lost + gained)
    return bool(is_significant and new.mean() < (old.mean() + chance) / 2)


def _changed_settings(old: PoolResult, new: PoolResult) -> Differences:
    # A key that the baseline's poolbench did not have is no change of the user's.
    keys = sorted(old.settings.keys() - {"poolbench", "software", "code", "pool.code"})
    return differences(*({key: pool.settings.get(key) for key in keys} for pool in (old, new)))


def _correctness(pool: PoolResult, images: int) -> dict[int, np.ndarray]:
    return {seed.seed: seed.correctness(images) for seed in pool.seeds if seed.correct is not None}


def _pair(new: PoolResult, old: PoolResult, images: int) -> Paired:
    now, before = _correctness(new, images), _correctness(old, images)
    return {seed: np.array([now[seed], before[seed]], float) for seed in now if seed in before}


def _difference(
    paired: Paired, weights: np.ndarray, folds: int | None, groups: np.ndarray | None
) -> Estimate | None:
    table = np.array([weights * (new - old) for new, old in paired.values()])
    return Estimate.of(table, weights.max(), folds, groups) if paired else None


def _seeds(pool: PoolResult, status: str) -> set[int]:
    return {seed.seed for seed in pool.seeds if seed.status == status}
