"""The columns of the main table, for the terminal, Markdown, CSV and LaTeX alike."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ..results.base import Interval, with_ends
from ..results.measures import BALANCED, MEASURE_TEXTS, PRIMARY_NAMES
from ..results.study import PoolResult, Study
from ..results.suite import Cell, Column
from . import formats, tuning
from .markdown import Table
from .recommendation import time_ratio

Row = dict[str, object]


@dataclass(frozen=True)
class TableEntry:
    """One pool's entry in one column."""

    title: str | None  # None for a column that only the CSV file has
    text: str = ""
    values: Row = field(default_factory=dict)  # by the CSV file's headings


def main_table(study: Study) -> Table:
    rows = [{entry.title: entry.text for entry in row if entry.title} for row in _rows(study)]
    return Table.of(rows, text_columns=3 if study.tuning else 2)


def terminal_table(study: Study) -> Table:
    """The main table's first columns, within 80 characters. Its times are over the baseline's."""
    rows, judged = [], study.by_candidate(study.contrasts)
    for pool, entries in zip(study.pools, _rows(study), strict=True):
        texts = {entry.title: entry.text for entry in entries if entry.title}
        row: dict[str, str] = {
            title: texts[title] for title in ("Pool", "Setting", "Verdict") if title in texts
        }
        row[MEASURE_TEXTS[study.primary].title] = formats.percent(pool.accuracy.mean)
        row["Difference, points"] = texts["Difference, points"]
        if study.profile:
            ratio = time_ratio(study, judged[pool.name]) if pool.name in judged else Interval()
            row["Network time"] = (
                formats.ratio_interval(ratio).replace(" to ", "-") if ratio.mean else ""
            )
        rows.append(row | {t: texts[t] for t in ("Balanced accuracy", "Its verdict") if t in texts})
    return Table.of(rows, text_columns=3 if study.tuning else 2)


def csv_rows(study: Study, column: Column | None = None) -> list[Row]:
    """`column` is a suite's, which may add published pools."""
    return [
        {heading: value for entry in row for heading, value in entry.values.items()}
        for row in _rows(study, column)
    ]


def texts_of(cell: Cell) -> dict[str | None, str]:
    """By title, for LaTeX and for a suite's table, which show a few of the columns."""
    return {entry.title: entry.text for entry in _of_cell(cell, names_baseline=False)}


def _rows(study: Study, column: Column | None = None) -> Iterator[list[TableEntry]]:
    cells = (column or Column.of(study)).cells
    pools = {pool.name: pool for pool in study.pools}
    names_baseline = len({cell.contrast.baseline for cell in cells if cell.contrast}) > 1
    for cell in cells:
        name, *others = _of_cell(cell, names_baseline, study.primary)
        if cell.published:
            yield [name, *others, TableEntry(None, values={"published": True})]
            continue
        setting = study.tuning and tuning.describe(study.tuning[cell.pool])
        row = [
            name,
            TableEntry("Setting" if setting else None, setting or "", {"setting": setting}),
        ]
        row += [*others, *_of_measures(study, cell.pool), *_of_training(study, pools[cell.pool])]
        yield [*row, TableEntry(None, values={"published": False} if column else {})]


def _of_cell(cell: Cell, names_baseline: bool, primary: str = "accuracy") -> list[TableEntry]:
    judged = cell.contrast
    verdict: str = cell.verdict or "not judged"
    if judged and names_baseline:
        verdict += f" against {judged.baseline}"
    needs = judged.needs if judged else None
    return [
        TableEntry("Pool", cell.pool, {"pool": cell.pool}),
        TableEntry(
            "Verdict",
            formats.marked(verdict, cell.marked_runs),
            {
                "verdict": cell.verdict,
                "diverged_runs": cell.marked_runs.get("diverged", 0),
                "failed_runs": cell.marked_runs.get("failed", 0),
                "baseline": judged and judged.baseline,
            },
        ),
        TableEntry(
            f"Test {PRIMARY_NAMES[primary]}",
            formats.percent_interval(cell.accuracy),
            with_ends(primary, cell.accuracy),
        ),
        TableEntry(
            "Difference, points",
            formats.points_interval(cell.difference) if judged else "",
            {
                **with_ends("difference", cell.difference),
                "p_holm": judged and judged.p_holm,
                "margin": judged and judged.margin,
                "seeds_needed": needs and needs.seeds,
                "images_needed": needs and needs.images,
                "parameters": cell.parameters,
                "network_ratio_to_max": cell.time_ratio.mean,
            },
        ),
    ]


def _of_measures(study: Study, pool: str) -> Iterator[TableEntry]:
    for name, result in study.measures.items():
        if name == study.primary:
            continue
        level = result.pools.get(pool, Interval())
        judged = study.by_candidate(result.contrasts).get(pool)
        is_shown = name == BALANCED
        yield TableEntry(
            "Balanced accuracy" if is_shown else None,
            formats.percent_interval(level),
            with_ends(name, level),
        )
        yield TableEntry(
            "Its verdict" if is_shown else None,
            formats.verdict_and_difference(judged) if judged else "",
            {f"{name}_verdict": judged and judged.verdict},
        )


def _of_training(study: Study, pool: PoolResult) -> Iterator[TableEntry]:
    epochs, missed = pool.to_target.epochs, "never" if pool.per_class else formats.MISSING
    yield TableEntry(
        f"Epochs to {100 * study.target:g}%",
        missed if epochs is None else f"{epochs:g}",
        {"lr": pool.settings["train.lr"], "target": study.target, "epochs_to_target": epochs},
    )
    for part, time in pool.cost:
        values = {
            f"{part}_seconds": time and time.median,
            f"{part}_ratio_to_max": time and time.ratio_to_max.mean,
            f"{part}_layout": time and time.layout,
        }
        if time and time.clock:
            values[f"{part}_clock"] = time.clock
        text = formats.MISSING
        if time:
            text = f"{formats.duration(time.median)}, {formats.ratio_interval(time.ratio_to_max)}"
        yield TableEntry(f"{part.capitalize()} time" if study.profile else None, text, values)
    yield TableEntry(None, values={"flops": pool.flops, "peak_bytes": pool.peak_bytes})
