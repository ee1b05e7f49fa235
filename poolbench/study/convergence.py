"""How soon the trials learn."""

import math
import statistics

import numpy as np

from ..statistics import mean_interval
from ..storage import Document
from .trials import Trial

CURVES = ("test_accuracy", "train_loss", "validation_loss", "test_loss")


def mean_correctness(trial: Trial, epochs: int) -> np.ndarray:
    """(images,): the share of `epochs` in which each was right. Its mean is the curve's area."""
    return np.asarray((trial.by_epoch(epochs) == trial.labels).mean(axis=0))


def band(histories: list[np.ndarray], epochs: int) -> Document:
    """The mean over seeds with its interval, an epoch each; None where any seed has no value."""
    points = [
        mean_interval(values) if len(values) and np.isfinite(values).all() else (None,) * 3
        for values in np.reshape(histories, (len(histories), epochs)).T
    ]
    return {name: [point[i] for point in points] for i, name in enumerate(("mean", "low", "high"))}


def curves(trials: list[Trial], epochs: int) -> Document:
    return {name: band([t.history(name, epochs) for t in trials], epochs) for name in CURVES}


def time_to_target(trials: list[Trial], target: float, epochs: int) -> Document:
    """Medians over all the trials, a miss counting as never: None if half or more missed."""
    needed, seconds = [], []
    for trial in trials:
        hits = np.flatnonzero((trial.by_epoch(epochs) == trial.labels).mean(axis=1) >= target) + 1
        needed.append(float(hits[0]) if len(hits) else math.inf)
        seconds.append(trial.seconds_until(hits[0]) if len(hits) else math.inf)

    def median(values: list[float]) -> float | None:
        middle = statistics.median(values or [math.inf])
        return middle if math.isfinite(middle) else None

    return {"epochs": median(needed), "seconds": median(seconds), "missed": needed.count(math.inf)}
