"""The main table for other programs: CSV with plain numbers, and LaTeX for a paper."""

import csv
import io
import re
from pathlib import Path

from ..results.suite import Column
from ..storage import write_atomically
from .columns import Row
from .latex import as_latex

CSV, LATEX = "table.csv", "table.tex"

# What a spreadsheet would take for a formula, a number, a date or a truth value.
_NOT_TEXT = re.compile(r"\s*([-+=@].*|[\d\s.,:/%e+-]*\d[\d\s.,:/%e+-]*|true|false)", re.I | re.S)


def write_tables(folder: Path, rows: list[Row], columns: list[Column]) -> None:
    write_csv(folder / CSV, rows)
    write_atomically(folder / LATEX, as_latex(columns).encode(errors="replace"))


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
