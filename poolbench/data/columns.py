"""Finding a column of a table, a Parquet file or a Dataset's rows by its heading."""

import re
from collections.abc import Iterable, Sequence

from ..errors import InputError

LABEL_HEADINGS = (
    *("label", "labels", "labelname", "class", "classname", "category", "categoryname"),
    *("target", "species", "breed", "diagnosis", "labelid", "classid", "categoryid"),
)


def find_heading(headings: Sequence[str], wanted: Iterable[str]) -> int | None:
    """The place of the first of `wanted` that is there, whatever its case and separators."""
    return next(iter(find_headings(headings, wanted)), None)


def find_headings(headings: Sequence[str], wanted: Iterable[str]) -> list[int]:
    plain = [plain_heading(heading) for heading in headings]
    return [plain.index(name) for name in map(plain_heading, wanted) if name and name in plain]


def named_column(headings: Sequence[str], name: str, key: str) -> int:
    """The column that the config's `key` names, by its heading or by its number from 1."""
    if name in headings:
        return headings.index(name)
    if (found := find_heading(headings, [name])) is not None:
        return found
    if name.isdecimal() and 1 <= int(name) <= len(headings):
        return int(name) - 1
    raise InputError(
        f"{key}: there is no column {name}. Choose from: {titles(headings, range(len(headings)))}."
    )


def titles(headings: Sequence[str], columns: Iterable[int]) -> str:
    """The columns' headings, or their numbers where they have none."""
    return ", ".join(headings[column] or str(column + 1) for column in columns)[:400]


def plain_heading(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).lower()
