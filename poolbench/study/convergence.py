"""How soon runs learn. A run that stops early keeps its last value; none is ever left out."""

import math
import statistics
from itertools import accumulate

import numpy as np

from ..statistics import mean_interval
from ..storage import Document
from ..training.folder import Run

CURVES = ("test_accuracy", "train_loss", "validation_loss", "test_loss")


def mean_correctness(run: Run, epochs: int) -> np.ndarray:
    """(images,): the share of `epochs` in which each was right. Its mean is the curve's area."""
    right = run.arrays["predictions"] == run.arrays["labels"]  # (epochs run, images)
    return np.asarray((right.sum(axis=0) + (epochs - len(right)) * right[-1]) / epochs)


def curve(runs: list[Run], measure: str, epochs: int) -> Document:
    """The mean over seeds with its interval, an epoch each; None once any run has no value."""
    points: list[tuple[float | None, ...]] = []
    for epoch in range(epochs):
        values = [
            getattr(run.record.epochs[min(epoch, len(run.record.epochs) - 1)], measure)
            for run in runs
        ]
        points.append((None,) * 3 if not values or None in values else mean_interval(values))
    return {name: [point[i] for point in points] for i, name in enumerate(("mean", "low", "high"))}


def time_to_target(runs: list[Run], target: float) -> Document:
    """Medians over all the runs, a miss counting as never: None if half or more missed."""
    epochs, seconds = [], []
    for run in runs:
        history = run.record.epochs
        elapsed = accumulate(epoch.seconds for epoch in history)
        hits = (
            (e.epoch, t) for e, t in zip(history, elapsed, strict=True) if e.test_accuracy >= target
        )
        first = next(hits, (math.inf, math.inf))
        epochs.append(first[0])
        seconds.append(first[1])

    def median(values: list[float]) -> float | None:
        middle = statistics.median(values or [math.inf])
        return middle if math.isfinite(middle) else None

    return {"epochs": median(epochs), "seconds": median(seconds), "missed": epochs.count(math.inf)}
