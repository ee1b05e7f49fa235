"""Which columns of a table have the labels and the split. A guess needs to be the only reading."""

import re
import unicodedata

from ..errors import InputError
from .columns import LABEL_HEADINGS, find_heading, find_headings, named_column, titles
from .dataset import PART_NAMES, Part, caseless
from .listing import PART_WORD
from .tables import PictureTable

_SPLIT_HEADINGS = ("split", "subset", "partition")

Reading = list[int]  # one column of labels, or a column of 0 and 1 for each class


def clean_cell(cell: str) -> str:
    """Without invisible differences, and with 1 for the 1.0 that a column with gaps is saved as."""
    words = re.sub("[\0\u200b\ufeff]", "", unicodedata.normalize("NFC", cell)).split()
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", " ".join(words))


def part_named(cell: str) -> Part | None:
    found = PART_WORD.fullmatch(cell.lower())
    return PART_NAMES[found[1]] if found else None


def split_column(table: PictureTable) -> int | None:
    for column in range(len(table.headings)):
        if (values := table.values(column)) and all(map(part_named, values)):
            return column
    return find_heading(table.headings, _SPLIT_HEADINGS)


def headed_label_columns(table: PictureTable) -> list[int]:
    """Those with a usual heading for labels. `label` itself leaves no doubt."""
    found = [
        c for c in find_headings(table.headings, LABEL_HEADINGS) if c not in table.file_columns
    ]
    return found[:1] if find_heading(table.headings, ["label"]) in found else found


def label_readings(table: PictureTable) -> list[Reading]:
    """Each way to read labels from the table. Columns that give the same classes count once."""
    others = sorted({*range(len(table.headings))} - {*table.file_columns, split_column(table)})
    values = {column: {*map(clean_cell, table.values(column))} for column in others}
    binary = [c for c in others if table.headings[c] and {"0", "1"} >= values[c] != set()]
    one_hot = [binary] if len(binary) > 1 and _is_one_hot(table, binary) else []
    if headed := [c for c in headed_label_columns(table) if not (one_hot and c in binary)]:
        columns, one_hot = [column for column in headed if table.values(column)], []
    elif len(others) == 1 and table.part in ("validation", "test"):  # which may be very short
        columns = others
    else:
        repeating = (c for c in others if 1 < len(values[c]) <= max(len(table.rows) / 2, 2))
        columns = [c for c in repeating if not (one_hot and c in binary)]
    by_classes: dict[tuple[int, ...], Reading] = {}
    for reading in [*one_hot, *([column] for column in columns)]:
        numbers: dict[str, int] = {}
        classes = (numbers.setdefault(caseless(x), len(numbers)) for x in labels_of(table, reading))
        by_classes.setdefault(tuple(classes), reading)
    return [*by_classes.values()]


def choose_label_columns(table: PictureTable, label_column: str | None) -> Reading:
    if label_column:
        return [named_column(table.headings, label_column, "data.label_column")]
    readings = label_readings(table)
    if len(readings) == 1:
        return readings[0]
    columns = [column for reading in readings for column in reading]
    if not columns:
        raise InputError(
            f"data.source: {table.name} has no column that looks like labels. Name one of "
            f"{titles(table.headings, range(len(table.headings)))} in data.label_column."
        )
    is_binary = all({*map(clean_cell, table.values(column))} <= {"0", "1"} for column in columns)
    raise InputError(
        f"data.source: {table.name} has several columns that could be the labels "
        f"({titles(table.headings, columns)}). Name one in data.label_column."
        + (" Multi-label data is not supported." if is_binary else "")
    )


def labels_of(table: PictureTable, reading: Reading) -> list[str]:
    """Each row's label, which is empty where a one-hot row has no 1."""
    if len(reading) == 1:
        return [*map(clean_cell, table.cells(reading[0]))]
    return [clean_cell(table.headings[ones[0]]) if ones else "" for ones in _ones(table, reading)]


def _is_one_hot(table: PictureTable, columns: list[int]) -> bool:
    """No row has two ones, and most have one, which rare flags such as `blurred` do not."""
    counts = [len(ones) for ones in _ones(table, columns)]
    return max(counts) == 1 and sum(counts) >= 0.9 * len(counts)


def _ones(table: PictureTable, columns: list[int]) -> list[list[int]]:
    return [[c for c in columns if clean_cell(row.cells[c]) == "1"] for row in table.rows]
