"""One run's score on a test set, and `evaluation.json`."""

from typing import Any, Self

import numpy as np
from pydantic import computed_field

from . import migrations
from .base import Interval, Model, StoredModel
from .environment import Environment
from .measures import PRIMARY
from .run import Status

CHANCE_MARGIN = 0.1  # a share of chance's distance from 0 or from 1, whichever is nearer


def chance_limit(chance: float) -> float:
    """The highest accuracy that counts as no better than chance."""
    return chance + CHANCE_MARGIN * min(chance, 1 - chance)


class ClassScore(Model):
    """Precision, recall and F1 are None where their divisor is 0. With masks they are of pixels."""

    name: str
    samples: int
    precision: float | None
    recall: float | None
    f1: float | None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def iou(self) -> float | None:
        return self.f1 and self.f1 / (2 - self.f1)

    @classmethod
    def of_each(cls, counts: np.ndarray, classes: list[str]) -> list[Self]:
        """`counts` are those of `Objective.class_counts`."""

        def share(part: int, whole: int) -> float | None:
            return float(part / whole) if whole else None

        return [
            cls(
                name=name,
                samples=int(true),
                precision=share(hits, predicted),
                recall=share(hits, true),
                f1=share(2 * hits, predicted + true),
            )
            for name, hits, predicted, true in zip(classes, *counts, strict=True)
        ]


def chance_score(per_class: list[ClassScore], objective: str) -> float:
    """Of always answering the commonest class of the test set."""
    counts = [row.samples for row in per_class if row.samples] or [1]
    return max(counts) / sum(counts) / (len(counts) if PRIMARY[objective] == "miou" else 1)


class Level(Interval):
    """A measure's value. For a measure with several strengths it is the mean over them."""

    strengths: list[float] = []
    by_strength: list[Interval] = []

    @property
    def overall(self) -> Interval:
        return Interval(mean=self.mean, low=self.low, high=self.high)


class Bounds(Model):
    low: float
    high: float


class Score(Model):
    pool: str
    seed: int
    status: Status
    passes_gradient: bool | None = None
    kept_epoch: int
    accuracy: float
    interval: Bounds
    loss: float | None
    samples: int
    groups: int | None = None  # of related test images, which the intervals are then over
    unanswered: int
    classes: list[str]
    per_class: list[ClassScore]
    confusion: list[list[int]]
    measures: dict[str, Level] = {}  # by name, those other than accuracy
    objective: str = "classification"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def primary(self) -> str:
        """The measure that `accuracy` holds."""
        return PRIMARY[self.objective]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def chance(self) -> float:
        return chance_score(self.per_class, self.objective)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def at_chance(self) -> bool:
        return self.accuracy <= chance_limit(self.chance)

    @property
    def accuracy_interval(self) -> Interval:
        return Interval(mean=self.accuracy, low=self.interval.low, high=self.interval.high)


class StoredEvaluation(StoredModel):
    """What the evaluation of a run and that of a study both record."""

    format_version: int = 2
    data: str
    own_test_set: bool
    seen_in_training: int  # the images that were left out, since some run learnt from them
    near_copies_checked: bool | None = None  # for other data; False if the training data is gone
    subject: str | None = None  # a digest of the runs and the data
    command: str
    environment: Environment


class Evaluation(Score, StoredEvaluation):
    format: str = "poolbench evaluation"
    test_hash: str

    @classmethod
    def migrate(cls, stored: dict[str, Any]) -> None:
        migrations.migrate_evaluation(stored)
