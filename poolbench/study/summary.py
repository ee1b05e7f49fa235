"""From a comparison's runs to its `Study`."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from ..config.schema import Config
from ..measures import ACCURACY, AREA_UNDER_CURVE, MEASURES
from ..measures.base import Answers
from ..measures.scoring import Answered
from ..objectives import CLASSIFICATION, OBJECTIVES, Objective
from ..results.base import ALPHA, Verdict, finite
from ..results.measures import PRIMARY
from ..results.profile import Clock, Profile
from ..results.run import Run, count_broken
from ..results.score import ClassScore, chance_score
from ..results.spec import differences
from ..results.study import (
    Contrast,
    Cost,
    ForwardTime,
    Judged,
    PoolResult,
    SeedResult,
    SeedRun,
    Study,
    StudyData,
    Tuning,
)
from ..time_ratios import in_faster_layouts, summed
from ..timing.cases import Case
from ..verdicts.power import POWER
from ..verdicts.scores import Scores
from .classes import ClassAnalysis
from .convergence import curves, derived_target, late_fall, time_to_target
from .variants import SeedRuns, Variant, scores_of


@dataclass(frozen=True)
class Timing:
    profile: Profile | None = None
    untimed: dict[str, str] = field(default_factory=dict)  # by pool, the reason
    error: str | None = None


@dataclass(frozen=True)
class ScoredTask:
    """A task whose runs are trained and timed, and not yet judged."""

    name: str
    config: Config
    variants: list[Variant]
    contrasts: list[tuple[str, str]]
    timing: Timing = field(default_factory=Timing)
    tuning: dict[str, Tuning] | None = None
    data_digest: str | None = None
    out_of_budget: bool = False

    @cached_property
    def epochs(self) -> int:
        return max(1, *(len(run.epochs) for variant in self.variants for run in variant.runs))

    @cached_property
    def answered(self) -> Answered:
        by_pool = {v.name: v.answers(lambda r: Answers.of(r, self.epochs)) for v in self.variants}
        broken = {v.name: count_broken(run.status for run in v.runs) for v in self.variants}
        folds = self.variants[0].runs[0].spec.data.folds
        return Answered(by_pool, broken, folds, max_seeds=self.config.max_seeds)

    @cached_property
    def scores(self) -> dict[str, Scores]:
        """By measure."""
        return {m.name: self.answered.scores(m) for m in (ACCURACY, AREA_UNDER_CURVE, *MEASURES)}

    @property
    def pictured_runs(self) -> dict[str, Run]:
        """By pool, the runs of the first seed that most pools finished, and of its first fold."""
        seeds = sorted(seed for variant in self.variants for seed in variant.finished)
        seed = max(seeds, key=seeds.count, default=0)
        shown = self.variants if self.config.report.pictures else []
        return {v.name: v.finished[seed].runs[0] for v in shown if seed in v.finished}


def summarise(
    task: ScoredTask,
    command: str,
    verdicts: dict[str, list[Judged]],
    margin: float | None,
    other_contrasts: int,
    other_p_values: dict[str, list[float]],
) -> Study:
    """`verdicts` are by measure."""
    variants, config, timing, epochs = task.variants, task.config, task.timing, task.epochs
    runs = [run for variant in variants for run in variant.runs]
    by_name = {variant.name: variant for variant in variants}
    losses = replace(scores_of(variants, SeedRuns.losses, task.answered), highest=math.inf)
    contrasts = [
        _describe_contrast(
            by_name[judged.candidate], by_name[judged.baseline], judged, area, losses
        )
        for judged, area in zip(
            verdicts[ACCURACY.name], verdicts[AREA_UNDER_CURVE.name], strict=True
        )
    ]

    objective = OBJECTIVES[runs[0].data.objective]
    per_class = {v.name: _per_class(v, objective) for v in variants if v.finished}
    target, baseline = config.train.target, None
    if target is None:
        candidates = (*(by_name[name] for _, name in task.contrasts), *variants)
        baseline = next((variant for variant in candidates if variant.finished), None)
        target = 1.0
        if baseline:
            chance = chance_score(per_class[baseline.name], objective.name)
            target = derived_target([*baseline.finished.values()], chance)

    def describe(variant: Variant) -> PoolResult:
        seeds = list(variant.finished.values())
        seconds = [epoch.seconds for seed in seeds for run in seed.runs for epoch in run.epochs]
        gradients = {run.passes_gradient for run in variant.runs} - {None}
        return PoolResult(
            name=variant.name,
            verdict=pool_verdict(variant.name, contrasts),
            accuracy=task.scores[ACCURACY.name].level(variant.name).overall,
            loss=losses.level(variant.name).overall,
            parameters=_parameters(variant),
            flops=seeds[0].runs[0].flops if seeds else None,
            peak_bytes=seeds[0].runs[0].peak_bytes if seeds else None,
            fused=variant.subject.pool.is_fused(timing.profile.device) if timing.profile else None,
            passes_gradient=all(gradients) if gradients else None,
            area_under_curve=task.scores[AREA_UNDER_CURVE.name].level(variant.name).overall,
            to_target=time_to_target(seeds, target, epochs),
            late_fall=late_fall([run for seed in seeds for run in seed.runs]),
            seconds_per_epoch=statistics.median(seconds) if seconds else None,
            curves=curves([seed.runs for seed in seeds], epochs),
            per_class=per_class.get(variant.name),
            settings=variant.settings,
            seeds=[*map(_describe_seed, variant.seeds)],
            cost=_cost(variant, timing, config),
        )

    measures = {m.name: task.scores[m.name].result(verdicts[m.name]) for m in MEASURES}
    if (primary := PRIMARY[objective.name]) != ACCURACY.name:
        measures = {primary: task.scores[ACCURACY.name].result(verdicts[ACCURACY.name])} | measures
    classes = ClassAnalysis(variants, task.contrasts, task.answered, epochs, margin)
    return Study(
        name=task.name,
        description=config.description,
        command=command,
        objective=objective.name,
        data=StudyData(**dict(variants[0].seeds[0].data), folds=task.answered.folds),
        pretrained=bool(runs[0].spec.model.pretrained),
        sites=runs[0].sites,
        left_alone=runs[0].left_alone,
        alpha=ALPHA,
        power=POWER,
        margin=margin,
        max_seeds=config.max_seeds,
        out_of_budget=task.out_of_budget,
        other_contrasts=other_contrasts,
        other_p_values=other_p_values,
        target=target,
        target_baseline=baseline.name if baseline else None,
        epochs=epochs,
        pools=[*map(describe, variants)],
        contrasts=contrasts,
        measures={name: result for name, result in measures.items() if result.pools},
        tuning=task.tuning,
        pairs=classes.pairs(config.report),
        snapshots=classes.snapshots(config.report) if objective is CLASSIFICATION else [],
        environments=list(dict.fromkeys(run.environment for run in runs)),
        untimed=timing.untimed,
        profile=timing.profile,
    )


def pool_verdict(name: str, contrasts: Sequence[Judged]) -> Verdict | Literal["baseline"] | None:
    """That of the first contrast that the pool is in."""
    first = next((c for c in contrasts if name in (c.candidate, c.baseline)), None)
    is_baseline = first.baseline == name if first else not contrasts
    return "baseline" if is_baseline else first.verdict if first else None


def _describe_contrast(
    candidate: Variant, baseline: Variant, judged: Judged, on_area: Judged, losses: Scores
) -> Contrast:
    seeds = sorted(candidate.finished.keys() & baseline.finished.keys())
    differing = differences(candidate.settings, baseline.settings)
    if "pool.name" in differing:  # then its options and its code differ as a matter of course
        itself = ("pool.name", "pool.source", "pool.code", "pool.options")
        differing = {key: both for key, both in differing.items() if not key.startswith(itself)}
    if "poolbench" in differing:
        differing = {k: v for k, v in differing.items() if k not in ("code", "pool.code")}
    return Contrast(
        **dict(judged),
        loss_difference=losses.difference(candidate.name, baseline.name).interval,
        seeds=seeds,
        unpaired_seeds=sorted({s.seed for s in candidate.seeds + baseline.seeds} - {*seeds}),
        parameters=[_parameters(candidate), _parameters(baseline)],
        other_differences=differing,
        convergence=on_area,
    )


def _per_class(variant: Variant, objective: Objective) -> list[ClassScore]:
    seeds, classes = variant.finished.values(), variant.runs[0].data.classes
    counts = [objective.class_counts(s.predictions(), s.labels, len(classes)) for s in seeds]
    return ClassScore.of_each(np.sum(counts, axis=0), classes)


def _cost(variant: Variant, timing: Timing, config: Config) -> Cost:
    profile, subject, layout = timing.profile, variant.subject, config.profile.layouts[0]
    if not profile or variant.name in timing.untimed:
        return Cost()

    def forward_time(cases: list[Case], on_gpu: Clock) -> ForwardTime | None:
        cases = [case.on(on_gpu) if profile.device == "cuda" else case for case in cases]
        timed = (in_faster_layouts(profile, case.id, case.group) for case in cases)
        if not (found := [*filter(None, timed)]):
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
        **SeedResult.pack(seed.correctness()),
    )
