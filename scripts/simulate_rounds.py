"""How often `--seeds auto` errs, and how much it decides, on simulated scores with a known truth.

Usage: python scripts/simulate_rounds.py [errors] [efficiency]

The spreads are those of the leaderboard's runs on CIFAR-10. docs/method.md has the results.
"""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from unittest import mock

import numpy as np
from scipy.special import ndtri

import poolbench
from poolbench.report.markdown import Table
from poolbench.results.study import Judged
from poolbench.statistics import Estimate
from poolbench.verdicts.rule import Difference, judge_together

ACCURACY, MARGIN, MAX_SEEDS = 0.82, 0.005, 12
# Shares of the variance of what decides whether a run gets an image right.
OF_IMAGE, OF_POOL_AND_IMAGE, OF_RUN_AND_IMAGE = 0.82, 0.02, 0.16
SPREAD = 0.0038  # of the accuracy of a pool's runs, on an endless test set
# Each pool's difference from max pooling, in points.
SIX_POOLS = [1.4, -0.3, -2.2, -4.6, -25.0]
ALL_POOLS = [*SIX_POOLS, 0.6, 0.5, 0.2, 0.1, -0.1, -0.2, -0.2, -0.3, -0.5, -1.8, -2.9, -5.9, -9.8]
SPREADS: dict[str, tuple[float, list[float]]] = {
    "equal": (1, [1]),
    "baseline steadier": (0.3, [1, 3]),
    "baseline noisier": (3, [0.3, 1]),
}


class World:
    """One test set, on which any number of runs of each pool can be scored."""

    def __init__(
        self, seed: int, points: Sequence[float], images: int, spreads: str = "equal"
    ) -> None:
        self.random = np.random.default_rng(seed)
        self.truth = {f"pool {n}": gap / 100 for n, gap in enumerate([0, *points])}
        of_baseline, of_others = SPREADS[spreads]
        self.spreads = dict(zip(self.truth, [of_baseline, *of_others * len(points)], strict=False))
        common = self.random.normal(0, math.sqrt(OF_IMAGE), images)
        self.difficulty = {
            pool: self.random.normal(common, math.sqrt(OF_POOL_AND_IMAGE)) for pool in self.truth
        }

    def train(self, pool: str, seeds: int) -> np.ndarray:
        mean, spread = ACCURACY + self.truth[pool], SPREAD * self.spreads[pool]
        accuracies = self.random.normal(mean, spread, (seeds, 1))
        noise = self.random.standard_normal((seeds, len(self.difficulty[pool])), np.float32)
        return self.difficulty[pool] + math.sqrt(OF_RUN_AND_IMAGE) * noise < ndtri(accuracies)


@mock.patch("poolbench.verdicts.rule.needs", lambda *_: None)  # slow advice that decides nothing
def in_rounds(world: World, margin: float = MARGIN) -> tuple[list[Judged], int]:
    """The verdicts, and the runs that they took."""
    scores = {pool: world.train(pool, 2) for pool in world.truth}
    while (found := poolbench.judge(scores, margin=100 * margin, max_seeds=MAX_SEEDS)).more_seeds:
        for pool, seeds in found.more_seeds.items():
            scores[pool] = np.concatenate([scores[pool], world.train(pool, seeds)])
    return found.contrasts, sum(map(len, scores.values()))


@mock.patch("poolbench.verdicts.rule.needs", lambda *_: None)
def by_old_rule(world: World, seeds: int) -> list[Judged]:
    """Version 0.3.0's: fixed and paired seeds, with the residual variance in both terms."""
    baseline, *candidates = world.truth
    theirs, differences = world.train(baseline, seeds), []
    for pool in candidates:
        table = world.train(pool, seeds).astype(float) - theirs
        images = table.shape[1]
        over_seeds = table.mean(1).var(ddof=1) / seeds
        over_images = table.mean(0).var(ddof=1) / images + 1 / images**2
        found = Estimate(table.mean(), seeds, images, over_seeds, over_images)
        differences.append(Difference(pool, baseline, None, found.interval(), found.p_value()))
    return judge_together({"": differences}, MARGIN)[""]


@dataclass(frozen=True)
class Rates:
    false_tables: float  # with a `better` or `worse` that is untrue
    same: float  # of the contrasts, as are the next
    covered: float  # by their intervals
    decided: float
    runs: float


def rates(
    trials: int, points: Sequence[float], images: int, spreads: str, margin: float = MARGIN
) -> Rates:
    outcomes = []
    for seed in range(trials):
        world = World(seed, points, images, spreads)
        contrasts, runs = in_rounds(world, margin)
        truth = np.array(points) / 100
        verdicts = np.array([judged.verdict for judged in contrasts])
        low, high = np.array([(c.difference.low, c.difference.high) for c in contrasts]).T
        is_false = ((verdicts == "better") & (truth <= 0)) | ((verdicts == "worse") & (truth >= 0))
        shares = verdicts == "same", (low <= truth) & (truth <= high), verdicts != "unclear"
        outcomes.append(np.array([is_false.any(), *map(np.mean, shares), runs], float))
    return Rates(*np.mean(outcomes, axis=0))


def decided_by_old_rule(trials: int, points: Sequence[float], images: int, seeds: int) -> float:
    tables = (by_old_rule(World(seed, points, images), seeds) for seed in range(trials))
    return float(np.mean([judged.verdict != "unclear" for table in tables for judged in table]))


def errors() -> Table:
    """Equal pools, and pools that lose the margin. A small test set gets a margin within reach."""
    rows = []
    for (contrasts, trials), images in product(
        [(1, 1000), (5, 300), (18, 120)], [100, 1000, 10000]
    ):
        margin, found = MARGIN if images == 10000 else 1.5 / math.sqrt(images), []
        for spreads in SPREADS:
            equal = rates(trials, [0] * contrasts, images, spreads)
            losing = rates(trials // 3, [-100 * margin] * contrasts, images, spreads, margin)
            found.append((equal.false_tables, losing.same, min(equal.covered, losing.covered)))
        cells = (
            " / ".join(f"{100 * rate:.1f}" for rate in column)
            for column in zip(*found, strict=True)
        )
        rows.append([f"{contrasts}", f"{images:,}", f"{trials:,}", *cells])
    titles = ["Contrasts", "Images", "Trials", "False tables, %", "False `same`, %", "Covered, %"]
    return Table(titles, rows)


def efficiency(trials: int = 100) -> Table:
    rows = []
    for points, images in product([[1.5], SIX_POOLS, ALL_POOLS], [100, 1000, 10000]):
        ours, pools = rates(trials, points, images, "equal"), len(points) + 1
        seeds = round(2 * ours.runs / pools)
        theirs = decided_by_old_rule(trials, points, images, seeds)
        figures = ours.runs, ours.decided * len(points), seeds * pools, theirs * len(points)
        rows.append([f"{len(points)}", f"{images:,}", *(f"{figure:.1f}" for figure in figures)])
    return Table(["Contrasts", "Images", "Runs", "Decided", "0.3.0's runs", "Decided"], rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["errors", "efficiency"]:
        print({"errors": errors, "efficiency": efficiency}[part]().markdown(), flush=True)
