"""`compare --baseline`: each pool's accuracy against its own in a stored summary."""

import math
from dataclasses import dataclass, replace
from importlib.metadata import distributions
from pathlib import Path
from typing import Literal, Self

import numpy as np

from ..errors import InputError
from ..measures import BALANCED_ACCURACY
from ..results.base import MIN_IMAGES, MIN_SEEDS, Interval
from ..results.gate import AccuracyGate, GatedMeasure, GatedPool, GateSide, GateSides
from ..results.score import chance_limit
from ..results.spec import Differences, differences
from ..results.study import Judged, PoolResult, Study
from ..storage import digest
from ..study.comparison import Comparison
from ..verdicts.rule import Difference, judge_together
from ..verdicts.scores import Sampling, Scores
from ..version import our_code

COLLAPSE_SIGMAS = 4


@dataclass(frozen=True)
class AccuracyBaseline:
    study: Study
    margin: float | None  # from 0 to 1, like an accuracy
    fail_on: str

    @classmethod
    def read(cls, path: Path, margin: float | None, fail_on: str | None) -> Self:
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

    def judge(self, study: Study, labels: np.ndarray, sampling: Sampling) -> AccuracyGate:
        """`labels` are those of the test images. If no run finished there are none."""
        old = {pool.name: pool for pool in self.study.pools}
        new = {pool.name: pool for pool in study.pools}
        paired = {n: _pair(new[n], old[n], study.data.test) for n in new if n in old}
        weightings: list[np.ndarray | None] = [None]
        if len(labels) and BALANCED_ACCURACY.applies_to(labels):
            weightings.append(BALANCED_ACCURACY.weights(labels))
        # One correction covers both measures, since either can fail the gate.
        differences = {
            name: [_difference(Scores(both, sampling, weights=weights)) for weights in weightings]
            for name, both in paired.items()
        }
        pools = []
        for name, verdicts in judge_together(differences, self.margin).items():
            plain, *balanced = map(_gated_measure, verdicts, differences[name])
            now, before = paired[name].values()
            broken: dict[Literal["failed", "diverged", "collapsed"], set[int]] = {
                "failed": _seeds(new[name], "failed"),
                "diverged": _seeds(new[name], "diverged") - _seeds(old[name], "diverged"),
                "collapsed": {s for s in now if _collapsed(now[s], before[s], study.chance or 0)},
            }
            means = {"baseline": old[name].accuracy.mean, "accuracy": new[name].accuracy.mean}
            pools.append(
                GatedPool(
                    **dict(plain.model_copy(update=means)),
                    name=name,
                    fails=any(map(self._fails, verdicts)) or any(broken.values()),
                    newly={status: sorted(seeds) for status, seeds in broken.items() if seeds},
                    other_differences=_changed_settings(old[name], new[name]),
                    balanced=balanced[0] if balanced else None,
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

    def _fails(self, judged: Judged) -> bool:
        """By default a loss within the margin passes, however certain it is."""
        if self.fail_on == "unclear":
            return judged.verdict in ("worse", "unclear")
        return judged.verdict == "worse" and -(judged.difference.mean or 0) > judged.margin


def installed_software() -> str:
    """Part of the key of a gate's runs, which must be trained again when any package changes."""
    return digest([our_code(), sorted(f"{d.name} {d.version}" for d in distributions())])


def _collapsed(new: np.ndarray, old: np.ndarray, chance: float) -> bool:
    """It fell to chance, or lost half of its lead. Such seeds only widen the verdict's interval."""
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
    return {seed.seed: seed.correctness(images) for seed in pool.seeds if seed.accuracy is not None}


def _pair(new: PoolResult, old: PoolResult, images: int) -> dict[str, dict[int, np.ndarray]]:
    """The scores of both, on the seeds that they share."""
    now, before = _correctness(new, images), _correctness(old, images)
    seeds = sorted(now.keys() & before.keys())
    return {"new": {s: now[s] for s in seeds}, "old": {s: before[s] for s in seeds}}


def _difference(scores: Scores) -> Difference:
    """If no answer has changed, the two are the same runs, and their difference is certain."""
    found, (now, before) = scores.difference("new", "old"), scores.by_pool.values()
    if now and all(np.array_equal(now[seed], before[seed]) for seed in now):
        return replace(found, interval=Interval(mean=0.0, low=0.0, high=0.0))
    return found


def _gated_measure(judged: Judged, difference: Difference) -> GatedMeasure:
    before = difference.baseline_score
    now = None if before is None else before + (judged.difference.mean or 0)
    return GatedMeasure.model_validate(dict(judged) | {"baseline": before, "accuracy": now})


def _seeds(pool: PoolResult, status: str) -> set[int]:
    return {seed.seed for seed in pool.seeds if seed.status == status}
