"""`summary.json`: all that a comparison found, and enough to judge later runs against."""

import base64
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pydantic import Field, computed_field

from ..config.pool_list import Option
from ..config.schema import Layout
from . import migrations
from .base import Interval, Model, StoredModel, Verdict, json_key, omitted_if_none, with_ends
from .environment import Environment
from .gate import AccuracyGate
from .measures import PRIMARY
from .profile import Clock, Profile
from .run import DataRecord, Status, count_broken
from .score import ClassScore, Level, StoredEvaluation, chance_limit, chance_score
from .spec import Differences, Settings

BrokenRuns = dict[str, int]  # how many have the status "diverged", and how many "failed"


class Needs(Model):
    """What a new study would need to settle an unclear verdict. None means out of reach."""

    limit: Literal["seeds", "test set"]
    seeds: int | None = None
    images: int | None = None


class Judged(Model):
    """The verdict on one measure, for one pool against another."""

    candidate: str
    baseline: str
    difference: Interval
    p: float
    p_holm: float
    margin: float  # within which the difference is `same`, from 0 to 1
    verdict: Verdict
    broken_runs: BrokenRuns = {}  # of the two pools
    needs: Needs | None = None
    # In rounds, whether it stays unclear because even max_seeds would hardly settle it.
    limited_by_test_set: bool = False


class Contrast(Judged):
    """The verdict on accuracy, and how else the two pools' runs differ."""

    loss_difference: Interval
    seeds: list[int]
    unpaired_seeds: list[int]
    parameters: list[int | None]
    other_differences: Differences
    convergence: Judged  # the verdict on the area under the curve


class MeasureResult(Model):
    pools: dict[str, Level]  # those whose runs have the measure
    contrasts: list[Judged]

    @property
    def strengths(self) -> list[float]:
        return next(iter(self.pools.values())).strengths

    def contrast_of(self, pool: str) -> Judged | None:
        return next((judged for judged in self.contrasts if judged.candidate == pool), None)

    @property
    def levels(self) -> dict[str, Interval]:
        """Each pool's mean score. It is empty for a judged pool whose runs all failed."""
        judged = (pool for c in self.contrasts for pool in (c.baseline, c.candidate))
        return {pool: self.pools.get(pool, Interval()) for pool in [*self.pools, *judged]}

    def rows(self) -> list[dict[str, object]]:
        """A row for each pool, for a DataFrame or a CSV file."""
        rows = []
        for pool, level in self.levels.items():
            judged = self.contrast_of(pool)
            row = {"pool": pool, **with_ends("value", level)}
            row |= {"verdict": judged and judged.verdict, "baseline": judged and judged.baseline}
            broken = judged.broken_runs if judged else {}
            row |= {f"{status}_runs": broken.get(status, 0) for status in ("diverged", "failed")}
            row |= with_ends("difference", judged.difference if judged else Interval())
            rows.append(
                row | {key: judged and getattr(judged, key) for key in ("p_holm", "margin")}
            )
        return rows


class RunOutcome(Model):
    folder: str
    status: Status
    error: str | None


class SeedRun(RunOutcome):
    epochs: int
    kept_epoch: int | None


class SeedResult(Model):
    seed: int
    status: Status
    runs: list[SeedRun]  # one, or one for each fold
    loss: float | None = None
    accuracy: float | None = omitted_if_none()
    correct: str | None = omitted_if_none()  # a bit for each test image, in base64
    scores: str | None = omitted_if_none()  # or else a float32 for each, in base64

    @staticmethod
    def pack(scores: np.ndarray) -> dict[str, str]:
        if np.isin(scores, (0, 1)).all():
            return {"correct": base64.b64encode(np.packbits(scores > 0).tobytes()).decode()}
        return {"scores": base64.b64encode(scores.astype("<f4").tobytes()).decode()}

    def correctness(self, images: int) -> np.ndarray:
        """Each test image's score. Their mean is `accuracy`."""
        packed = base64.b64decode(self.correct or self.scores or "")
        if self.scores:
            return np.frombuffer(packed, "<f4").astype(float)
        return np.unpackbits(np.frombuffer(packed, np.uint8), count=images).astype(float)


class Band(Model):
    """A curve's mean over the seeds with its interval, at each epoch."""

    mean: list[float | None]
    low: list[float | None]
    high: list[float | None]


class Curves(Model):
    test_accuracy: Band
    train_loss: Band
    validation_loss: Band
    test_loss: Band


class ToTarget(Model):
    """Medians over the seeds, which are None if half or more missed the target."""

    epochs: float | None
    seconds: float | None
    missed: int


class ForwardTime(Model):
    """In seconds, in the pool's faster layout. The ratio is to max pooling's faster layout.

    For a pool at several sites it is their sum, and the id, layout and shape are the first's.
    On a GPU it is a layer's device time, and a network's time at sustained throughput.
    """

    id: str
    layout: Layout
    clock: Clock | None = omitted_if_none()
    shape: list[int]
    median: float
    low: float | None
    high: float | None
    ratio_to_max: Interval


class Cost(Model):
    layer: ForwardTime | None = None
    network: ForwardTime | None = None


class PoolResult(Model):
    name: str
    verdict: Verdict | Literal["baseline"] | None  # of the first contrast that it is in
    accuracy: Interval
    loss: Interval
    parameters: int | None
    flops: int | None = None
    peak_bytes: int | None = None
    fused: bool | None = None
    passes_gradient: bool | None = None
    area_under_curve: Interval
    to_target: ToTarget
    late_fall: float = 0.0  # the median run's largest in one epoch, in its last third of epochs
    seconds_per_epoch: float | None
    curves: Curves
    per_class: list[ClassScore] | None
    settings: Settings
    seeds: list[SeedResult]
    cost: Cost

    @property
    def accuracies(self) -> list[float]:
        """Of the seeds that finished."""
        return [seed.accuracy for seed in self.seeds if seed.accuracy is not None]

    @property
    def broken_runs(self) -> BrokenRuns:
        return count_broken(run.status for seed in self.seeds for run in seed.runs)


class TriedSetting(Model):
    options: dict[str, Option]
    lr: float
    validation_accuracy: float | None
    validation_loss: float | None
    runs: list[RunOutcome]


class Tuning(Model):
    chosen: int  # an index into `tried`
    lr_edge: Literal["lowest", "highest"] | None
    tried: list[TriedSetting]


class ClassPair(Model):
    classes: list[str]
    images: int
    confusions: dict[str, Band]  # by pool
    contrasts: list[Judged]


class RecallChange(Interval):
    name: str = json_key("class")


class RecallChanges(Model):
    candidate: str
    baseline: str
    gains: list[RecallChange]
    losses: list[RecallChange]


class JudgedGroup(Judged):
    group: str
    classes: list[str]


class Snapshot(Model):
    """The classes after one epoch, or with the kept weights if `epoch` is None."""

    epoch: int | None
    confusions: dict[str, list[list[int]]] = Field(repr=False)  # by pool, summed over the seeds
    changes: list[RecallChanges]
    groups: list[JudgedGroup]


class StudyData(DataRecord):
    folds: int | None


class Study(StoredModel):
    format: str = "poolbench summary"
    format_version: int = 2
    name: str
    description: str | None
    command: str
    objective: str = "classification"
    data: StudyData
    pretrained: bool = False
    sites: list[str] = []
    left_alone: list[str] = []
    alpha: float
    power: float | None = None
    margin: float | None  # as it was given, from 0 to 1; each contrast has the one that it used
    max_seeds: int | None = None  # where seeds were added in rounds
    out_of_budget: bool = False  # whether --budget left out a further round
    other_contrasts: int = 0  # of a suite's other tasks, which Holm's correction covers too
    other_p_values: dict[str, list[float]] = {}  # by measure, of those that were decided
    target: float
    target_baseline: str | None = None  # the pool that the target is derived from, if any
    epochs: int
    pools: list[PoolResult]
    contrasts: list[Contrast]
    measures: dict[str, MeasureResult] = {}  # by name, those other than accuracy and its area
    tuning: dict[str, Tuning] | None = None
    pairs: list[ClassPair]
    snapshots: list[Snapshot]
    environments: list[Environment]
    untimed: dict[str, str]  # by pool, the reason
    profile: Profile | None
    gate: AccuracyGate | None = omitted_if_none()

    def by_candidate(self, contrasts: Sequence[Judged]) -> dict[str, Judged]:
        """By pool, the first of `contrasts` in which it is the candidate."""
        baselines = {pool.name for pool in self.pools if pool.verdict == "baseline"}
        return {c.candidate: c for c in reversed(contrasts) if c.candidate not in baselines}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def chance(self) -> float | None:
        scored = (pool.per_class for pool in self.pools if pool.per_class)
        return next((chance_score(per_class, self.objective) for per_class in scored), None)

    def at_chance(self, pool: PoolResult) -> int:
        """How many of its seeds scored no better than always answering the commonest class."""
        limit = chance_limit(self.chance or 0)
        return sum(score <= limit for score in pool.accuracies)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def primary(self) -> str:
        """The measure that the verdicts are on, and that the fields named `accuracy` hold."""
        return PRIMARY[self.objective]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def recommended(self) -> str | None:
        """The highest score among the baselines and the pools with the verdict `better`."""
        eligible = ("better", "baseline", None)  # a first pool that is in no contrast has None
        pools = [pool for pool in self.pools if pool.verdict in eligible and pool.accuracies]
        pools = [pool for pool in pools if pool.verdict or pool is self.pools[0]]
        return max(pools, key=lambda pool: pool.accuracy.mean or 0).name if pools else None

    @classmethod
    def migrate(cls, stored: dict[str, Any]) -> None:
        migrations.migrate_summary(stored)


class StudyEvaluation(StoredEvaluation):
    """The `evaluation.json` of a study's runs."""

    format: str = "poolbench study evaluation"
    name: str
    samples: int
    margin: float | None
    measures: dict[str, MeasureResult]  # by name, the primary one first

    @property
    def primary(self) -> str:
        return next(iter(self.measures))

    @classmethod
    def migrate(cls, stored: dict[str, Any]) -> None:
        migrations.add_margins(stored, stored["margin"])
