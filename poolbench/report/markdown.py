"""Templates whose every value is escaped, so that users' names stay text."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from ..errors import InputError
from ..storage import Format, check_writable, write_atomically
from . import formats

SIGNATURE = "<!-- poolbench wrote this {} report, and may overwrite it. -->"
_SPECIAL = re.compile(r"[\\`*\[\]<>|$&~#]|(?<![^\W_])_|_(?![^\W_])")


class Markdown(str):
    """Text that is already Markdown."""


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    text_columns: int = 1  # the first so many are aligned left, the rest right

    def markdown(self) -> Markdown:
        rule = ["---" if i < self.text_columns else "---:" for i in range(len(self.header))]
        lines = [[*map(escape, self.header)], rule, *([*map(escape, row)] for row in self.rows)]
        return Markdown("\n".join(f"| {' | '.join(cells)} |" for cells in lines))


def escape(value: Any) -> str:
    if isinstance(value, Table):
        return value.markdown()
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


def write_report(path: Path, template: str, **values: Any) -> None:
    text = _templates().get_template(f"{template}.md.j2").render(**values)
    text = re.sub(r"\n{3,}", "\n\n", f"{text}\n\n{SIGNATURE.format(template)}\n")
    write_atomically(path, text.encode(errors="replace"))


def claim(report: Path, template: str, document: Path, kind: Format, figures: list[Path]) -> None:
    """Refuse a folder where writing these files would destroy anything but our own report."""
    folder = report.parent
    check_writable(folder)
    if report.name == "report.md" and (folder / "run.json").exists():
        raise InputError(
            f"--out: {folder} is a run folder, with a report of its own. Choose another."
        )
    is_ours = report.is_file() and SIGNATURE.format(template).encode() in report.read_bytes()
    foreign = [] if is_ours else [path for path in (report, *figures) if path.exists()]
    if document.exists() and not (
        document.is_file() and f'"{kind.name}"'.encode() in document.read_bytes()
    ):
        foreign.append(document)
    if foreign:
        raise InputError(
            f"--out: {foreign[0]} is not from this command, and would be lost. Choose another."
        )
