"""Arms (one pool under one setting, over seeds), and the contrasts between them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..config.pool_list import parse_pools
from ..errors import InputError, suggest
from ..profiling.cases import Subject
from ..storage import Document, digest
from ..training.folder import Run


@dataclass(frozen=True)
class Arm:
    name: str
    runs: list[Run]  # by seed

    @property
    def finished(self) -> dict[int, Run]:
        return {run.spec.seed: run for run in self.runs if run.record.finished}

    @property
    def settings(self) -> Document:
        return _settings(self.runs[0])

    @property
    def subject(self) -> Subject:
        spec, data = self.runs[0].spec, self.runs[0].record.data
        pool = spec.pool.model_copy(update={"label": self.name})
        return Subject(pool, spec.model, spec.train, data.image_shape, len(data.classes))


def correctness(run: Run) -> np.ndarray:
    """(images,): whether the kept weights get each test image right."""
    return np.asarray(run.predictions == run.arrays["labels"])


def _settings(run: Run) -> Document:
    return {key: value for key, value in run.spec.settings.items() if key != "seed"}


def open_arms(paths: list[Path]) -> list[Arm]:
    """Group stored runs: those that differ in nothing but the seed are one arm."""
    unique = {path.resolve(): path for path in paths}.values()
    runs = [Run.open(path).require_finished() for path in unique]
    groups: dict[str, dict[int, Run]] = {}
    for run in runs:
        if run.record.data.test_hash != runs[0].record.data.test_hash:
            raise InputError(
                f"{runs[0].folder.path} and {run.folder.path} were scored on different test data, "
                "so they cannot be compared. Train them on the same data, with the same "
                "data.test, data.test_limit and data.split_seed."
            )
        twin = groups.setdefault(digest(_settings(run)), {}).setdefault(run.spec.seed, run)
        if twin is not run:
            raise InputError(
                f"{twin.folder.path} and {run.folder.path} are the same run, which would "
                "count twice. Leave one out."
            )
    members = [[group[seed] for seed in sorted(group)] for group in groups.values()]
    firsts = [group[0] for group in members]
    return [Arm(_distinct_name(group[0], firsts), group) for group in members]


def _distinct_name(run: Run, firsts: list[Run]) -> str:
    label = run.spec.pool.label
    namesakes = [_settings(other) for other in firsts if other.spec.pool.label == label]
    own = [f"{k}={v}" for k, v in _settings(run).items() if any(s.get(k) != v for s in namesakes)]
    return f"{label} ({', '.join(own)})" if own else label


def choose_contrasts(
    names: list[str], listed: list[list[str]], versus: str | None
) -> list[tuple[str, str]]:
    """(candidate, baseline) pairs: against `versus`, else as listed, else against the first."""
    if versus is not None or not listed:
        baseline = names[0] if versus is None else _named(versus, names, "--versus")
        return [(name, baseline) for name in names if name != baseline]
    pairs = [(_named(a, names, "contrasts"), _named(b, names, "contrasts")) for a, b in listed]
    for number, (candidate, baseline) in enumerate(pairs):
        if candidate == baseline or {candidate, baseline} in map(set, pairs[:number]):
            raise InputError(
                f"contrasts: [{candidate}, {baseline}] repeats a pool or an earlier pair. Drop it."
            )
    return pairs


def _named(text: str, names: list[str], origin: str) -> str:
    if text in names:
        return text
    label = ",".join(pool.label for pool in parse_pools(text, origin))
    if label not in names:
        raise InputError(
            f"{origin}: {text} is not among the pools compared. {suggest(text, names)}"
        )
    return label
