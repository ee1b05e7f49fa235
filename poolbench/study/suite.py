"""Judges the tasks of a call together, and joins them into one table. A study is one task."""

from dataclasses import dataclass, field

from ..results.study import Judged
from ..results.suite import Cell, Column, Suite
from ..verdicts.rule import Difference, judge_together
from .summary import ScoredTask, summarise

PRIMARY = "accuracy"  # the measure of the published tables


@dataclass(frozen=True)
class PublishedRows:
    """What a packaged table adds to the tasks of a call."""

    columns: dict[str, Column] = field(default_factory=dict)  # by task, without the call's pools
    not_placed: dict[str, str] = field(default_factory=dict)  # by task, the reason
    baseline_scores: dict[str, float | None] = field(default_factory=dict)
    other_contrasts: int = 0  # of the table's other tasks, so that its verdicts hold

    def cells(self, task: str) -> list[Cell]:
        cells = self.columns[task].cells if task in self.columns else []
        return [cell for cell in cells if cell.contrast]

    def differences(self, task: str) -> list[Difference]:
        return [
            Difference(
                candidate=judged.candidate,
                baseline=judged.baseline,
                baseline_score=self.baseline_scores[task],
                interval=judged.difference,
                p=judged.p,
                broken_runs=judged.broken_runs,
            )
            for cell in self.cells(task)
            if (judged := cell.contrast)
        ]


def judge_measure(
    measure: str,
    tasks: dict[str, ScoredTask],
    margin: float | None,
    published: PublishedRows,
    missing: dict[str, str],
    undecided: int,
) -> dict[str, list[Judged]]:
    """By task, under one correction. `undecided` counts the contrasts of the `missing` tasks."""
    tables = {key: task.scores[measure].differences(task.contrasts) for key, task in tasks.items()}
    if measure == PRIMARY:
        tables = {key: tables.get(key, []) + published.differences(key) for key in tasks | missing}
        undecided += published.other_contrasts
    return judge_together(tables, margin, undecided)


def judge_tasks(
    name: str,
    command: str,
    tasks: dict[str, ScoredTask],
    margin: float | None,
    published: PublishedRows,
    missing: dict[str, str],
    undecided: int,
) -> Suite:
    verdicts: dict[str, dict[str, list[Judged]]] = {task: {} for task in tasks}
    for measure in dict.fromkeys(name for task in tasks.values() for name in task.scores):
        for key, judged in judge_measure(
            measure, tasks, margin, published, missing, undecided
        ).items():
            verdicts.setdefault(key, {})[measure] = judged

    contrasts = undecided + published.other_contrasts
    contrasts += sum(len(by_measure[PRIMARY]) for by_measure in verdicts.values())
    studies, columns = [], []
    for key, task in tasks.items():
        count, judged = len(task.contrasts), verdicts[key][PRIMARY]
        trained = verdicts[key] | {PRIMARY: judged[:count]}
        p_values: dict[str, list[float]] = {}
        for by_measure in (verdicts | {key: {PRIMARY: judged[count:]}}).values():
            for measure, table in by_measure.items():
                if table:
                    p_values[measure] = sorted(p_values.get(measure, []) + [j.p for j in table])
        studies.append(summarise(task, command, trained, margin, contrasts - count, p_values))
        added = [
            cell.model_copy(update={"published": True, "contrast": new, "verdict": new.verdict})
            for cell, new in zip(published.cells(key), judged[count:], strict=True)
        ]
        columns.append(Column.of(studies[-1], task.data_digest, added))
    descriptions = {study.description for study in studies}
    return Suite(
        name=name,
        description=descriptions.pop() if len(descriptions) == 1 else None,
        command=command,
        margin=margin,
        contrasts=contrasts,
        columns=columns,
        missing=missing,
        not_placed=published.not_placed,
        published_on=[*{c.environment: None for c in published.columns.values() if c.cells}],
        tasks=studies,
    )
