"""Tables as spreadsheets save them, with the pictures that their rows name."""

import csv
import io
import os
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from filecmp import cmp
from functools import cached_property, lru_cache
from pathlib import Path

import charset_normalizer

from ..errors import InputError
from .columns import LABEL_HEADINGS, find_heading, find_headings, named_column, plain_heading
from .dataset import Part, caseless
from .labels import is_missing
from .listing import part_named, part_of, part_of_file, part_of_folder, picture_extensions
from .request import Request

ONE_HOT = "one-hot columns"  # the heading of the labels that such columns give together
_ROWS_TO_JUDGE_BY = 200
_SPLIT_HEADINGS = ("split", "subset", "partition")


class PictureIndex:
    """The pictures under a folder, by every name that a table may give them."""

    def __init__(self, request: Request) -> None:
        self.folder, self.extensions = request.folder, picture_extensions()
        self._exact = set(request.listing.pictures)
        self._by_name = defaultdict(list)
        for file in request.listing.pictures:
            name = caseless(file.rpartition("/")[2])
            self._by_name[name].append(file)
            self._by_name[_without_zeros(name.rpartition(".")[0])].append(file)

    def has_extension(self, cell: str) -> bool:
        return cell.lower().endswith(self.extensions)

    def find(self, cell: str, table_folder: str) -> list[str]:
        """The pictures that fit a cell best. It may be a path on another machine, or an id."""
        cell = cell.replace("\\", "/").removeprefix("./")
        if table_folder + cell in self._exact:
            return [table_folder + cell]
        is_elsewhere = cell.startswith(("/", "../")) and self.has_extension(cell)
        if is_elsewhere and (path := self.folder / table_folder / cell).is_file():
            return [Path(os.path.relpath(path.resolve(), self.folder)).as_posix()]
        *folders, name = caseless(cell).split("/")
        by_fit = defaultdict(list)
        for file in self._by_name.get(_without_zeros(name), ()):
            folder_pairs = zip(
                reversed(folders), reversed(caseless(file).split("/")[:-1]), strict=False
            )
            if all(fits := [named == found for named, found in folder_pairs]):
                by_fit[len(fits), file.startswith(table_folder)].append(file)
        return by_fit[max(by_fit)] if by_fit else []


def _without_zeros(name: str) -> str:
    """A spreadsheet saves the id 007 as 7."""
    return name.lstrip("0") or "0" if name.isdigit() else name


@dataclass(frozen=True)
class PictureTable:
    root: Path  # the source's folder
    name: str  # its path from there
    columns: dict[str, list[str]]  # by heading, or as "number 2" where a column has none
    file_columns: list[str]  # each names other pictures; the rows are read by the first
    one_hot: list[str]  # the columns that `ONE_HOT` is made of
    lines: list[int]  # of each row
    matches: list[list[str]]  # for each row, the pictures that it could mean

    @cached_property
    def part(self) -> Part | None:
        """The split that its name or its folder's name mentions."""
        return part_of_file(self.name)

    @cached_property
    def split_column(self) -> str | None:
        for heading, cells in self.columns.items():
            if (values := _values(cells)) and all(map(part_named, values)):
                return heading
        return find_heading(self.columns, _SPLIT_HEADINGS)

    @property
    def headed_labels(self) -> list[str]:
        """The columns with a usual heading for labels. `label` itself leaves no doubt."""
        found = find_headings(self.columns, LABEL_HEADINGS)
        found = [h for h in found if h not in (*self.file_columns, *self.one_hot)]
        return [heading for heading in found if plain_heading(heading) == "label"] or found

    @cached_property
    def possible_labels(self) -> list[str]:
        """The columns that could be the labels. Those that give the same classes count once."""
        used = (*self.file_columns, *self.one_hot, self.split_column)
        others = [heading for heading in self.columns if heading not in used]
        counts = {heading: len(_values(self.columns[heading])) for heading in others}
        if self.headed_labels:
            others = [heading for heading in self.headed_labels if counts.get(heading)]
        elif len(others) > 1 or self.part in (None, "train"):  # a test table may be very short
            most = max(len(self.lines) / 2, 2)
            others = [h for h in others if h == ONE_HOT or 1 < counts[h] <= most]
        by_classes: dict[tuple[int, ...], str] = {}
        for heading in others:
            numbers: dict[str, int] = {}
            classes = (numbers.setdefault(caseless(x), len(numbers)) for x in self.columns[heading])
            by_classes.setdefault(tuple(classes), heading)
        return [*by_classes.values()]

    def label_column(self, named: str | None) -> str:
        if named:
            return named_column(self.columns, named, "data.label_column")
        if len(found := self.possible_labels) == 1:
            return found[0]
        if not found:
            raise InputError(
                f"data.source: {self.name} has no column that looks like labels. Name one of "
                f"{', '.join(self.columns):.400} in data.label_column."
            )
        is_binary = all(_is_binary(self.columns[heading]) for heading in found)
        raise InputError(
            f"data.source: {self.name} has several columns that could be the labels "
            f"({', '.join(found):.400}). Name one in data.label_column."
            + (" Multi-label data is not supported." if is_binary else "")
        )

    def file_of(self, row: int) -> str:
        """The one picture that a row names."""
        if len(self.file_columns) > 1:
            raise InputError(
                f"data.source: {self.name} has several columns that could name the pictures "
                f"({', '.join(self.file_columns)}). Name one in data.file_column."
            )
        files, name = self.matches[row], self.columns[self.file_columns[0]][row]
        if len(files) > 1:  # the same name in several folders, of which the row may mention one
            others = {cells[row] for cells in self.columns.values()} - {name}
            parts = {*map(part_of, others)} - {None} or {self.part}
            files = [f for f in files if part_of_folder(f) in parts] or files
            files = [f for f in files if others & {*map(_clean, f.split("/")[:-1])}] or files
        # Kaggle's HAM10000 has each picture in two folders.
        if files and all(cmp(self.root / files[0], self.root / f, False) for f in files[1:]):
            return files[0]
        problem = "and there is no such picture. Add the picture, or remove the row"
        if files:
            problem = f"which could be {files[0]} or {files[1]}. Give its path"
        raise InputError(
            f"data.source: {self.name}, line {self.lines[row]} names {name}, {problem}."
        )


def read_table(name: str, index: PictureIndex, file_column: str | None) -> PictureTable | None:
    """None if no column names pictures."""
    lines, folder = _read_cells(index.folder / name), name[: name.rfind("/") + 1]
    sample = [*lines.values()][:_ROWS_TO_JUDGE_BY]
    if not (places := _file_columns(sample, index, folder)):
        return None

    header, start = [""] * len(sample[0]), 0
    for number, cells in enumerate(sample, 1):
        if index.find(cell := cells[places[0]], folder) or index.has_extension(cell):
            break
        # The last row above the data that is neither a title nor the id of a missing picture.
        if sum(map(bool, cells)) > 1 and not cell[-1:].isdigit():
            header, start = cells, number
    headings = [h if h and h not in header[:n] else f"number {n + 1}" for n, h in enumerate(header)]
    if file_column:
        places = [headings.index(named_column(headings, file_column, "data.file_column"))]
    rows = {
        line: cells
        for line, cells in [*lines.items()][start:]
        if cells[places[0]] and cells != header and sum(map(bool, cells)) > 1
    }
    columns = {h: [_clean(row[n]) for row in rows.values()] for n, h in enumerate(headings)}
    file_columns = [headings[place] for place in places]
    one_hot = _join_one_hot(columns, [h for h in headings if h in header and h not in file_columns])
    matches = [index.find(cells[places[0]], folder) for cells in rows.values()]
    return PictureTable(index.folder, name, columns, file_columns, one_hot, [*rows], matches)


def _join_one_hot(columns: dict[str, list[str]], headings: list[str]) -> list[str]:
    """If there is a column of 0 and 1 for each class, add `ONE_HOT` and return those columns."""
    classes = [heading for heading in headings if _is_binary(columns[heading])]
    rows = zip(*(columns[heading] for heading in classes), strict=True)
    ones = [[h for h, cell in zip(classes, row, strict=True) if cell == "1"] for row in rows]
    counts = [*map(len, ones)]
    # No row has two ones, and most have one, which rare flags such as `blurred` do not.
    if len(classes) < 2 or max(counts) != 1 or sum(counts) < 0.9 * len(counts):
        return []
    columns[ONE_HOT] = [_clean("".join(found)) for found in ones]
    return classes


@lru_cache(maxsize=4096)
def _clean(cell: str) -> str:
    """Without invisible differences, and with 1 for the 1.0 that a column with gaps is saved as."""
    words = re.sub("[\0\u200b\ufeff]", "", unicodedata.normalize("NFC", cell)).split()
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", " ".join(words))


def _values(cells: list[str]) -> set[str]:
    return {cell for cell in {*cells} if not is_missing(cell)}


def _is_binary(cells: list[str]) -> bool:
    return _values(cells) in ({"0"}, {"1"}, {"0", "1"})


def _file_columns(rows: list[list[str]], index: PictureIndex, folder: str) -> list[int]:
    """Those with pictures' file names, or else with their ids, which numbers match by chance."""
    with_names: dict[str, int] = {}
    with_ids: dict[str, int] = {}
    for column, cells in enumerate(zip(*rows, strict=True)):
        pictures = [index.find(cell, folder) for cell in cells]
        found = {cell for cell, files in zip(cells, pictures, strict=True) if files}
        # By the pictures, so that a column of paths and one of their names are one reading.
        if any(map(index.has_extension, found)):
            with_names.setdefault(repr(pictures), column)
        elif found and 2 * len(found) >= len(rows) - 1:
            with_ids.setdefault(repr(pictures), column)
    return [*(with_names or with_ids).values()]


def _read_cells(path: Path) -> dict[int, list[str]]:
    """The rows that are not blank, by line number, all of one length."""
    try:
        encodings = ["utf_8", "utf_16", "cp1252"]
        text = str(charset_normalizer.from_path(path, cp_isolation=encodings, threshold=1).best())
        lines = text.splitlines()
        delimiter = max("\t;,|", key=lambda mark: sum(mark in line for line in lines))
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
        )
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except (OSError, csv.Error) as error:
        raise InputError(f"data.source: {path} cannot be read as a table: {error}.") from None
    width = max((len(row) for _, row in rows), default=0)
    return {line: row + [""] * (width - len(row)) for line, row in rows if any(row)}
