"""From the answers of runs to a measure's table of scores."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ..results.study import BrokenRuns
from ..verdicts.scores import Sampling, Scores
from .base import Answers, Measure


@dataclass(frozen=True)
class Answered:
    """By pool and finished seed, the answers of its run, or of its runs of all folds."""

    by_pool: Mapping[str, Mapping[int, list[Answers]]]
    broken_runs: Mapping[str, BrokenRuns] = field(default_factory=dict)
    folds: int | None = None
    same_images: bool = False  # whether a seed's folds all answered the same images
    max_seeds: int | None = None

    @property
    def labels(self) -> np.ndarray:
        """Of the test images. If no run finished there are none."""
        return np.concatenate([np.empty(0, int), *(fold.labels for fold in self._one_seed)])

    @property
    def sampling(self) -> Sampling:
        groups = [fold.groups for fold in self._one_seed if fold.groups is not None]
        return Sampling(self.folds, np.concatenate(groups) if groups else None, self.max_seeds)

    @property
    def _one_seed(self) -> list[Answers]:
        """A seed's answers, which cover each image once. One that has groups is preferred."""
        seeds = [folds for by_seed in self.by_pool.values() for folds in by_seed.values()]
        folds = max(seeds, key=lambda folds: folds[0].groups is not None, default=[])
        return folds[:1] if self.same_images else folds

    def scores(self, measure: Measure) -> Scores:
        """Of the pools whose finished runs all have the measure, at the first one's strengths."""
        labels, by_pool, strengths = self.labels, {}, None
        objective = self._one_seed[0].objective.name if len(labels) else None
        is_unsuitable = measure.objective not in (None, objective)
        if is_unsuitable or (len(labels) and not measure.applies_to(labels)):
            return Scores({})
        for pool, seeds in self.by_pool.items():
            runs = [run for folds in seeds.values() for run in folds]
            tables = {seed: [*map(measure.scores, folds)] for seed, folds in seeds.items()}
            if any(table is None for folds in tables.values() for table in folds):
                continue
            if runs and strengths is None:
                strengths = measure.strengths(runs[0])
            if all(measure.strengths(run) == strengths for run in runs):
                by_pool[pool] = {seed: self._joined(folds) for seed, folds in tables.items()}
        weights = measure.weights(labels) if len(labels) else None
        are_shares = objective != "segmentation"
        return Scores(
            by_pool,
            self.sampling,
            self.broken_runs,
            weights,
            strengths or (),
            are_shares=are_shares,
        )

    def _joined(self, folds: list) -> np.ndarray:
        return np.mean(folds, axis=0) if self.same_images else np.concatenate(folds, axis=-1)
