"""Which pools get further seeds, and what looking at the scores again costs a verdict."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..results.base import ALPHA, MIN_SEEDS
from ..results.study import Judged
from ..statistics import Estimate

GROWTH = 1.5  # of a pool's seeds from round to round
LAST_SHARE = 0.6  # of alpha, in the round that reaches max_seeds
EXPECTED_MOVE = 0.5  # of a difference under further seeds, in standard errors


def alpha_share(seeds: int, max_seeds: int) -> float:
    """Small in early rounds, as with O'Brien and Fleming's bounds. docs/method.md has the rates."""
    return LAST_SHARE * min(1.0, seeds / max_seeds) ** 2


def next_seeds(seeds: int, max_seeds: int) -> int:
    """2, 3, 5, 8, 12 and 20. No round ends just short of `max_seeds`."""
    grown = max(MIN_SEEDS, math.ceil(GROWTH * seeds))
    return max_seeds if 1.2 * grown > max_seeds else grown


def is_limited_by_test_set(estimate: Estimate, max_seeds: int, alpha: float, margin: float) -> bool:
    """Whether no verdict is likely even at `max_seeds`, with training that is perfectly stable."""
    if estimate.seeds <= MIN_SEEDS or not estimate.can_judge:
        return estimate.seeds > MIN_SEEDS
    at_best = replace(
        estimate,
        seed_variance=estimate.residual_variance / estimate.images / max_seeds,
        seed_freedom=2 * (max_seeds - 1),
        alpha_share=LAST_SHARE,
    )
    left = max(0.0, 1 - estimate.seeds / max_seeds)
    gap, move = abs(estimate.mean), EXPECTED_MOVE * math.sqrt(estimate.seed_variance * left)
    could_differ = gap + move >= at_best.half_width(alpha)
    could_be_same = max(0.0, gap - move) + at_best.half_width(ALPHA) <= margin
    return not (could_differ or could_be_same)


def open_contrasts(contrasts: Sequence[Judged]) -> list[tuple[str, str]]:
    """Those that further seeds may settle. A pool with a failed run would only fail again."""
    return [
        (judged.candidate, judged.baseline)
        for judged in contrasts
        if judged.verdict == "unclear"
        and not judged.limited_by_test_set
        and "failed" not in judged.broken_runs
    ]


def next_round(
    contrasts: Sequence[tuple[str, str]], seeds: Mapping[str, int], max_seeds: int
) -> dict[str, int]:
    """By pool, its number of seeds after the next round, which is `seeds` again at the end.

    A baseline of k open contrasts gets the square root of k times their seeds, as in Dunnett's
    design, which gives the narrowest intervals for a number of runs.
    """
    wanted = dict(seeds)
    unfinished = [pair for pair in contrasts if min(seeds[pool] for pool in pair) < max_seeds]
    for candidate, baseline in unfinished:
        count = next_seeds(min(seeds[candidate], seeds[baseline]), max_seeds)
        served = sum(other == baseline for _, other in unfinished)
        wanted[candidate] = max(wanted[candidate], count)
        wanted[baseline] = max(wanted[baseline], min(max_seeds, round(count * math.sqrt(served))))
    return wanted
