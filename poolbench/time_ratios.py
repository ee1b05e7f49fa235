"""Ratios of stored timings, paired within each process."""

import math
import statistics
from dataclasses import dataclass

import numpy as np

from .results.base import Interval
from .results.profile import Profile, TimedCase
from .statistics import mean_interval


@dataclass(frozen=True)
class FasterLayouts:
    """A pool in its faster layout, beside max pooling in its own faster layout."""

    case: TimedCase
    max_case: TimedCase
    ratio: Interval  # the pool's time over max pooling's, paired within each process


def in_faster_layouts(profile: Profile, case_id: str, group: str) -> FasterLayouts | None:
    """For the work of a case, whichever layout it names. None if the profile lacks that work."""
    of_pool = [t for t in profile.cases if _any_layout(t.id) == _any_layout(case_id)]
    of_max = [t for t in profile.cases if t.is_max and _any_layout(t.group) == _any_layout(group)]
    if not of_pool or not of_max:
        return None
    fastest, fastest_max = (min(cases, key=lambda t: t.median) for cases in (of_pool, of_max))
    ratio = paired_ratio(fastest.samples, fastest_max.samples, fastest.kind)
    return FasterLayouts(fastest, fastest_max, ratio)


def summed(found: list[FasterLayouts]) -> tuple[Interval, Interval]:
    """The total time of several cases, and its ratio to the total of max pooling's."""
    of_pool, of_max = (
        np.log(sum(np.exp(log_medians(case.samples)) for case in cases))
        for cases in zip(*((one.case, one.max_case) for one in found), strict=True)
    )
    ratio = found[0].ratio if len(found) == 1 else geometric_interval(of_pool - of_max)
    return geometric_interval(of_pool), ratio


def _any_layout(name: str) -> tuple[str, str, str]:
    work, _, dtype, passes = name.rsplit("/", 3)
    return work, dtype, passes


def paired_ratio(samples: list[list[int]], to: list[list[int]], kind: str) -> Interval:
    """A network has so few calls that other load decides their median, so its fastest counts."""
    typical = min if kind == "network" else statistics.median
    pairs = zip(samples, to, strict=False)  # a gate times some cases in more processes than others
    return geometric_interval(np.log([typical(first) / typical(second) for first, second in pairs]))


def log_medians(samples: list[list[int]]) -> np.ndarray:
    return np.asarray(np.log([np.median(process) / 1e9 for process in samples]))


def geometric_interval(logs: np.ndarray) -> Interval:
    mean, low, high = (None if value is None else math.exp(value) for value in mean_interval(logs))
    return Interval(mean=mean, low=low, high=high)
