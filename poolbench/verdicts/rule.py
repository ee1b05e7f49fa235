"""The one rule behind every verdict on scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real

from ..errors import InputError
from ..results.base import ALPHA, Interval, Verdict
from ..results.study import BrokenRuns, Judged
from ..statistics import Estimate, holm
from .power import needs
from .rounds import is_limited_by_test_set

LARGEST_DEFAULT_MARGIN = 0.005
MARGIN_SHARE_OF_ERROR = 0.1


@dataclass(frozen=True)
class Difference:
    """A candidate's mean score less its baseline's, before it is judged."""

    candidate: str
    baseline: str
    baseline_score: float | None
    interval: Interval = field(default_factory=Interval)
    p: float = 1.0
    estimate: Estimate | None = None  # None if no seed is paired, or for a published difference
    broken_runs: BrokenRuns = field(default_factory=dict)
    max_seeds: int | None = None  # where seeds are added in rounds


def read_margin(points: float | None) -> float | None:
    """From 0 to 1, like a score. None stands for the default."""
    if points is None:
        return None
    if isinstance(points, bool) or not isinstance(points, Real) or not 0 <= float(points) < 100:
        raise InputError(f"--margin: {points!r} is not from 0 to under 100 points. Try 0.5.")
    return float(points) / 100


def default_margin(baseline_score: float | None) -> float:
    """At 99% accuracy, half a point would call a pool with half as many errors again the same."""
    error = max(0.0, 1 - (baseline_score or 0.0))
    return min(LARGEST_DEFAULT_MARGIN, MARGIN_SHARE_OF_ERROR * error)


def verdict(difference: Interval, p_holm: float, margin: float) -> Verdict:
    """`same` comes first, so that a larger correction can only turn a verdict into `unclear`."""
    if difference.low is None or difference.high is None:
        return "unclear"
    if -margin <= difference.low and difference.high <= margin:
        return "same"
    if p_holm >= ALPHA:
        return "unclear"
    return "better" if difference.low + difference.high > 0 else "worse"


def judge_together[Key](
    tables: Mapping[Key, Sequence[Difference]], margin: float | None, undecided: int = 0
) -> dict[Key, list[Judged]]:
    """The verdicts of all tables under one correction, which covers `undecided` more contrasts."""
    p_values = [difference.p for table in tables.values() for difference in table]
    contrasts = len(p_values) + undecided
    adjusted = holm(p_values + [1.0] * undecided)
    corrected, next_alpha = iter(adjusted), ALPHA / max(1, sum(p >= ALPHA for p in adjusted))

    def judge_one(difference: Difference, p_holm: float) -> Judged:
        used = default_margin(difference.baseline_score) if margin is None else margin
        found, max_seeds = verdict(difference.interval, p_holm, used), difference.max_seeds
        unclear = difference.estimate if found == "unclear" else None
        return Judged(
            candidate=difference.candidate,
            baseline=difference.baseline,
            difference=difference.interval,
            p=difference.p,
            p_holm=p_holm,
            margin=used,
            verdict=found,
            broken_runs=difference.broken_runs,
            needs=needs(unclear, contrasts, used) if unclear else None,
            limited_by_test_set=bool(
                unclear
                and max_seeds
                and is_limited_by_test_set(unclear, max_seeds, next_alpha, used)
            ),
        )

    return {key: [judge_one(one, next(corrected)) for one in tables[key]] for key in tables}
