"""Finding a column of a table, a Parquet file or a Dataset's rows by its heading."""

import re
from collections.abc import Collection, Iterable

from ..errors import InputError, suggest

LABEL_HEADINGS = (
    *("label", "labels", "labelname", "class", "classname", "category", "categoryname"),
    *("target", "species", "breed", "diagnosis", "labelid", "classid", "categoryid"),
)


def find_heading(headings: Collection[str], wanted: Iterable[str]) -> str | None:
    return next(iter(find_headings(headings, wanted)), None)


def find_headings(headings: Collection[str], wanted: Iterable[str]) -> list[str]:
    """Those that are wanted, in that order, whatever their case and separators."""
    by_plain = {plain_heading(heading): heading for heading in reversed([*headings])}
    return [by_plain[name] for name in map(plain_heading, wanted) if name and name in by_plain]


def named_column(headings: Collection[str], name: str, key: str) -> str:
    """The heading of the column that the config's `key` names, or numbers from 1."""
    if found := name if name in headings else find_heading(headings, [name]):
        return found
    if name.isdecimal() and 1 <= int(name) <= len(headings):
        return [*headings][int(name) - 1]
    raise InputError(f"{key}: there is no column {name}. {suggest(name, headings)}")


def plain_heading(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).lower()
