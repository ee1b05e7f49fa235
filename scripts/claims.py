"""The figures for docs/replication.md that no report has: those peculiar to one paper's claims.

python scripts/claims.py FOLDER    after scripts/replicate.sh has filled it with run folders
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from poolbench.report import formats
from poolbench.report.markdown import Table
from poolbench.results.base import Interval
from poolbench.results.run import Run
from poolbench.results.study import Study
from poolbench.statistics import Estimate, mean_interval
from poolbench.study.convergence import history
from poolbench.study.variants import SeedRuns, Variant

BIRDS = [f"{name}{kind}" for name in ("birds", "birds-frozen") for kind in ("-seeds", "-folds")]


def pools_of(study: Path) -> dict[str, list[SeedRuns]]:
    """By pool, its runs in the order of their seeds."""
    return {
        pool.name: Variant(
            pool.name,
            [Run.open(study / "runs" / r.folder) for seed in pool.seeds for r in seed.runs],
        ).seeds
        for pool in Study.read(study / "summary.json").pools
    }


def linearised(measure: str, label: int, seeds: list[SeedRuns]) -> np.ndarray:
    """(seeds, images) values whose mean is the measure over all seeds, and whose spread its error.

    Each measure is a ratio of two means, and this is that ratio's first-order expansion.
    """
    true = np.array([seed.labels == label for seed in seeds], float)
    predicted = np.array([seed.predictions() == label for seed in seeds], float)
    divisor = {"precision": predicted, "recall": true, "F1": (predicted + true) / 2}[measure]
    ratio = (true * predicted).mean() / divisor.mean()
    return np.asarray(ratio + (true * predicted - ratio * divisor) / divisor.mean())


def class_rows(name: str, pools: dict[str, list[SeedRuns]]) -> Iterator[list[str]]:
    for label, species in enumerate(pools["max"][0].data.classes):
        for measure in ("precision", "recall", "F1"):
            seam, plain = (linearised(measure, label, pools[pool]) for pool in ("seam", "max"))
            estimate = Estimate.of(seam - plain, folds=pools["max"][0].runs[0].spec.data.folds)
            difference = formats.signed_interval(estimate.interval(), 2)
            yield [name, species, measure, f"{seam.mean():.2f}", f"{plain.mean():.2f}", difference]


def rises(measure: str, first: SeedRuns, second: SeedRuns) -> np.ndarray:
    """For each, how far the loss climbs in an average epoch, over the epochs that both ran."""
    by_fold = []
    for runs in zip(first.runs, second.runs, strict=True):
        epochs = min(len(run.epochs) for run in runs)
        losses = [history([run], measure, epochs) for run in runs]
        by_fold.append(np.diff(losses).clip(0).mean(axis=1))
    return np.asarray(np.mean(by_fold, axis=0))


def steadiness_rows(name: str, pools: dict[str, list[SeedRuns]]) -> Iterator[list[str]]:
    for measure in ("train_loss", "validation_loss"):
        seam, plain = np.array([*map(partial(rises, measure), pools["seam"], pools["max"])]).T
        mean, low, high = mean_interval(seam - plain)
        ends = Interval(mean=mean, low=low, high=high)
        means = (f"{values.mean():.4f}" for values in (seam, plain))
        yield [name, measure.replace("_", " "), *means, formats.signed_interval(ends, 4)]


def grid_rows(folder: Path) -> Iterator[list[str]]:
    pools = pools_of(folder / "mnist-kernels-small") | pools_of(folder / "mnist-strides-small")
    a, b, c, d = (f"regularized,kernel={n},window={w}" for n in (3, 5) for w in (3, 5))
    effects: dict[str, dict[str, float]] = {
        "regularized: kernel 3 less kernel 5": {a: 0.5, b: 0.5, c: -0.5, d: -0.5},
        "regularized: window 3 less window 5": {a: 0.5, b: -0.5, c: 0.5, d: -0.5},
        "regularized: the first effect less the second": {b: 1, c: -1},
        "lead over max: at kernel 5 less at kernel 3": {a: -0.5, b: -0.5, c: 0.5, d: 0.5}
        | {"max,kernel=3": 1, "max,kernel=5": -1},
        **{
            f"{pool}: stride 2 less stride 5": {f"{pool},stride=2": 1, f"{pool},stride=5": -1}
            for pool in ("regularized", "max")
        },
    }

    def area(seed: SeedRuns) -> np.ndarray:
        return np.asarray((seed.by_epoch(len(seed.runs[0].epochs)) == seed.labels).mean(axis=0))

    def cell(weights: dict[str, float], per_image: Callable[[SeedRuns], np.ndarray]) -> str:
        tables = [w * np.array([*map(per_image, pools[pool])]) for pool, w in weights.items()]
        return formats.points_interval(Estimate.of(np.sum(tables, axis=0)).interval())

    for effect, weights in effects.items():
        yield [effect, cell(weights, SeedRuns.correctness), cell(weights, area)]


def main(folder: Path) -> None:
    birds = {name: pools_of(folder / name) for name in BIRDS}
    sections = {
        "Birds, class by class\n\nOver all seeds. Intervals cover seeds and images.": Table(
            ["Study", "Class", "Measure", "Seam", "Max", "Difference"],
            [row for study in birds.items() for row in class_rows(*study)],
            text_columns=3,
        ),
        "Birds, steadiness\n\nThe mean rise of the loss from one epoch to the next, a fall "
        "counting as 0. Intervals cover the seeds alone.": Table(
            ["Study", "Curve", "Seam", "Max", "Difference"],
            [row for study in birds.items() for row in steadiness_rows(*study)],
            text_columns=2,
        ),
        "MNIST scaled down: kernel, window and stride\n\nIn points. Intervals cover seeds and "
        "images.": Table(["Effect", "Accuracy", "Area under the curve"], [*grid_rows(folder)]),
    }
    print("# Further figures for the papers' claims\n")
    print("Made by `scripts/claims.py`. The 95% intervals are not corrected for their number.")
    for heading, table in sections.items():
        print(f"\n## {heading}\n\n{table.markdown()}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
