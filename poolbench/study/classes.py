"""Which classes a pool helps: chosen pairs epoch by epoch, and all classes at chosen epochs."""

from functools import partial
from itertools import product

import numpy as np

from ..config.schema import ReportConfig
from ..data.dataset import find_classes
from ..results.run import confusion
from ..results.study import ClassPair, Judged, JudgedGroup, RecallChange, RecallChanges, Snapshot
from ..statistics import Estimate
from .convergence import band
from .judging import Pair, Rule, estimate, interval, judge, names_of, paired_differences
from .variants import SeedRuns, Variant, labels_and_groups

MOST_CHANGED = 3  # classes named for gains, and for losses


def follow_pairs(
    variants: list[Variant], pairs: list[Pair], config: ReportConfig, epochs: int, rule: Rule
) -> list[ClassPair]:
    """An image of two classes is confused when it is taken for the other one, either way round."""
    classes = variants[0].seeds[0].data.classes
    chosen = [find_classes(names, classes, "report.pairs") for names in config.pairs]

    def confused(two: list[int], seed: SeedRuns) -> np.ndarray:  # (epochs, their images)
        own = np.isin(seed.labels, two)
        return np.asarray(seed.by_epoch(epochs)[:, own] == sum(two) - seed.labels[own])

    def told_apart(two: list[int], seed: SeedRuns) -> np.ndarray:
        return np.asarray(1 - confused(two, seed).mean(axis=0))

    labels, _ = labels_and_groups(variants)
    estimates = [
        estimate(paired_differences(pair, partial(told_apart, two)), rule, np.isin(labels, two))
        for two, pair in product(chosen, pairs)
    ]
    verdicts = iter(_judge_apart(pairs * len(chosen), estimates, rule))
    return [
        ClassPair(
            classes=[classes[label] for label in two],
            images=int(np.isin(labels, two).sum()),
            confusions={
                v.name: band([confused(two, seed).sum(1) for seed in v.finished.values()], epochs)
                for v in variants
            },
            contrasts=[next(verdicts) for _ in pairs],
        )
        for two in chosen
    ]


def take_snapshots(
    variants: list[Variant], pairs: list[Pair], config: ReportConfig, epochs: int, rule: Rule
) -> list[Snapshot]:
    """The classes with the kept weights (epoch None), and after each of the chosen epochs."""
    classes = variants[0].seeds[0].data.classes
    shown = [None, *sorted({min(epoch, epochs) for epoch in config.epochs})]
    groups = {k: find_classes(v, classes, "report.groups") for k, v in config.groups.items()}
    # The chosen epochs replace the kept one, which is often among them and would count twice.
    asked = list(product(shown[1:] or shown, groups, pairs))
    labels, _ = labels_and_groups(variants)
    estimates = [
        estimate(
            paired_differences(pair, partial(_right, groups[group], epoch)),
            rule,
            np.isin(labels, groups[group]),
        )
        for epoch, group, pair in asked
    ]
    verdicts = _judge_apart([pair for *_, pair in asked], estimates, rule)
    return [
        Snapshot(
            epoch=epoch,
            confusions={
                v.name: summed_confusion(v, epoch).tolist() for v in variants if v.finished
            },
            changes=[_most_changed(pair, classes, epoch, rule) for pair in pairs],
            groups=[
                JudgedGroup(**dict(judged), group=group, classes=config.groups[group])
                for (at, group, _), judged in zip(asked, verdicts, strict=True)
                if at == epoch
            ],
        )
        for epoch in shown
    ]


def summed_confusion(variant: Variant, epoch: int | None = None) -> np.ndarray:
    seeds = variant.finished.values()
    labels = np.concatenate([seed.labels for seed in seeds])
    predictions = np.concatenate([seed.predictions(epoch) for seed in seeds])
    return confusion(labels, predictions, len(variant.runs[0].data.classes))


def _judge_apart(pairs: list[Pair], estimates: list[Estimate | None], rule: Rule) -> list[Judged]:
    """With a correction of their own, since classes belong to one task of a suite."""
    return judge(names_of(pairs), estimates, Rule(rule.margin))


def _right(labels: list[int], epoch: int | None, seed: SeedRuns) -> np.ndarray:
    return np.asarray(seed.correctness(epoch)[np.isin(seed.labels, labels)])


def _most_changed(pair: Pair, classes: list[str], epoch: int | None, rule: Rule) -> RecallChanges:
    table = paired_differences(pair, lambda seed: seed.correctness(epoch))
    labels = next(iter(pair[0].finished.values())).labels if table.size else np.empty(0, int)
    members = {classes[label]: labels == label for label in np.unique(labels)}
    changes = [
        RecallChange(**dict(interval(estimate(table[:, images], rule, images), 1.0)), name=name)
        for name, images in members.items()
    ]
    changes.sort(key=lambda change: -abs(change.mean or 0))

    def largest(sign: int) -> list[RecallChange]:
        return [change for change in changes if sign * (change.mean or 0) > 0][:MOST_CHANGED]

    return RecallChanges(
        candidate=pair[0].name, baseline=pair[1].name, gains=largest(1), losses=largest(-1)
    )
