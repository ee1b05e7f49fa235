"""From a comparison's runs to its `Study`."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from ..config.schema import Config
from ..measures import ACCURACY, AREA_UNDER_CURVE, MEASURES
from ..results.base import Interval, Verdict, finite
from ..results.profile import Clock, Profile
from ..results.score import ClassScore
from ..results.spec import differences
from ..results.study import (
    Contrast,
    Cost,
    ForwardTime,
    Judged,
    MeasureResult,
    PoolResult,
    SeedResult,
    SeedRun,
    Study,
    StudyData,
    Tuning,
)
from ..statistics import ALPHA
from ..timing.cases import Case
from ..timing.profile import in_faster_layouts, summed
from .classes import follow_pairs, summed_confusion, take_snapshots
from .convergence import curves, derived_target, time_to_target
from .judging import (
    Pair,
    Rule,
    estimate,
    interval,
    judge_measure,
    paired_differences,
    shared_seeds,
    stored_answers,
)
from .power import POWER
from .variants import SeedRuns, Variant, labels_and_groups


@dataclass(frozen=True)
class Timing:
    profile: Profile | None = None
    untimed: dict[str, str] = field(default_factory=dict)  # by pool, the reason


def summarise(
    name: str,
    command: str,
    variants: list[Variant],
    contrasts: list[tuple[str, str]],
    config: Config,
    timing: Timing,
    rule: Rule,
    tuning: dict[str, Tuning] | None = None,
) -> Study:
    runs = [run for variant in variants for run in variant.runs]
    epochs = max(1, *(len(run.epochs) for run in runs))
    by_name = {variant.name: variant for variant in variants}
    pairs = [(by_name[candidate], by_name[baseline]) for candidate, baseline in contrasts]
    rule = replace(rule, folds=runs[0].spec.data.folds, groups=labels_and_groups(variants)[1])
    answered = stored_answers(variants, epochs)
    accuracy, area = (
        judge_measure(m, answered, contrasts, rule) for m in (ACCURACY, AREA_UNDER_CURVE)
    )
    judged = _contrasts(pairs, accuracy, area, rule)

    target, baseline = config.train.target, None
    if target is None:
        candidates = (*(pair[1] for pair in pairs), *variants)
        baseline = next((variant for variant in candidates if variant.finished), None)
        target = derived_target([*baseline.finished.values()]) if baseline else 1.0

    def describe(variant: Variant) -> PoolResult:
        seeds = list(variant.finished.values())
        seconds = [epoch.seconds for seed in seeds for run in seed.runs for epoch in run.epochs]
        loss = estimate(np.array([seed.losses() for seed in seeds]), rule)
        gradients = {run.passes_gradient for run in variant.runs} - {None}
        return PoolResult(
            name=variant.name,
            verdict=pool_verdict(variant.name, judged),
            accuracy=accuracy.pools[variant.name].overall if seeds else Interval(),
            loss=loss.interval(0.0, math.inf) if loss else Interval(),
            parameters=_parameters(variant),
            flops=seeds[0].runs[0].flops if seeds else None,
            peak_bytes=seeds[0].runs[0].peak_bytes if seeds else None,
            fused=variant.subject.pool.is_fused(timing.profile.device) if timing.profile else None,
            passes_gradient=all(gradients) if gradients else None,
            area_under_curve=area.pools[variant.name].overall if seeds else Interval(),
            to_target=time_to_target(seeds, target, epochs),
            seconds_per_epoch=statistics.median(seconds) if seconds else None,
            curves=curves(seeds, epochs),
            per_class=_per_class(variant) if seeds else None,
            settings=variant.settings,
            seeds=[*map(_describe_seed, variant.seeds)],
            cost=_cost(variant, timing, config),
        )

    measures = {m.name: judge_measure(m, answered, contrasts, rule) for m in MEASURES}
    return Study(
        name=name,
        description=config.description,
        command=command,
        data=StudyData(**dict(variants[0].seeds[0].data), folds=runs[0].spec.data.folds),
        pretrained=bool(runs[0].spec.model.pretrained),
        sites=runs[0].sites,
        left_alone=runs[0].left_alone,
        alpha=ALPHA,
        power=POWER,
        margin=rule.margin,
        other_contrasts=rule.other_contrasts,
        target=target,
        target_baseline=baseline.name if baseline else None,
        epochs=epochs,
        pools=[*map(describe, variants)],
        contrasts=judged,
        measures={key: result for key, result in measures.items() if result.pools},
        tuning=tuning,
        pairs=follow_pairs(variants, pairs, config.report, epochs, rule),
        snapshots=take_snapshots(variants, pairs, config.report, epochs, rule),
        environments=list(dict.fromkeys(run.environment for run in runs)),
        untimed=timing.untimed,
        profile=timing.profile,
    )


def pool_verdict(name: str, contrasts: Sequence[Judged]) -> Verdict | Literal["baseline"] | None:
    """That of the first contrast that the pool is in."""
    first = next((c for c in contrasts if name in (c.candidate, c.baseline)), None)
    is_baseline = first.baseline == name if first else not contrasts
    return "baseline" if is_baseline else first.verdict if first else None


def _contrasts(
    pairs: list[Pair], accuracy: MeasureResult, area: MeasureResult, rule: Rule
) -> list[Contrast]:
    def describe(pair: Pair, on_accuracy: Judged, on_area: Judged) -> Contrast:
        (candidate, baseline), seeds = pair, shared_seeds(pair)
        differing = differences(candidate.settings, baseline.settings)
        if "pool.name" in differing:  # then its options and its code differ as a matter of course
            itself = ("pool.name", "pool.source", "pool.code", "pool.options")
            differing = {key: both for key, both in differing.items() if not key.startswith(itself)}
        if "poolbench" in differing:
            differing = {k: v for k, v in differing.items() if k not in ("code", "pool.code")}
        return Contrast(
            **dict(on_accuracy),
            loss_difference=interval(estimate(paired_differences(pair, SeedRuns.losses), rule)),
            seeds=seeds,
            unpaired_seeds=sorted({s.seed for s in candidate.seeds + baseline.seeds} - {*seeds}),
            parameters=[_parameters(candidate), _parameters(baseline)],
            other_differences=differing,
            convergence=on_area,
        )

    return [describe(*row) for row in zip(pairs, accuracy.contrasts, area.contrasts, strict=True)]


def _per_class(variant: Variant) -> list[ClassScore]:
    labels = np.concatenate([seed.labels for seed in variant.finished.values()])
    return ClassScore.of_each(labels, summed_confusion(variant), variant.runs[0].data.classes)


def _cost(variant: Variant, timing: Timing, config: Config) -> Cost:
    profile, subject, layout = timing.profile, variant.subject, config.profile.layouts[0]
    if not profile or variant.name in timing.untimed:
        return Cost()

    def forward_time(cases: list[Case], on_gpu: Clock) -> ForwardTime | None:
        cases = [case.on(on_gpu) if profile.device == "cuda" else case for case in cases]
        if not (found := [one for case in cases if (one := in_faster_layouts(profile, case))]):
            return None
        total, ratio = summed(found)
        changes = {"median": total.mean, "low": total.low, "high": total.high}
        return ForwardTime.model_validate(dict(found[0].case) | changes | {"ratio_to_max": ratio})

    return Cost(
        layer=forward_time(subject.layer_cases(layout, "forward", config.profile.dtype), "device"),
        network=forward_time([subject.network_case(layout, "forward")], "throughput"),
    )


def _parameters(variant: Variant) -> int | None:
    return next((seed.runs[0].parameters for seed in variant.finished.values()), None)


def _describe_seed(seed: SeedRuns) -> SeedResult:
    runs = [
        SeedRun(
            folder=run.folder.name,
            status=run.status,
            error=run.cause,
            epochs=len(run.epochs),
            kept_epoch=run.kept_epoch,
        )
        for run in seed.runs
    ]
    if not seed.finished:
        return SeedResult(seed=seed.seed, status=seed.status, runs=runs)
    return SeedResult(
        seed=seed.seed,
        status=seed.status,
        runs=runs,
        accuracy=float(seed.correctness().mean()),
        loss=finite(seed.losses().mean(dtype=np.float64)),
        correct=SeedResult.pack(seed.correctness()),
    )
