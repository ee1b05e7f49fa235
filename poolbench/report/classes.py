"""The section of a comparison's report that goes class by class."""

from pathlib import Path

import numpy as np

from ..results.base import Interval
from ..results.score import ClassScore
from ..results.study import ClassPair, RecallChange, Snapshot, Study
from . import formats
from .figures.canvas import Look
from .figures.confusions import confusions
from .figures.curves import pair_confusions
from .markdown import MOST_COLUMNS, Markdown, Table, render
from .measures import verdict_row

MOST_LISTED = 40


def section(figures: Path, study: Study, looks: dict[str, Look], _: object) -> Markdown:
    """Draws its figures too."""
    if study.pairs:
        pair_confusions(figures / "pairs.png", study.pairs, looks)
    for snapshot in study.snapshots:
        name = f"confusions-epoch-{snapshot.epoch}" if snapshot.epoch else "confusions"
        confusions(figures / f"{name}.png", snapshot.confusions, study.data.classes, looks)
    return render(
        "classification",
        study=study,
        class_scores=score_tables(study),
        errors=commonest_errors(study),
        snapshots=[(s, change_table(s), group_table(s)) for s in study.snapshots],
        pairs=pair_table(study.pairs),
    )


def score_tables(study: Study) -> list[Table]:
    scored = {pool.name: pool.per_class for pool in study.pools if pool.per_class}
    if not scored or len(study.data.classes) > MOST_LISTED:
        return []

    def cell(score: ClassScore) -> str:
        shares = (score.precision, score.recall, score.f1)
        return " / ".join(formats.MISSING if share is None else f"{share:.2f}" for share in shares)

    rows = [[row[0].name, *map(cell, row)] for row in zip(*scored.values(), strict=True)]
    return Table(["Class", *scored], rows).in_parts(MOST_COLUMNS)


def commonest_errors(study: Study) -> Table:
    rows, classes = [], study.data.classes
    for name, counts in study.snapshots[0].confusions.items():
        errors = np.array(counts)
        np.fill_diagonal(errors, 0)
        worst = (divmod(i, len(classes)) for i in np.argsort(-errors, None, kind="stable")[:3])
        pairs = [f"{classes[i]} as {classes[j]} ({errors[i, j]})" for i, j in worst if errors[i, j]]
        rows.append([name, ", ".join(pairs) or "none"])
    return Table(["Pool", "Commonest errors, over all seeds"], rows, text_columns=2)


def change_table(snapshot: Snapshot) -> Table:
    def cell(changes: list[RecallChange]) -> str:
        return "; ".join(f"{c.name} {formats.points_interval(c)}" for c in changes) or "none"

    rows = [[c.candidate, c.baseline, cell(c.gains), cell(c.losses)] for c in snapshot.changes]
    return Table(["Candidate", "Baseline", "Gains most", "Loses most"], rows, text_columns=4)


def group_table(snapshot: Snapshot) -> Table:
    return Table.of([{"Classes": j.group} | verdict_row(j) for j in snapshot.groups], 4)


def pair_table(pairs: list[ClassPair]) -> Table:
    def mean_count(pair: ClassPair, pool: str) -> str:
        counts = np.array(pair.confusions[pool].mean, float)
        return formats.MISSING if np.isnan(counts).any() else f"{counts.mean():.1f}"

    def more_confused(pair: ClassPair, told_apart: Interval) -> str:
        ends = (told_apart.mean, told_apart.high, told_apart.low)
        mean, low, high = (None if end is None else -end * pair.images for end in ends)
        return formats.signed_interval(Interval(mean=mean, low=low, high=high), decimals=1)

    rows = [
        [
            " and ".join(pair.classes),
            judged.candidate,
            judged.baseline,
            formats.verdict(judged),
            f"{mean_count(pair, judged.candidate)} and {mean_count(pair, judged.baseline)}",
            more_confused(pair, judged.difference),
            formats.corrected_p(judged),
        ]
        for pair in pairs
        for judged in pair.contrasts
    ]
    header = ["Classes", "Candidate", "Baseline", "Verdict", "Confusions an epoch", "Difference"]
    return Table([*header, "p after Holm"], rows, text_columns=4)
