"""Which classes a pool helps: chosen pairs epoch by epoch, and all classes at chosen epochs."""

from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from ..config.schema import ReportConfig
from ..data.dataset import find_classes
from ..measures.scoring import Answered
from ..results.run import confusion
from ..results.study import ClassPair, JudgedGroup, RecallChange, RecallChanges, Snapshot
from ..verdicts.rule import judge_together
from ..verdicts.scores import Contrasts, Scores
from .convergence import band
from .variants import SeedRuns, Variant, scores_of

MOST_CHANGED = 3  # classes named for gains, and for losses


@dataclass(frozen=True)
class ClassAnalysis:
    """Its verdicts have corrections of their own, since classes belong to one task of a suite."""

    variants: list[Variant]
    contrasts: Contrasts
    answered: Answered
    epochs: int
    margin: float | None

    @property
    def classes(self) -> list[str]:
        return self.variants[0].seeds[0].data.classes

    def pairs(self, config: ReportConfig) -> list[ClassPair]:
        """An image is confused when it is taken for the pair's other class, either way round."""
        chosen = [find_classes(names, self.classes, "report.pairs") for names in config.pairs]

        def confused(two: list[int], seed: SeedRuns) -> np.ndarray:  # (epochs, images)
            is_swapped = seed.by_epoch(self.epochs) == sum(two) - seed.labels
            return np.asarray(is_swapped & np.isin(seed.labels, two))

        def told_apart(two: list[int], seed: SeedRuns) -> np.ndarray:
            return np.asarray(1 - confused(two, seed).mean(axis=0))

        images = [np.isin(self.answered.labels, two) for two in chosen]
        scores = [
            scores_of(self.variants, partial(told_apart, two), self.answered, members)
            for two, members in zip(chosen, images, strict=True)
        ]
        tables = {place: table.differences(self.contrasts) for place, table in enumerate(scores)}
        verdicts = judge_together(tables, self.margin)
        return [
            ClassPair(
                classes=[self.classes[label] for label in two],
                images=int(images[place].sum()),
                confusions={
                    v.name: band(
                        [confused(two, s).sum(1) for s in v.finished.values()], self.epochs
                    )
                    for v in self.variants
                },
                contrasts=verdicts[place],
            )
            for place, two in enumerate(chosen)
        ]

    def snapshots(self, config: ReportConfig) -> list[Snapshot]:
        """The classes with the kept weights (epoch None), and after each of the chosen epochs."""
        shown = [None, *sorted({min(epoch, self.epochs) for epoch in config.epochs})]
        groups = {
            k: find_classes(v, self.classes, "report.groups") for k, v in config.groups.items()
        }
        # The chosen epochs replace the kept one, which is often among them and would count twice.
        tables = {
            (epoch, group): self._recalls(self.variants, groups[group], epoch).differences(
                self.contrasts
            )
            for epoch, group in product(shown[1:] or shown, groups)
        }
        verdicts = judge_together(tables, self.margin)
        return [
            Snapshot(
                epoch=epoch,
                confusions={
                    v.name: summed_confusion(v, epoch).tolist() for v in self.variants if v.finished
                },
                changes=[self._most_changed(*pair, epoch) for pair in self.contrasts],
                groups=[
                    JudgedGroup(**dict(judged), group=group, classes=config.groups[group])
                    for group in groups
                    for judged in verdicts.get((epoch, group), [])
                ],
            )
            for epoch in shown
        ]

    def _recalls(self, variants: list[Variant], labels: list[int], epoch: int | None) -> Scores:
        images = np.isin(self.answered.labels, labels)
        return scores_of(variants, lambda seed: seed.correctness(epoch), self.answered, images)

    def _most_changed(self, candidate: str, baseline: str, epoch: int | None) -> RecallChanges:
        pair = [v for v in self.variants if v.name in (candidate, baseline)]
        labels = self.answered.labels
        seeds = sorted(pair[0].finished.keys() & pair[1].finished.keys())
        right = {v.name: [v.finished[seed].correctness(epoch) for seed in seeds] for v in pair}
        changes = np.zeros(len(self.classes))
        if seeds:
            gained = np.sum(right[candidate], axis=0) - np.sum(right[baseline], axis=0)
            changes = np.bincount(labels, gained) / np.bincount(labels).clip(min=1)

        def change(label: int) -> RecallChange:
            difference = self._recalls(pair, [label], epoch).difference(candidate, baseline)
            return RecallChange(**dict(difference.interval), name=self.classes[label])

        def largest(sign: int) -> list[RecallChange]:
            order = np.argsort(-sign * changes, kind="stable")[:MOST_CHANGED]
            return [change(label) for label in order.tolist() if sign * changes[label] > 0]

        return RecallChanges(
            candidate=candidate, baseline=baseline, gains=largest(1), losses=largest(-1)
        )


def summed_confusion(variant: Variant, epoch: int | None = None) -> np.ndarray:
    seeds = variant.finished.values()
    labels = np.concatenate([seed.labels for seed in seeds])
    predictions = np.concatenate([seed.predictions(epoch) for seed in seeds])
    return confusion(labels, predictions, len(variant.runs[0].data.classes))
