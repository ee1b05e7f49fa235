"""Runs grouped for judging: by pool and setting, and then by seed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..measures.base import Answers
from ..measures.scoring import Answered
from ..results.run import DataRecord, Run, Status
from ..results.spec import Settings
from ..storage import digest
from ..timing.cases import Subject
from ..verdicts.scores import Scores


def joint_hash(by_fold: list[str]) -> str:
    return digest(by_fold) if len(by_fold) > 1 else by_fold[0]


@dataclass(frozen=True)
class SeedRuns:
    """One seed's run, or under cross-validation its runs of all folds, read as one."""

    runs: list[Run]

    @property
    def seed(self) -> int:
        return self.runs[0].spec.seed

    @property
    def finished(self) -> bool:
        return all(run.finished for run in self.runs)

    @property
    def status(self) -> Status:
        if not self.finished:
            return "failed"
        return "diverged" if any(run.status == "diverged" for run in self.runs) else "done"

    @property
    def data(self) -> DataRecord:
        """The first fold's, but with the test images of all."""
        records = [run.data for run in self.runs]
        test_hash = joint_hash([record.test_hash for record in records])
        together = {
            "test": sum(record.test for record in records),
            "test_hash": test_hash,
            "test_groups": sum(record.test_groups or 0 for record in records) or None,
        }
        return records[0].model_copy(update=together)

    @cached_property
    def labels(self) -> np.ndarray:
        return np.concatenate([run.labels for run in self.runs])

    def losses(self) -> np.ndarray:
        return np.concatenate([run.arrays["losses"] for run in self.runs])

    def predictions(self, epoch: int | None = None) -> np.ndarray:
        """(images,): after `epoch`, or of the kept weights."""
        return np.concatenate([run.predictions(epoch) for run in self.runs])

    def correctness(self, epoch: int | None = None) -> np.ndarray:
        """(images,) floats."""
        return np.concatenate([Answers.of(run).score(run.predictions(epoch)) for run in self.runs])

    def by_epoch(self, epochs: int) -> np.ndarray:
        """(epochs, images) predictions."""
        return np.stack([self.predictions(epoch) for epoch in range(1, epochs + 1)])

    def seconds_until(self, epoch: int) -> float:
        """Of training, for one model."""
        return float(np.mean([sum(e.seconds for e in run.epochs[:epoch]) for run in self.runs]))


@dataclass(frozen=True)
class Variant:
    """One pool under one setting, with its runs of all seeds."""

    name: str
    runs: list[Run]

    @cached_property
    def seeds(self) -> list[SeedRuns]:
        ordered = sorted(self.runs, key=lambda run: (run.spec.seed, run.spec.fold))
        return [SeedRuns(list(runs)) for _, runs in groupby(ordered, lambda run: run.spec.seed)]

    @cached_property
    def finished(self) -> dict[int, SeedRuns]:
        return {runs.seed: runs for runs in self.seeds if runs.finished}

    def answers(self, of_run: Callable[[Run], Answers]) -> dict[int, list[Answers]]:
        """By finished seed, those of its folds."""
        return {seed: [*map(of_run, folds.runs)] for seed, folds in self.finished.items()}

    @property
    def settings(self) -> Settings:
        return _settings(self.runs[0])

    @property
    def recipe(self) -> str:
        """Equal for variants that differ in nothing but their pools."""
        return digest({k: v for k, v in self.settings.items() if not k.startswith("pool.")})

    @property
    def subject(self) -> Subject:
        spec, data = self.runs[0].spec, self.runs[0].data
        pool = spec.pool.model_copy(update={"label": self.name})
        return Subject(
            pool, spec.model, spec.train, data.image_shape, len(data.classes), data.train
        )


def scores_of(
    variants: list[Variant],
    per_image: Callable[[SeedRuns], np.ndarray],
    answered: Answered,
    images: np.ndarray | slice = slice(None),
) -> Scores:
    """Any value that each seed has for each test image, on the chosen `images`."""
    by_pool = {
        variant.name: {seed: per_image(runs)[images] for seed, runs in variant.finished.items()}
        for variant in variants
    }
    return Scores(by_pool, answered.sampling.of_items(images), answered.broken_runs)


def open_variants(folders: list[Path]) -> list[Variant]:
    """Group stored runs: those that differ in nothing but the seed and the fold are one variant."""
    unique = {folder.resolve(): folder for folder in folders}.values()
    groups: dict[str, dict[str, Run]] = {}
    for run in (Run.open(folder).require_finished() for folder in unique):
        for other in (next(iter(group.values())) for group in groups.values()):
            run = run.model_copy(update={"spec": run.spec.matched_to(other.spec)})
        same = groups.setdefault(digest(_settings(run)), {}).setdefault(run.spec.key, run)
        if same is not run:
            raise InputError(
                f"{same.folder} and {run.folder} are the same run, which would count twice. "
                "Leave one out."
            )
    members = [list(group.values()) for group in groups.values()]
    variants = [Variant(_distinct_name(runs[0], [m[0] for m in members]), runs) for runs in members]
    for seed in (seed for variant in variants for seed in variant.seeds):
        _check_comparable(seed, variants[0].seeds[0])
    return variants


def _settings(run: Run) -> Settings:
    return {key: value for key, value in run.spec.settings.items() if key not in ("seed", "fold")}


def _check_comparable(seed: SeedRuns, first: SeedRuns) -> None:
    run = seed.runs[0]
    if len(seed.runs) < len(run.spec.data.each_fold):
        raise InputError(
            f"{run.folder} is one of {run.spec.data.folds} folds, of which "
            f"{len(seed.runs)} are given. Give every fold of each pool and seed."
        )
    if seed.data.test_hash != first.data.test_hash:
        raise InputError(
            f"{first.runs[0].folder} and {run.folder} were scored on different test data, so they "
            "cannot be compared. Train them on the same data, held out the same way."
        )


def _distinct_name(run: Run, firsts: list[Run]) -> str:
    label = run.spec.pool.label
    same_label = [_settings(other) for other in firsts if other.spec.pool.label == label]
    distinct = [
        f"{k}={v}" for k, v in _settings(run).items() if any(s.get(k) != v for s in same_label)
    ]
    return f"{label} ({', '.join(distinct)})" if distinct else label
