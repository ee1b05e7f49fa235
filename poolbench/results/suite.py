"""`suite.json`: the studies of several tasks, and their table of pools by tasks."""

import statistics
from collections.abc import Sequence
from typing import Any, Literal, Self

from . import migrations
from .base import Interval, Model, StoredModel, Verdict
from .environment import Environment
from .study import BrokenRuns, Judged, Study


class Cell(Model):
    """One pool in one task."""

    pool: str
    verdict: Verdict | Literal["baseline"] | None
    contrast: Judged | None  # on accuracy
    accuracy: Interval
    deviation: float | None  # the standard deviation of the seeds' accuracies
    seeds: int
    parameters: int | None
    flops: int | None = None  # of the forward pass for one image
    time_ratio: Interval  # the network's forward time, over its time with max pooling
    broken_runs: BrokenRuns = {}  # the pool's own
    published: bool = False  # whether it comes from a packaged table, and was measured elsewhere

    @property
    def marked_runs(self) -> BrokenRuns:
        """Those that its verdict rests on: its own, and its baseline's."""
        return self.contrast.broken_runs if self.contrast else self.broken_runs

    @property
    def difference(self) -> Interval:
        return self.contrast.difference if self.contrast else Interval()


class Column(Model):
    task: str
    cells: list[Cell]
    test_images: int
    data_digest: str | None = None  # by which another copy of the data is known
    environment: Environment
    primary: str = "accuracy"  # the measure of its cells

    @classmethod
    def of(
        cls, study: Study, data_digest: str | None = None, published: Sequence[Cell] = ()
    ) -> Self:
        contrasts = study.by_candidate(study.contrasts)
        cells = [
            Cell(
                pool=pool.name,
                verdict=pool.verdict,
                contrast=Judged(**dict(own)) if (own := contrasts.get(pool.name)) else None,
                accuracy=pool.accuracy,
                deviation=statistics.stdev(pool.accuracies) if len(pool.accuracies) > 1 else None,
                seeds=len(pool.accuracies),
                broken_runs=pool.broken_runs,
                parameters=pool.parameters,
                flops=pool.flops,
                time_ratio=pool.cost.network.ratio_to_max if pool.cost.network else Interval(),
            )
            for pool in study.pools
        ]
        return cls(
            task=study.name,
            cells=[*cells, *published],
            test_images=study.data.test,
            data_digest=data_digest,
            environment=study.environments[0],
            primary=study.primary,
        )

    @property
    def contrasts(self) -> list[Judged]:
        return [cell.contrast for cell in self.cells if cell.contrast]

    def cell(self, pool: str) -> Cell | None:
        return next((cell for cell in self.cells if cell.pool == pool), None)


def ranked_pools(columns: list[Column], baselines_first: bool = True) -> list[str]:
    """By their mean difference over the tasks, best first."""

    def rank(pool: str) -> tuple[bool, bool, float]:
        cells = [cell for column in columns if (cell := column.cell(pool))]
        means = [cell.difference.mean for cell in cells if cell.difference.mean is not None]
        is_baseline = all(cell.verdict == "baseline" for cell in cells)
        return (
            not (is_baseline and baselines_first),
            not (means or is_baseline),
            -statistics.fmean(means or [0]),
        )

    return sorted(dict.fromkeys(cell.pool for own in columns for cell in own.cells), key=rank)


class Suite(StoredModel):
    format: str = "poolbench suite"
    format_version: int = 2
    name: str
    description: str | None
    command: str
    margin: float | None  # as it was given
    contrasts: int  # that Holm's correction covers
    columns: list[Column]
    missing: dict[str, str] = {}  # by task, why it has no result
    not_placed: dict[str, str] = {}  # by task, why the published rows are not shown
    published_on: list[Environment] = []  # where those rows were measured
    tasks: list[Study]

    @classmethod
    def migrate(cls, stored: dict[str, Any]) -> None:
        migrations.migrate_suite(stored)
