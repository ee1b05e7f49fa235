"""How soon the runs learn."""

import math
import statistics

import numpy as np

from ..results.base import finite
from ..results.run import Run
from ..results.score import chance_limit
from ..results.study import Band, Curves, ToTarget
from ..statistics import mean_interval
from .variants import SeedRuns

TARGET_SHARE = 0.98  # of the way from chance to the baseline's accuracy


def band(histories: list[np.ndarray], epochs: int) -> Band:
    """The mean over seeds with its interval at each epoch; None where any seed has no value."""
    points = [
        mean_interval(values) if len(values) and np.isfinite(values).all() else (None,) * 3
        for values in np.reshape(histories, (len(histories), epochs)).T
    ]
    mean, low, high = map(list, zip(*points, strict=True))
    return Band(mean=mean, low=low, high=high)


def late_fall(runs: list[Run]) -> float:
    """The median run's largest loss of test accuracy in one epoch, in its last third of epochs."""
    histories = ([epoch.test_accuracy for epoch in run.epochs] for run in runs)
    falls = [-np.diff(scores[-1 - len(scores) // 3 :]).min(initial=0) for scores in histories]
    return float(np.median(falls)) if falls else 0.0


def curves(seeds: list[list[Run]], epochs: int) -> Curves:
    """`seeds` has each seed's runs of all folds."""
    return Curves(
        **{
            field: band([history(runs, field, epochs) for runs in seeds], epochs)
            for field in Curves.model_fields
        }
    )


def history(runs: list[Run], field: str, epochs: int) -> np.ndarray:
    """(epochs,): a field of `Epoch`, or NaN. A run that stopped early keeps its last value."""
    values = [[getattr(epoch, field) for epoch in run.epochs] for run in runs]
    padded = np.array([row[:epochs] + row[-1:] * (epochs - len(row)) for row in values], float)
    return np.average(padded, axis=0, weights=[run.data.test for run in runs])


def derived_target(baseline: list[SeedRuns], chance: float) -> float:
    """Just under the baseline's own accuracy, in tenths of a point, and always above chance."""
    accuracy = np.mean([seed.correctness().mean() for seed in baseline])
    near_baseline = math.floor(1000 * (chance + TARGET_SHARE * (accuracy - chance)))
    return min(max(near_baseline, math.floor(round(1000 * chance_limit(chance), 6)) + 1) / 1000, 1)


def time_to_target(seeds: list[SeedRuns], target: float, epochs: int) -> ToTarget:
    needed, seconds = [], []
    for seed in seeds:
        hits = [e for e in range(1, epochs + 1) if seed.correctness(e).mean() >= target]
        needed.append(float(hits[0]) if hits else math.inf)
        seconds.append(seed.seconds_until(hits[0]) if hits else math.inf)
    return ToTarget(
        epochs=finite(statistics.median(needed or [math.inf])),
        seconds=finite(statistics.median(seconds or [math.inf])),
        missed=needed.count(math.inf),
    )
