"""The main table for other programs: CSV with plain numbers, and LaTeX for a paper."""

import csv
import io
import re
from pathlib import Path

from ..results.base import Interval
from ..results.study import PoolResult, Study
from ..results.suite import Cell, Column, Suite
from ..storage import write_atomically
from . import tuning
from .latex import as_latex

CSV, LATEX = "table.csv", "table.tex"
Row = dict[str, object]

# What a spreadsheet would take for a formula, a number, a date or a truth value.
_NOT_TEXT = re.compile(r"\s*([-+=@].*|[\d\s.,:/%e+-]*\d[\d\s.,:/%e+-]*|true|false)", re.I | re.S)


def write_tables(folder: Path, rows: list[Row], columns: list[Column], margin: float) -> None:
    write_csv(folder / CSV, rows)
    write_atomically(folder / LATEX, as_latex(columns, margin).encode(errors="replace"))


def write_csv(path: Path, rows: list[Row]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, {column: None for row in rows for column in row})
    writer.writeheader()
    for row in rows:
        writer.writerow(
            {
                column: f"'{cell}" if isinstance(cell, str) and _NOT_TEXT.fullmatch(cell) else cell
                for column, cell in row.items()
            }
        )
    # Without a byte order mark, Excel reads UTF-8 in the local code page.
    write_atomically(path, text.getvalue().encode("utf-8-sig", errors="replace"))


def table_rows(study: Study) -> list[Row]:
    return [_row(study, pool) for pool in study.pools]


def suite_rows(suite: Suite) -> list[Row]:
    rows: list[Row] = []
    for study, column in zip(suite.tasks, suite.columns, strict=True):
        rows += [{"task": study.name, **row, "published": False} for row in table_rows(study)]
        rows += [{"task": study.name, **_published_row(c)} for c in column.cells if c.published]
    return rows


def with_ends(column: str, value: Interval | None = None) -> Row:
    value = value or Interval()
    return {column: value.mean, f"{column}_low": value.low, f"{column}_high": value.high}


def _published_row(cell: Cell) -> Row:
    return {
        "pool": cell.pool,
        "verdict": cell.verdict,
        "baseline": cell.contrast and cell.contrast.baseline,
        **with_ends("accuracy", cell.accuracy),
        **with_ends("difference", cell.difference),
        "p_holm": cell.contrast and cell.contrast.p_holm,
        "parameters": cell.parameters,
        "network_ratio_to_max": cell.time_ratio.mean,
        "published": True,
    }


def _row(study: Study, pool: PoolResult) -> Row:
    contrast = study.by_candidate(study.contrasts).get(pool.name)
    needs = contrast.needs if contrast else None
    row: Row = {
        "pool": pool.name,
        "verdict": pool.verdict,
        "baseline": contrast and contrast.baseline,
        "setting": study.tuning and tuning.describe(study.tuning[pool.name]),
        **with_ends("accuracy", pool.accuracy),
        **with_ends("difference", contrast.difference if contrast else None),
        "p_holm": contrast and contrast.p_holm,
        "seeds_needed": needs and needs.seeds,
        "images_needed": needs and needs.images,
        # These two have their place in every table. Other measures are added at the end.
        **with_ends("consistency"),
        **with_ends("deformed_accuracy"),
        "lr": pool.settings["train.lr"],
        "parameters": pool.parameters,
        "target": study.target,
        "epochs_to_target": pool.to_target.epochs,
    }
    for part, time in pool.cost:
        row[f"{part}_seconds"] = time and time.median
        row[f"{part}_ratio_to_max"] = time and time.ratio_to_max.mean
    row |= {f"{part}_layout": time and time.layout for part, time in pool.cost}
    row |= {f"{part}_clock": time.clock for part, time in pool.cost if time and time.clock}
    row |= {"flops": pool.flops, "peak_bytes": pool.peak_bytes}
    for name, result in study.measures.items():
        judged = study.by_candidate(result.contrasts).get(pool.name)
        row |= with_ends(name, result.pools.get(pool.name))
        row[f"{name}_verdict"] = judged and judged.verdict
    return row
