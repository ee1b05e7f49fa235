"""Intervals and verdicts for any value that each seed has for each test image."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ..measures.base import Answers, Measure, effective_samples, weighted
from ..results.base import Interval
from ..results.score import Level
from ..results.study import Judged, MeasureResult
from ..statistics import Estimate, holm, verdict, wilson_interval
from .power import needs
from .variants import SeedRuns, Variant

PerImage = Callable[[SeedRuns], np.ndarray]
Pair = tuple[Variant, Variant]  # candidate, baseline
Names = tuple[str, str]  # of those two
AnyJudged = TypeVar("AnyJudged", bound=Judged)
# By pool and finished seed, the answers of its run, or of its runs of all folds.
Answered = dict[str, dict[int, list[Answers]]]


@dataclass(frozen=True)
class Rule:
    """What a verdict depends on, besides the scores."""

    margin: float  # from 0 to 1
    folds: int | None = None
    other_contrasts: int = 0  # under the same correction. They count as undecided until known.
    groups: np.ndarray | None = None  # (images,), where the test images are in groups


def stored_answers(variants: list[Variant], epochs: int | None = None) -> Answered:
    return {
        v.name: {
            seed: [Answers.of(r, epochs) for r in own.runs] for seed, own in v.finished.items()
        }
        for v in variants
    }


def judge_measure(
    measure: Measure, answered: Answered, pairs: list[Names], rule: Rule, same_images: bool = False
) -> MeasureResult:
    """Each pool's level, and a verdict for each pair, among the pools whose runs have it.

    With `same_images`, a seed's folds all answered the same images, and not a share each.
    """
    first = next((folds for seeds in answered.values() for folds in seeds.values()), [])
    labels = [answers.labels for answers in (first[:1] if same_images else first)]
    weights = measure.weights(np.concatenate(labels)) if first else np.ones(1)
    if weights is None:
        return MeasureResult(pools={}, contrasts=[])
    stored = {n: f for n, own in answered.items() if (f := _scores(measure, own, same_images))}
    strengths = next((own for own, _ in stored.values()), [])
    scores = {name: by_seed for name, (own, by_seed) in stored.items() if own == strengths}

    def overall(name: str, seed: int) -> np.ndarray:
        own = scores[name][seed]
        return weighted(own.mean(axis=0) if strengths else own, weights)

    def level(table: np.ndarray) -> Interval:
        found = Estimate.of(weighted(table, weights), weights.max(), rule.folds, rule.groups)
        if found.can_judge or table.dtype != bool:
            return found.interval(0.0, 1.0)
        return wilson_interval(found.mean, effective_samples(weights, rule.groups))

    def difference(ours: str, theirs: str) -> Estimate | None:
        seeds = sorted(answered[ours].keys() & answered[theirs].keys())
        table = np.array([overall(ours, seed) * 1.0 - overall(theirs, seed) for seed in seeds])
        return Estimate.of(table, weights.max(), rule.folds, rule.groups) if seeds else None

    levels = {}
    for name, by_seed in scores.items():
        table = np.array(list(by_seed.values()))  # (seeds, [strengths,] images)
        by_strength = [level(table[:, row]) for row in range(len(strengths))]
        mean = level(table.mean(axis=1) if strengths else table)
        levels[name] = Level(**dict(mean), strengths=strengths, by_strength=by_strength)
    # A pool with no finished run still gets its verdict, which is unclear.
    judged = [pair for pair in pairs if all(name in scores or not answered[name] for name in pair)]
    estimates = [difference(*pair) for pair in judged]
    return MeasureResult(pools=levels, contrasts=judge(judged, estimates, rule))


def judge(pairs: list[Names], estimates: list[Estimate | None], rule: Rule) -> list[Judged]:
    """Verdicts on differences between -1 and 1, with Holm's correction over all of them."""
    contrasts = len(pairs) + rule.other_contrasts
    uncorrected = [
        Judged(
            candidate=candidate,
            baseline=baseline,
            difference=interval(estimate, bound=1.0),
            p=estimate.p_value() if estimate else 1.0,
            p_holm=1.0,
            verdict="unclear",
        )
        for (candidate, baseline), estimate in zip(pairs, estimates, strict=True)
    ]
    [corrected] = correct_together([uncorrected], rule.margin, contrasts)
    return [
        judged.model_copy(update={"needs": needs(estimate, contrasts, rule.margin)})
        if estimate and judged.verdict == "unclear"
        else judged
        for judged, estimate in zip(corrected, estimates, strict=True)
    ]


def correct_together(
    groups: Sequence[Sequence[AnyJudged]], margin: float, contrasts: int = 0
) -> list[list[AnyJudged]]:
    """The verdicts under one correction. If there are more `contrasts`, the rest are undecided."""
    p_values = [judged.p for group in groups for judged in group]
    corrected = iter(holm(p_values + [1.0] * (contrasts - len(p_values))))

    def decide(judged: AnyJudged, p_holm: float) -> AnyJudged:
        found = verdict(judged.difference, p_holm, margin)
        needed = judged.needs if found == "unclear" else None
        return judged.model_copy(update={"p_holm": p_holm, "verdict": found, "needs": needed})

    return [[decide(judged, next(corrected)) for judged in group] for group in groups]


def names_of(pairs: Sequence[Pair]) -> list[Names]:
    return [(candidate.name, baseline.name) for candidate, baseline in pairs]


def shared_seeds(pair: Pair) -> list[int]:
    return sorted(pair[0].finished.keys() & pair[1].finished.keys())


def paired_differences(pair: Pair, per_image: PerImage) -> np.ndarray:
    """(seeds, images), over the seeds that both finished."""
    seeds = shared_seeds(pair)
    ours, theirs = (np.array([per_image(v.finished[s]) for s in seeds], float) for v in pair)
    with np.errstate(invalid="ignore"):  # two infinite losses
        return ours - theirs


def estimate(table: np.ndarray, rule: Rule, images: np.ndarray | None = None) -> Estimate | None:
    """`images` is a mask over the test set, where the table has only some of them."""
    if not table.size or not np.isfinite(table).all():
        return None
    groups = rule.groups if rule.groups is None or images is None else rule.groups[images]
    return Estimate.of(table, folds=rule.folds, groups=groups)


def interval(found: Estimate | None, bound: float = math.inf) -> Interval:
    return found.interval(-bound, bound) if found else Interval()


def _scores(
    measure: Measure, seeds: dict[int, list[Answers]], same_images: bool
) -> tuple[list[float], dict[int, np.ndarray]] | None:
    """The strengths, and the scores by seed. None unless all finished runs have the same kind."""
    strengths, by_seed = set(), {}
    for seed, folds in seeds.items():
        by_fold = []
        for answers in folds:
            if (scores := measure.scores(answers)) is None:
                return None
            strengths.add(tuple(measure.strengths(answers)))
            by_fold.append(scores)
        if len(strengths) > 1:
            return None
        by_seed[seed] = np.mean(by_fold, 0) if same_images else np.concatenate(by_fold, axis=-1)
    return (list(strengths.pop()), by_seed) if by_seed else None
