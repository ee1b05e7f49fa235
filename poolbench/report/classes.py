"""The tables of a comparison that go class by class."""

import numpy as np

from ..storage import Document
from . import formats
from .markdown import Table

MOST_LISTED = 40


def measure_table(pools: list[Document]) -> Table | None:
    if not pools or len(pools[0]["per_class"]) > MOST_LISTED:
        return None

    def cell(measures: Document) -> str:
        shares = (measures[key] for key in ("precision", "recall", "f1"))
        return " / ".join(formats.MISSING if s is None else f"{s:.2f}" for s in shares)

    by_class = zip(*(pool["per_class"] for pool in pools), strict=True)
    rows = [[row[0]["name"], *map(cell, row)] for row in by_class]
    return Table(["Class", *(pool["name"] for pool in pools)], rows)


def commonest_errors(confusions: dict[str, list[list[int]]], classes: list[str]) -> Table:
    rows = []
    for name, counts in confusions.items():
        errors = np.array(counts)
        np.fill_diagonal(errors, 0)
        worst = (divmod(i, len(classes)) for i in np.argsort(-errors, None, kind="stable")[:3])
        pairs = [f"{classes[i]} as {classes[j]} ({errors[i, j]})" for i, j in worst if errors[i, j]]
        rows.append([name, ", ".join(pairs) or "none"])
    return Table(["Pool", "Commonest errors, over all seeds"], rows, text_columns=2)


def change_table(snapshot: Document) -> Table:
    def cell(changes: list[Document]) -> str:
        return "; ".join(f"{c['class']} {formats.points_interval(c)}" for c in changes) or "none"

    rows = [
        [found["candidate"], found["baseline"], cell(found["gains"]), cell(found["losses"])]
        for found in snapshot["changes"]
    ]
    return Table(["Candidate", "Baseline", "Gains most", "Loses most"], rows, text_columns=4)


def group_table(snapshot: Document) -> Table:
    rows = [[found["group"], *formats.verdict_cells(found)] for found in snapshot["groups"]]
    header = ["Classes", "Candidate", "Baseline", "Verdict", "Difference, points", "p after Holm"]
    return Table(header, rows, text_columns=4)


def pair_table(pairs: list[Document]) -> Table:
    def mean_count(pair: Document, pool: str) -> str:
        counts = pair["confusions"][pool]["mean"]
        return formats.MISSING if None in counts else f"{np.mean(counts):.1f}"

    def more_confused(pair: Document, told_apart: Document) -> str:
        ends = {"mean": told_apart["mean"], "low": told_apart["high"], "high": told_apart["low"]}
        counts = {k: None if v is None else -v * pair["images"] for k, v in ends.items()}
        return formats.signed_interval(counts, decimals=1)

    rows = [
        [
            " and ".join(pair["classes"]),
            *(found[key] for key in ("candidate", "baseline", "verdict")),
            " and ".join(mean_count(pair, found[side]) for side in ("candidate", "baseline")),
            more_confused(pair, found["difference"]),
            formats.corrected_p(found),
        ]
        for pair in pairs
        for found in pair["contrasts"]
    ]
    header = ["Classes", "Candidate", "Baseline", "Verdict", "Confusions an epoch", "Difference"]
    return Table([*header, "p after Holm"], rows, text_columns=4)
