"""Which classes a pool helps: chosen pairs epoch by epoch, and all classes at chosen epochs."""

from functools import partial
from itertools import product

import numpy as np

from ..config.schema import ReportConfig
from ..data.dataset import find_classes
from ..storage import Document
from ..training.scoring import confusion
from .arms import Arm
from .convergence import band
from .judging import Contrast, difference, interval, judge
from .trials import Trial

MOST_MOVED = 3  # classes named on either side


def follow_pairs(
    arms: list[Arm], contrasts: list[Contrast], config: ReportConfig, epochs: int
) -> list[Document]:
    """An image of a pair is confused when it is taken for the other class, either way round."""
    classes = arms[0].trials[0].data.classes
    pairs = [find_classes(pair, classes, "report.pairs") for pair in config.pairs]

    def confused(pair: list[int], trial: Trial) -> np.ndarray:  # (epochs, the pair's images)
        own = np.isin(trial.labels, pair)
        return np.asarray(trial.by_epoch(epochs)[:, own] == sum(pair) - trial.labels[own])

    def told_apart(pair: list[int], trial: Trial) -> np.ndarray:
        return np.asarray(1 - confused(pair, trial).mean(axis=0))

    verdicts = iter(judge([(c, partial(told_apart, p)) for p, c in product(pairs, contrasts)]))
    finished = [trial for arm in arms for trial in arm.finished.values()]
    return [
        {
            "classes": [classes[label] for label in pair],
            "images": int(np.isin(finished[0].labels, pair).sum()) if finished else 0,
            "confusions": {
                arm.name: band([confused(pair, t).sum(1) for t in arm.finished.values()], epochs)
                for arm in arms
            },
            "contrasts": [next(verdicts) for _ in contrasts],
        }
        for pair in pairs
    ]


def take_snapshots(
    arms: list[Arm], contrasts: list[Contrast], config: ReportConfig, epochs: int
) -> list[Document]:
    """The classes with the kept weights (epoch None), and after each of the chosen epochs."""
    classes = arms[0].trials[0].data.classes
    moments = [None, *sorted({min(epoch, epochs) for epoch in config.epochs})]
    groups = {k: find_classes(v, classes, "report.groups") for k, v in config.groups.items()}
    # The chosen epochs stand in for the kept one, which is often among them and would count twice.
    asked = list(product(moments[1:] or moments, groups, contrasts))
    verdicts = judge([(c, partial(_right, groups[group], epoch)) for epoch, group, c in asked])
    return [
        {
            "epoch": epoch,
            "confusions": {
                arm.name: summed_confusion(arm, epoch).tolist() for arm in arms if arm.finished
            },
            "changes": [_most_changed(contrast, classes, epoch) for contrast in contrasts],
            "groups": [
                {"group": group, "classes": config.groups[group]} | found
                for (moment, group, _), found in zip(asked, verdicts, strict=True)
                if moment == epoch
            ],
        }
        for epoch in moments
    ]


def summed_confusion(arm: Arm, epoch: int | None = None) -> np.ndarray:
    classes = len(arm.trials[0].data.classes)
    counts = [confusion(t.labels, t.predictions(epoch), classes) for t in arm.finished.values()]
    return np.asarray(np.sum(counts, axis=0))


def _right(labels: list[int], epoch: int | None, trial: Trial) -> np.ndarray:
    return np.asarray(trial.correctness(epoch)[np.isin(trial.labels, labels)])


def _most_changed(contrast: Contrast, classes: list[str], epoch: int | None) -> Document:
    changes: list[Document] = [
        {"class": name} | interval(estimate, bound=1.0)
        for label, name in enumerate(classes)
        if (estimate := difference(contrast, partial(_right, [label], epoch)))
    ]
    changes.sort(key=lambda change: -abs(change["mean"]))
    return {
        "candidate": contrast[0].name,
        "baseline": contrast[1].name,
        "gains": [change for change in changes if change["mean"] > 0][:MOST_MOVED],
        "losses": [change for change in changes if change["mean"] < 0][:MOST_MOVED],
    }
