"""How often a verdict on mean IoU is false, for two pools whose true mean IoU is equal.

Usage: python scripts/simulate_miou.py [TRIALS]

docs/segmentation.md has the results.
"""

import sys
from functools import cache

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from poolbench.objectives import SEGMENTATION
from poolbench.report.markdown import Table
from poolbench.verdicts.rule import LARGEST_DEFAULT_MARGIN, verdict
from poolbench.verdicts.scores import Scores

# By class: the share of images that have it, its usual pixels there, and the logit of its recall.
PRESENCE = np.array([1.0, 0.9, 0.6, 0.3, 0.1, 0.03])
PIXELS = np.array([6000, 3000, 1000, 400, 300, 300])
RECALL = np.array([3.0, 2.5, 1.5, 1.0, 0.5, 0.0])
IS_RARE = PRESENCE <= 0.1
# The spreads of that logit.
OF_IMAGE, OF_POOL_AND_IMAGE, OF_RUN, OF_RUN_AND_IMAGE = 1.0, 0.5, 0.05, 0.3
RARE_LEAD = 0.5  # in logits, of a pool that is better on the rare classes and worse on the others


def draw(random: np.random.Generator, images: int, seeds: int, lead: np.ndarray) -> np.ndarray:
    """(2 pools, seeds, images, 3, classes) records. The second pool's logits have `lead` added."""
    shape = images, len(PRESENCE)
    true = np.round((random.random(shape) < PRESENCE) * PIXELS * random.lognormal(0, 0.7, shape))
    logits = RECALL + np.stack([0 * lead, lead])[:, None, None] + random.normal(0, OF_IMAGE, shape)
    logits = logits + random.normal(0, OF_POOL_AND_IMAGE, (2, 1, *shape))
    logits = logits + random.normal(0, OF_RUN, (2, seeds, 1, 1))
    logits = logits + random.normal(0, OF_RUN_AND_IMAGE, (2, seeds, *shape))
    found = np.round(true * expit(logits))
    # A missed pixel goes to another class, in proportion to that class's size.
    mistaken = PRESENCE * PIXELS * (1 - np.eye(len(PRESENCE)))
    predicted = found + np.round((true - found) @ (mistaken / mistaken.sum(1, keepdims=True)))
    return np.stack(np.broadcast_arrays(found, predicted, true), -2)


@cache
def traded_lead() -> np.ndarray:
    """A lead on the rare classes, and the loss on the others that leaves mean IoU equal."""

    def gap(loss: float) -> float:
        # The same draws with and without the lead, so that little noise is left in the gap.
        levels = []
        for lead in (np.where(IS_RARE, RARE_LEAD, -loss), np.zeros(len(IS_RARE))):
            found, predicted, true = draw(np.random.default_rng(0), 100_000, 1, lead)[1, 0].sum(0)
            levels.append(np.mean(found / (predicted + true - found)))
        return float(levels[0] - levels[1])

    return np.where(IS_RARE, RARE_LEAD, -brentq(gap, 0, 1, xtol=1e-3))


def decided_share(images: int, seeds: int, lead: np.ndarray, trials: int) -> float:
    """The share of studies whose verdict is better or worse."""
    random, decided = np.random.default_rng([images, seeds]), 0
    for _ in range(trials):
        tables = SEGMENTATION.item_scores(draw(random, images, seeds, lead), np.zeros(images))
        scores = Scores({"old": dict(enumerate(tables[0])), "new": dict(enumerate(tables[1]))})
        found = scores.difference("new", "old")
        decided += verdict(found.interval, found.p, LARGEST_DEFAULT_MARGIN) in ("better", "worse")
    return decided / trials


def main(trials: str = "1000") -> None:
    leads = {"alike": np.zeros(len(IS_RARE)), "better on rare classes": traded_lead()}
    sizes = 30, 100, 300, 1000
    rows = [
        [name, str(seeds), *(f"{decided_share(n, seeds, lead, int(trials)):.1%}" for n in sizes)]
        for name, lead in leads.items()
        for seeds in (3, 10)
    ]
    print(
        Table(["The second pool is", "Seeds", *(f"{n:,} images" for n in sizes)], rows).markdown()
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
