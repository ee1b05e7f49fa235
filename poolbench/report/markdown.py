"""Templates whose every value is escaped, so that users' names stay text."""

import math
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from ..storage import write_atomically
from . import formats

MOST_COLUMNS = 6  # of pools in one table
_SPECIAL = re.compile(r"[\\`*\[\]<>|$&~#]|(?<![^\W_])_|_(?![^\W_])")


class Markdown(str):
    """Text that is already Markdown."""


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    text_columns: int = 1  # the first so many are aligned left, the rest right

    @classmethod
    def of(cls, rows: list[dict[str, str]], text_columns: int = 1) -> "Table":
        """From rows whose cells are by heading. A cell that a row lacks is empty."""
        header = list(dict.fromkeys(heading for row in rows for heading in row))
        return cls(header, [[row.get(name, "") for name in header] for row in rows], text_columns)

    def markdown(self) -> Markdown:
        rule = ["---" if i < self.text_columns else "---:" for i in range(len(self.header))]
        lines = [[*map(escape, self.header)], rule, *([*map(escape, row)] for row in self.rows)]
        return Markdown("\n".join(f"| {' | '.join(cells)} |" for cells in lines))

    def in_parts(self, most: int) -> list["Table"]:
        """Even parts of at most so many columns beside the text columns, which each repeats."""
        text, width = self.text_columns, len(self.header) - self.text_columns
        step = math.ceil(width / math.ceil(width / most))
        parts = (
            [[*row[:text], *row[start : start + step]] for row in (self.header, *self.rows)]
            for start in range(text, len(self.header), step)
        )
        return [Table(header, rows, text) for header, *rows in parts]


def escape(value: Any) -> str:
    if isinstance(value, Table):
        return value.markdown() if value.rows else ""
    if isinstance(value, Markdown):
        return value
    return _SPECIAL.sub(r"\\\g<0>", " ".join(str(value).split()))


def code_block(text: str) -> Markdown:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return Markdown(f"{fence}\n{text.rstrip()}\n{fence}")


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("poolbench.report"),
        finalize=escape,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    shown = (formats.percent, formats.size, formats.machine, code_block)
    environment.filters |= {function.__name__: function for function in shown}
    environment.filters["counted"] = formats.count
    return environment


def render(template: str, **values: Any) -> Markdown:
    text = _templates().get_template(f"{template}.md.j2").render(**values)
    return Markdown(re.sub(r"\n{3,}", "\n\n", f"{text.strip()}\n"))


def write_report(path: Path, template: str, **values: Any) -> None:
    write_atomically(path, render(template, **values).encode(errors="replace"))
