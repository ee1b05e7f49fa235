"""What a gate found, in words, in a table, and as a check for each case."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ..results.gate import Gate, GateSide
from . import formats
from .markdown import Table

MOST_NAMED = 10
_IDENTITY = ("poolbench", "torch", "numba", "triton", "python", "source")
WORST_FIRST = ("slower", "worse", "unclear", "faster", "better", "same")


@dataclass(frozen=True)
class Check:
    name: str
    outcome: Literal["passed", "failed", "skipped"]
    message: str

    @classmethod
    def of(cls, name: str, verdict: str, fails: bool, detail: str) -> "Check":
        if fails:
            return cls(name, "failed", f"{verdict}: {detail}")
        is_unclear = verdict.startswith("unclear")
        return cls(name, "skipped" if is_unclear else "passed", f"{verdict}: {detail}")


@dataclass(frozen=True)
class Findings:
    title: str
    headline: str
    notes: list[str]
    table: Table  # the worst first
    method: str
    checks: list[Check]


def file_table(gate: Gate) -> Table:
    """The files that the layers come from, those that differ first."""
    old, new = gate.sides.old.files, gate.sides.new.files
    rows = [
        [name, "" if old.get(name) == new.get(name) else "changed"]
        + [side.get(name, "absent")[:12] for side in (old, new)]
        for name in sorted(old | new, key=lambda name: (old.get(name) == new.get(name), name))
    ]
    return Table(["File", "", "Old SHA-256", "New SHA-256"], rows, text_columns=4)


def tally(verdicts: Sequence[str]) -> str:
    counts = Counter(verdicts)
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in WORST_FIRST if counts[verdict])


def same_code(gate: Gate) -> bool:
    return _describe(gate.sides.old) == _describe(gate.sides.new)


def _describe(side: GateSide) -> str:
    return ", ".join(f"{key} {value}" for key in _IDENTITY if (value := getattr(side, key)))


def side_notes(gate: Gate) -> list[str]:
    old, new = gate.sides.old, gate.sides.new
    notes = [f"Old: {_describe(old)}.", f"New: {_describe(new)}."]
    if old.torch != new.torch:
        notes.append(f"torch was {old.torch} and is {new.torch}, which may explain a change.")
    lists = {
        "Files that differ": [name for name, mark, *_ in file_table(gate).rows if mark],
        "New, and so not judged": gate.new,
        "Vanished": gate.vanished,
    }
    for title, names in lists.items():
        if names:
            notes.append(f"{title}: {formats.first_few(names, MOST_NAMED, '; ')}.")
    return notes


def skipped_checks(gate: Gate) -> list[Check]:
    lists = {"new": gate.new, "vanished": gate.vanished}
    return [Check(name, "skipped", why) for why, names in lists.items() for name in names]
