"""`summary.json`: all that a comparison found, and enough to judge later runs against."""

import base64
import statistics
from collections.abc import Callable

import numpy as np

from ..config.schema import ProfileConfig
from ..profiling.cases import Case, Subject
from ..statistics import ALPHA, Estimate, holm, verdict, wilson_interval
from ..storage import Document, Format
from ..training.folder import Run
from ..training.spec import differences
from .arms import Arm, correctness
from .convergence import CURVES, curve, mean_correctness, time_to_target

SUMMARY_FORMAT = Format("poolbench summary", 1)
_UNKNOWN = {"mean": None, "low": None, "high": None}

PerImage = Callable[[Run], np.ndarray]


def summarise(
    arms: list[Arm],
    pairs: list[tuple[str, str]],
    target: float,
    profile: Document | None,
    profile_config: ProfileConfig,
    untimed: dict[str, str],
) -> Document:
    epochs = max(len(run.record.epochs) for arm in arms for run in arm.runs)
    by_name = {arm.name: arm for arm in arms}
    compared = [(by_name[candidate], by_name[baseline]) for candidate, baseline in pairs]

    def area(run: Run) -> np.ndarray:
        return mean_correctness(run, epochs)

    contrasts = [
        _describe_contrast(*pair) | accuracy | {"convergence": speed}
        for pair, accuracy, speed in zip(
            compared, _judge(compared, correctness), _judge(compared, area), strict=True
        )
    ]
    verdicts = {contrast["candidate"]: contrast["verdict"] for contrast in reversed(contrasts)}
    pools = []
    for arm in arms:
        runs = list(arm.finished.values())
        is_baseline = not pairs or any(arm.name == baseline for _, baseline in pairs)
        pools.append(
            {
                "name": arm.name,
                "accuracy": _level(runs, correctness),
                "verdict": verdicts.get(arm.name, "baseline" if is_baseline else None),
                "parameters": _parameters(arm),
                "area_under_curve": _level(runs, area),
                "to_target": time_to_target(runs, target),
                "seconds_per_epoch": _median(
                    [e.seconds for run in runs for e in run.record.epochs]
                ),
                "cost": _cost(
                    arm.subject, None if arm.name in untimed else profile, profile_config
                ),
                "curves": {measure: curve(runs, measure, epochs) for measure in CURVES},
                "confusion": np.sum(
                    [run.arrays["confusions"][run.kept.epoch - 1] for run in runs], axis=0
                ).tolist()
                if runs
                else None,
                "settings": arm.settings,
                "runs": [_describe_run(run) for run in arm.runs],
            }
        )
    environments = [run.record.environment for arm in arms for run in arm.runs]
    return {
        "data": arms[0].runs[0].record.data.model_dump(),
        "alpha": ALPHA,
        "target": target,
        "epochs": epochs,
        "pools": pools,
        "contrasts": contrasts,
        "environments": [e for i, e in enumerate(environments) if e not in environments[:i]],
        "untimed": untimed,
        "profile": profile,
    }


def _level(runs: list[Run], per_image: PerImage) -> Document:
    if not runs:
        return dict(_UNKNOWN)
    table = np.stack([per_image(run) for run in runs])
    estimate = Estimate.of(table)
    if estimate.can_judge or table.dtype != bool:
        return estimate.interval(lowest=0.0)
    low, high = wilson_interval(round(estimate.mean * estimate.images), estimate.images)
    return {"mean": estimate.mean, "low": min(low, estimate.mean), "high": max(high, estimate.mean)}


def _judge(compared: list[tuple[Arm, Arm]], per_image: PerImage) -> list[Document]:
    """One family of verdicts, with Holm's correction over it."""
    estimates = [_paired_difference(*pair, per_image) for pair in compared]
    p_values = [estimate.p_value() if estimate else 1.0 for estimate in estimates]
    return [
        {
            "difference": estimate.interval() if estimate else dict(_UNKNOWN),
            "p": p,
            "p_holm": corrected,
            "verdict": verdict(estimate.mean if estimate else 0.0, corrected),
        }
        for estimate, p, corrected in zip(estimates, p_values, holm(p_values), strict=True)
    ]


def _shared_seeds(candidate: Arm, baseline: Arm) -> list[int]:
    return sorted(candidate.finished.keys() & baseline.finished.keys())


def _paired_difference(candidate: Arm, baseline: Arm, per_image: PerImage) -> Estimate | None:
    seeds = _shared_seeds(candidate, baseline)
    if not seeds:
        return None
    ours, theirs = (
        np.array([per_image(arm.finished[s]) for s in seeds], float)
        for arm in (candidate, baseline)
    )
    return Estimate.of(ours - theirs)


def _describe_contrast(candidate: Arm, baseline: Arm) -> Document:
    seeds = _shared_seeds(candidate, baseline)
    differing = differences(candidate.settings, baseline.settings)
    if "pool.name" in differing:  # then so do its options and its source, as a matter of course
        itself = ("pool.name", "pool.source", "pool.options")
        differing = {key: pair for key, pair in differing.items() if not key.startswith(itself)}
    return {
        "candidate": candidate.name,
        "baseline": baseline.name,
        "seeds": seeds,
        "unpaired_seeds": sorted(
            {run.spec.seed for run in candidate.runs + baseline.runs} - set(seeds)
        ),
        "parameters": [_parameters(candidate), _parameters(baseline)],
        "other_differences": differing,
    }


def _cost(subject: Subject, profile: Document | None, config: ProfileConfig) -> Document:
    """The forward time of the layer and of its network, in the layout it trained in if timed."""
    layout = subject.train.layout if subject.train.layout in config.layouts else config.layouts[0]
    cases = {case["id"]: case for case in profile["cases"]} if profile else {}

    def timing(case: Case) -> Document | None:
        found = cases.get(case.id)
        keys = ("id", "layout", "shape", "median", "low", "high", "ratio_to_max")
        return found and {key: found[key] for key in keys}

    return {
        "layer": timing(subject.layer_case(layout, "forward", config.dtype)),
        "network": timing(subject.network_case(layout, "forward")),
    }


def _parameters(arm: Arm) -> int | None:
    return next((run.record.parameters for run in arm.finished.values()), None)


def _median(values: list[float]) -> float | None:
    return statistics.median(values) if values else None


def _describe_run(run: Run) -> Document:
    record = run.record
    described = {"seed": run.spec.seed, "status": record.status, "folder": run.folder.path.name}
    if not record.finished:
        return described | {"error": (record.error or "").strip().rpartition("\n")[2]}
    return described | {
        "accuracy": run.kept.test_accuracy,
        "loss": run.kept.test_loss,
        "kept_epoch": record.kept_epoch,
        "epochs": len(record.epochs),
        "correct": base64.b64encode(np.packbits(correctness(run)).tobytes()).decode(),
    }
