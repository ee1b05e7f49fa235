"""What commands print: the result on stdout, and errors on stderr."""

import json
import os
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from rich.cells import cell_len

from poolbench.terminal import wrap

if TYPE_CHECKING:
    from poolbench.report.gate import Findings
    from poolbench.report.markdown import Table


def say(text: str) -> None:
    print(wrap(text, sys.stderr), file=sys.stderr, flush=True)


def show(result: object, as_json: bool) -> None:
    from poolbench.api.plan import Plan
    from poolbench.api.results import Result, Run
    from poolbench.config.yaml_text import dump_yaml

    if isinstance(result, Plan):
        plan = result.model_dump()
        config = {"tasks": plan["tasks"]} if result.tasks else plan["config"]
        print(json.dumps(plan) if as_json else dump_yaml(config).rstrip())
        return
    assert isinstance(result, Result)
    if findings := result.findings:
        _append_to_job_summary(findings)
    if as_json:
        if isinstance(result, Run):
            document = result.score.model_dump() if result.finished else {}
            document |= {"run": str(result.folder), "status": result.status}
        else:
            document = result.model_dump()
        print(json.dumps(document | {"report": str(result.report)}, allow_nan=False))
        return
    lines, table = result.overview()
    print(wrap("\n".join(lines), sys.stdout))
    if table:
        show_table(table)
    print(f"Report: {result.report}")


def show_table(table: "Table") -> None:
    """In several parts on a narrow terminal, each of which repeats the text columns."""
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    sizes = [max(map(cell_len, cells)) for cells in zip(table.header, *table.rows, strict=True)]
    text = list(range(table.text_columns))
    parts = [text.copy()]
    for column in range(table.text_columns, len(sizes)):
        if parts[-1] != text and sum(sizes[i] + 2 for i in [*parts[-1], column]) > width + 2:
            parts.append(text.copy())
        parts[-1].append(column)

    def padded(cell: str, column: int) -> str:
        space = " " * (sizes[column] - cell_len(cell))
        return cell + space if column in text else space + cell

    for part in parts:
        print()
        for row in (table.header, ["-" * size for size in sizes], *table.rows):
            print(wrap("  ".join(padded(row[i], i) for i in part).rstrip(), sys.stdout))
    print()


def _append_to_job_summary(findings: "Findings") -> None:
    from poolbench.report.ci import append_summary

    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            append_summary(Path(path), findings)
        except OSError as error:  # as in a container that only inherits the variable
            say(f"$GITHUB_STEP_SUMMARY cannot be written: {error}. The verdict stands.")
