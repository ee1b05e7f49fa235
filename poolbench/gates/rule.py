"""The speed gates' decision. A change is the log of the new time over the old.

A look judges the processes timed so far. Each case has a t-test at `GATE_ALPHA`, divided by the
number of tests and of looks. After changing a constant, run scripts/gate_trials.py again.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from ..results.base import Interval
from ..results.profile import SpeedVerdict
from ..statistics import ALPHA, t_quantile

GATE_ALPHA = 0.02  # two-sided, so that at worst one run in a hundred is a false alarm
MUST_RULE_OUT = 0.25  # no gate passes while a slowdown this large is possible
LEAST_ERROR = 1e-9  # equal timings still give a finite t

# With --against, the pair of processes is the unit of the statistics. Two processes that run the
# same code usually differ by PAIR_SPREAD on a shared two-core EPYC. It counts as known with
# PAIR_SPREAD_FREEDOM degrees of freedom, so that a single pair can give `same`.
PAIR_SPREAD, PAIR_SPREAD_FREEDOM = 0.015, 20
# `slower` and `faster` need more, since a whole process can be slower by chance, for example
# through the alignment of its tensors.
FEWEST_PAIRS = 4

# With --baseline, a change is divided by max pooling's. Layers do not feel a busy machine exactly
# as max pooling does, so the interval is widened by this share of max pooling's change.
DRIFT_SHARE = 0.5
# These three are standard errors for normal noise, in multiples of the spread that `BestTime` has.
ERROR_PER_SPREAD = 0.8  # of the mean of the lowest three of five values
ERROR_OF_FASTEST = 1.1  # of the least of up to 15 values, less the least of five
ERROR_OF_QUARTILE = 1.5  # of a difference of lower quartiles, by the middle three of five
LEAST_SPREAD = 0.005  # processes that agree more closely do so by chance
# With a larger spread, the stored processes have no typical time, and the quartiles give no bound.
# Below it, that bound is too narrow for a case that is far noisier than the others.
MOST_QUARTILE_SPREAD = 0.125
MOST_POOLED = 3  # sharing a least spread is worth the degrees of freedom of so many cases


class PairChange(NamedTuple):
    """The change that the turns of one pair of processes show."""

    value: float
    error: float  # its standard error


@dataclass(frozen=True)
class BestTime:
    """A case's log time on an undisturbed machine, from each process's fastest call.

    Load only ever adds time, so the fastest processes are the ones to trust. How far they
    disagree is the error.
    """

    mean: float
    spread: float
    count: int
    fastest: float
    quartile: float  # the lower one of all calls, which neither load nor a rare fast period moves
    quartile_spread: float

    @classmethod
    def of(cls, samples: Sequence[Sequence[float]]) -> Self:
        logs = np.sort(np.log([min(process) for process in samples]))
        quartiles = np.sort(np.log([np.quantile(process, 0.25) for process in samples]))
        fastest, middle = (logs[:2], quartiles) if len(logs) < 5 else (logs[:3], quartiles[1:4])
        best = float(fastest.mean()), float(fastest.std(ddof=1)), len(fastest), logs[0]
        quartile = math.log(np.quantile(np.concatenate(samples), 0.25))
        return cls(*best, quartile, float(middle.std(ddof=1)))


@dataclass(frozen=True)
class Change:
    mean: float
    error: float  # its standard error
    freedom: float
    drift: float = 0.0  # a bias that no number of processes would average out
    at_most: float = math.inf  # an upper bound that holds however busy the machine is
    is_replicated: bool = True  # whether enough processes show it for a verdict of a change
    total: "Change | None" = None  # that of all calls, where this one is of the typical call

    @classmethod
    def paired(cls, pairs: Sequence[PairChange]) -> Self:
        """The pairs' variance counts as at least what their turns and `PAIR_SPREAD` explain."""
        values, errors = np.transpose(pairs)
        least, count = PAIR_SPREAD**2 + float(np.mean(errors**2)), len(pairs)
        excess = max(float(np.var(values, ddof=1)) - least, 0.0) if count > 1 else 0.0
        # By Satterthwaite's formula, so that an excess which few pairs show widens the interval.
        parts = least**2 / PAIR_SPREAD_FREEDOM + excess**2 / max(count - 1, 1)
        error, freedom = math.sqrt((least + excess) / count), (least + excess) ** 2 / parts
        return cls(float(np.mean(values)), error, freedom, is_replicated=count >= FEWEST_PAIRS)

    @classmethod
    def between(
        cls,
        old: BestTime,
        new: BestTime,
        of_max: Sequence[tuple[BestTime, BestTime]],
        stored: Sequence[BestTime],
    ) -> Self:
        """`of_max` has max pooling's old and new times, and `stored` every case of the baseline.

        A few processes may agree by chance, so no spread counts as less than the stored cases'
        median. Controls that disagree show how unevenly the machine has changed.
        """
        controls = [now.mean - then.mean for then, now in of_max]
        usual = max(float(np.median([case.spread for case in stored])), LEAST_SPREAD)
        spreads = max(old.spread, usual), max(new.spread, usual)
        error = math.hypot(*(ERROR_PER_SPREAD * s for s in spreads), float(np.std(controls)))
        freedom = (old.count + new.count - 2) * min(len(stored), MOST_POOLED)
        control = float(np.median(controls))
        errors = t_quantile(ALPHA, freedom + 1)
        at_most = min(
            _bound_from_fastest(old, new, of_max) + errors * ERROR_OF_FASTEST * spreads[0],
            _bound_from_quartiles(old, new, of_max, stored, errors),
        )
        mean = min(new.mean - old.mean - control, at_most)
        return cls(mean, error, freedom, DRIFT_SHARE * abs(control), at_most)

    def half_width(self, alpha: float) -> float:
        return self.drift + t_quantile(alpha, self.freedom + 1) * self.error

    def p_value(self) -> float:
        beyond = max(abs(self.mean) - self.drift, 0.0)
        return 2 * float(special.stdtr(self.freedom, -beyond / max(self.error, LEAST_ERROR)))


def _bound_from_fastest(
    old: BestTime, new: BestTime, of_max: Sequence[tuple[BestTime, BestTime]]
) -> float:
    """One undisturbed process bounds the change, with room for whatever max pooling has gained."""
    gains = [then.fastest - now.fastest for then, now in of_max]
    speed_up = max(0.0, (1 + DRIFT_SHARE) * float(np.median(gains)), *gains)
    return new.fastest - old.fastest + speed_up


def _bound_from_quartiles(
    old: BestTime,
    new: BestTime,
    of_max: Sequence[tuple[BestTime, BestTime]],
    stored: Sequence[BestTime],
    errors: float,
) -> float:
    """For a baseline whose fastest calls met a period that the machine may not have again."""
    if old.quartile_spread > MOST_QUARTILE_SPREAD:
        return math.inf
    usual = max(float(np.median([case.quartile_spread for case in stored])), LEAST_SPREAD)
    margin = errors * ERROR_OF_QUARTILE * min(max(old.quartile_spread, usual), 2 * usual)
    gain = float(np.mean([then.quartile - now.quartile for then, now in of_max]))
    return new.quartile - old.quartile + margin + max(0.0, (1 + DRIFT_SHARE) * gain)


@dataclass(frozen=True)
class CaseVerdict:
    verdict: SpeedVerdict
    change: Interval  # the new time over the old
    p_corrected: float
    ruled_out: bool  # whether the interval excludes a large slowdown
    looks_changed: bool  # whether more processes may well show a change beyond the threshold
    total: Interval | None = None


@dataclass(frozen=True)
class SpeedRule:
    threshold: float
    looks: Sequence[int]  # the numbers of processes after which the cases are judged
    fail_on_unclear: bool = False
    confirm_slower: bool = False  # whether a slowdown at the first look must last to the second

    @property
    def must_rule_out(self) -> float:
        return max(MUST_RULE_OUT, self.threshold)

    def decide(self, change: Change, cases: int) -> CaseVerdict:
        """The typical call's verdict stands, unless the total time is slower or may be."""
        if change.total is None:
            return self._test(change, cases)
        typical, total = self._test(change, 2 * cases), self._test(change.total, 2 * cases)
        # The total is the noisier, and would often exceed a low threshold by chance.
        looks_slower = total.looks_changed and (total.change.low or 0) > 1
        verdict = typical.verdict
        if "slower" in (verdict, total.verdict):
            verdict = "slower"
        elif looks_slower or not total.ruled_out:
            verdict = "unclear"
        decisive = total if total.verdict == "slower" and typical.verdict != "slower" else typical
        return replace(
            typical,
            verdict=verdict,
            p_corrected=decisive.p_corrected,
            ruled_out=typical.ruled_out and total.ruled_out,
            looks_changed=typical.looks_changed or looks_slower,
            total=total.change,
        )

    def _test(self, change: Change, tests: int) -> CaseVerdict:
        limit, half = math.log1p(self.threshold), change.half_width(ALPHA)
        corrected = min(1.0, change.p_value() * tests * len(self.looks))
        verdict: SpeedVerdict = "same" if abs(change.mean) + half <= limit else "unclear"
        if corrected < GATE_ALPHA and abs(change.mean) > limit and change.is_replicated:
            verdict = "slower" if change.mean > 0 else "faster"
        sides = 0, -half, min(half, change.at_most - change.mean)
        mean, low, high = (math.exp(min(change.mean + side, 700)) for side in sides)
        looks_faster = not change.is_replicated and change.mean + half < -limit
        return CaseVerdict(
            verdict,
            Interval(mean=mean, low=low, high=high),
            corrected,
            ruled_out=high <= 1 + self.must_rule_out,
            looks_changed=change.mean > limit or looks_faster,
        )

    def judge(
        self, names: list[str], sample: Callable[[list[str], int], dict[str, Change]]
    ) -> dict[str, CaseVerdict]:
        """Measure until a case is slower, or none needs more processes, or the looks end.

        `sample(names, count)` times those cases in `count` more processes and returns their
        changes. A case that it leaves out gets no verdict.
        """
        judged: dict[str, CaseVerdict] = {}
        for done, total in zip([0, *self.looks], self.looks, strict=False):
            changes = sample(names, total - done)
            cases = len(judged) or len(changes)
            judged |= {name: self.decide(change, cases) for name, change in changes.items()}
            names = [name for name in changes if self._needs_more(judged[name])]
            slower = [name for name in changes if judged[name].verdict == "slower"]
            if slower and self.confirm_slower and done == 0:
                names += slower
            elif slower or not names:
                break
        return judged

    def fails(self, found: CaseVerdict) -> bool:
        return found.verdict == "slower" or (found.verdict == "unclear" and self.fail_on_unclear)

    def _needs_more(self, found: CaseVerdict) -> bool:
        return found.verdict == "unclear" and (
            not found.ruled_out or found.looks_changed or self.fail_on_unclear
        )
