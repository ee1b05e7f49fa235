"""Tables as spreadsheets save them, with the pictures that their rows name."""

import csv
import io
import os
from collections import defaultdict
from dataclasses import dataclass
from filecmp import cmp
from pathlib import Path

import charset_normalizer

from ..errors import InputError
from .columns import named_column, titles
from .dataset import Part, caseless
from .labels import is_missing
from .listing import part_of, part_of_file, part_of_folder, picture_extensions
from .request import Request

_ROWS_TO_JUDGE_BY = 200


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
            if all(fits := [own == other for own, other in folder_pairs]):
                by_fit[len(fits), file.startswith(table_folder)].append(file)
        return by_fit[max(by_fit)] if by_fit else []


def _without_zeros(name: str) -> str:
    """A spreadsheet saves the id 007 as 7."""
    return name.lstrip("0") or "0" if name.isdigit() else name


@dataclass(frozen=True, slots=True)
class TableRow:
    line: int
    cells: list[str]
    files: list[str]  # the pictures that it could mean


@dataclass(frozen=True)
class PictureTable:
    root: Path  # the source's folder
    name: str  # its path from there
    folder: str  # the same without the file's name: empty, or ending in a slash
    headings: list[str]  # empty strings where it has no header
    rows: list[TableRow]
    file_columns: list[int]  # each names other pictures; the rows are read by the first

    @property
    def part(self) -> Part | None:
        """The split that its name or its folder's name mentions."""
        return part_of_file(self.name)

    def file_of(self, row: TableRow) -> str:
        """The one picture that a row names."""
        if len(self.file_columns) > 1:
            raise InputError(
                f"data.source: {self.name} has several columns that could name the pictures "
                f"({titles(self.headings, self.file_columns)}). Name one in data.file_column."
            )
        files, name = row.files, row.cells[self.file_columns[0]]
        if len(files) > 1:  # the same name in several folders, of which the row may mention one
            others = [cell for cell in row.cells if cell != name]
            parts = {*map(part_of, others)} - {None} or {self.part}
            files = [f for f in files if part_of_folder(f) in parts] or files
            files = [f for f in files if {*others} & {*f.split("/")[:-1]}] or files
        # Kaggle's HAM10000 has each picture in two folders.
        if files and all(
            cmp(self.root / files[0], self.root / f, shallow=False) for f in files[1:]
        ):
            return files[0]
        problem = "and there is no such picture. Add the picture, or remove the row"
        if files:
            problem = (
                f"which could be {files[0]} or {files[1]}. Give its path from the table's folder"
            )
        raise InputError(f"data.source: {self.name}, line {row.line} names {name}, {problem}.")

    def cells(self, column: int) -> list[str]:
        return [row.cells[column] for row in self.rows]

    def values(self, column: int) -> set[str]:
        return {cell for cell in self.cells(column) if not is_missing(cell)}


def read_table(name: str, index: PictureIndex, file_column: str | None) -> PictureTable | None:
    """None if no column names pictures."""
    lines, folder = _read_cells(index.folder / name), name[: name.rfind("/") + 1]
    sample = [*lines.values()][:_ROWS_TO_JUDGE_BY]
    if not (columns := _file_columns(sample, index, folder)):
        return None

    headings, start = [""] * len(sample[0]), 0
    for number, cells in enumerate(sample, 1):
        if index.find(cell := cells[columns[0]], folder) or index.has_extension(cell):
            break
        # The last row above the data that is neither a title nor the id of a missing picture.
        if sum(map(bool, cells)) > 1 and not cell[-1:].isdigit():
            headings, start = cells, number
    if file_column:
        columns = [named_column(headings, file_column, "data.file_column")]
    rows = [
        TableRow(line, cells, index.find(cells[columns[0]], folder))
        for line, cells in [*lines.items()][start:]
        if cells[columns[0]] and cells != headings and sum(map(bool, cells)) > 1
    ]
    return PictureTable(index.folder, name, folder, headings, rows, columns)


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
