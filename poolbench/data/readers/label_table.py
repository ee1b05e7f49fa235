"""CSV and TSV files that name pictures and give their labels."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from ...config.schema import AUTO, FOLDER
from ...errors import InputError
from ..columns import find_heading, titles
from ..dataset import Dataset, Part, caseless
from ..groups import group_columns, group_ids, group_names
from ..labels import is_missing, refuse_several_labels
from ..listing import part_of, part_of_folder, words_of
from ..picture_files import FileGroups, PictureFiles, left_out_notes
from ..request import Options, Request
from ..table_columns import (
    Reading,
    choose_label_columns,
    clean_cell,
    headed_label_columns,
    label_readings,
    labels_of,
    part_named,
    split_column,
)
from ..tables import PictureIndex, PictureTable, read_table
from .class_folders import read_class_folders

_EXTENSIONS = (".csv", ".tsv")
_LABEL_FILE = re.compile("(?<![a-z])(labels?|class(es)?|annotations?|(ground)?truth)(?![a-z])")


@dataclass(frozen=True)
class _Entry:
    file: str
    label: str
    part: Part | None
    place: str  # its table and line


def read_label_table(request: Request) -> Dataset | None:
    """The table that is given as the source. Its pictures are looked for under its folder."""
    if not request.file or not request.file.name.lower().endswith((*_EXTENSIONS, ".txt")):
        return None
    index = PictureIndex(request)
    table = read_table(request.file.name, index, request.options.file_column)
    if table is None:
        raise InputError(
            f"data.source: no column of {request.file} names pictures under {request.folder}. "
            "Give their paths from that folder, or move the table to a folder above them."
        )
    beside = (read_table(name, index, None) for name in _table_names(request) if name != table.name)
    return _read(request, [table], [table, *filter(None, beside)])


def _table_names(request: Request) -> list[str]:
    names = (name for name in request.listing.others if name.lower().endswith(_EXTENSIONS))
    return [name for name in names if "submission" not in name.lower()]


def read_label_tables_in_folder(request: Request) -> Dataset | None:
    """The one table of labels in a folder, or one for each split, unless class folders agree."""
    options, pictures = request.options, request.listing.pictures
    if not pictures or not (names := _table_names(request)):
        return None
    index = PictureIndex(request)
    found = [table for name in names if (table := read_table(name, index, options.file_column))]
    if not found:
        return None
    tables = [table for table in found if _gives_labels(table, pictures, options.label_column)]
    # A table of patients beside one of labels gives only the groups.
    tables = [table for table in tables if _is_meant(table, options.label_column)] or tables
    if train := next((table for table in tables if table.part == "train"), None):
        heading = train.headings[choose_label_columns(train, options.label_column)[0]]
        tables = [table for table in tables if table.part != "test" or _has_column(table, heading)]
    # A list of a few pictures, such as a model's mistakes, is not the data.
    labelled = sum(part_of_folder(file) != "test" for file in pictures)
    if 2 * sum(len(table.rows) for table in tables) < labelled and not options.label_column:
        tables = [table for table in tables if train or _is_named_labels(table)]
    if not tables:
        dataset = read_class_folders(request, _groups(found, options, {}))
        return dataset or _read(request, found[:1], found)  # which says what the table lacks
    parts = {table.part for table in tables}
    if len(tables) > 1 and (None in parts or len(parts) < len(tables)):
        raise InputError(
            f"data.source: {request.folder} has several tables of labels, such as "
            f"{tables[0].name} and {tables[1].name}. Give one of them with --data."
        )
    if not options.label_column:
        _refuse_if_folders_could_be_classes(tables[0])
    return _read(request, tables, found)


def _gives_labels(table: PictureTable, pictures: list[str], label_column: str | None) -> bool:
    """Whether a table that was found, not given, may be meant as the labels of the pictures."""
    if label_column:
        return label_column != FOLDER or FOLDER in table.headings
    files = [row.files[0] for row in table.rows if row.files]
    is_beside_folders = any("/" in file and not file.startswith(table.folder) for file in pictures)
    is_local = all(file.startswith(table.folder) for file in files)
    if not files or (is_local and is_beside_folders and not part_of(Path(table.folder).name)):
        return False  # one class folder's own metadata
    related = group_columns(table.headings, AUTO, ()) if _class_folders(table) > 1 else []
    readings = [reading for reading in label_readings(table) if reading[0] not in related]
    repeating = [reading for reading in readings if _repeats_class_folders(table, reading)]
    # Beside such a column, one of the same classes is a variant, as Imagenette's noisy labels are.
    classes = {label for reading in repeating for label in labels_of(table, reading)}
    others = (reading for reading in readings if reading not in repeating)
    return any(
        not classes >= {*labels_of(table, r)} or all(map(str.isdigit, classes)) for r in others
    )


def _is_meant(table: PictureTable, label_column: str | None) -> bool:
    if label_column:
        return _has_column(table, label_column)
    return bool(table.part or _is_named_labels(table) or headed_label_columns(table))


def _has_column(table: PictureTable, heading: str) -> bool:
    return heading in table.headings or find_heading(table.headings, [heading]) is not None


def _refuse_if_folders_could_be_classes(table: PictureTable) -> None:
    if not _is_meant(table, None) and _class_folders(table) > 1:
        related = group_columns(table.headings, AUTO, ())
        columns = (c for reading in label_readings(table) for c in reading if c not in related)
        raise InputError(
            f"data.source: both {table.name} and the folders could give the classes. Set "
            f"data.label_column to one of its columns ({titles(table.headings, columns)}), or to "
            "folder."
        )


def _class_folders(table: PictureTable) -> int:
    """The number of folders that its pictures are in, apart from splits."""
    folders = {row.files[0].rpartition("/")[0] for row in table.rows if row.files}
    return len({tuple(name for name in path.split("/") if not part_of(name)) for path in folders})


def _is_named_labels(table: PictureTable) -> bool:
    return bool(_LABEL_FILE.search(words_of(Path(table.name).name)))


def _repeats_class_folders(table: PictureTable, reading: Reading) -> bool:
    """Whether its labels name or number the pictures' folders, and it adds no split to them."""
    labelled = zip(labels_of(table, reading), table.rows, strict=True)
    paths = [(label, row.files[0].split("/")[:-1]) for label, row in labelled if row.files]
    has_split = table.part or split_column(table) is not None
    if has_split and not all(any(map(part_of, folders)) for _, folders in paths):
        return False
    for depth in range(min(len(folders) for _, folders in paths)):
        pairs = {(caseless(label), caseless(folders[depth])) for label, folders in paths}
        is_one_to_one = len(pairs) == len(dict(pairs)) == len({folder for _, folder in pairs})
        if is_one_to_one and all(label == folder or label.isdigit() for label, folder in pairs):
            return True
    return False


def _entries(table: PictureTable, reading: Reading) -> Iterable[_Entry]:
    splits = split_column(table)
    for row, label in zip(table.rows, labels_of(table, reading), strict=True):
        if is_missing(label):
            continue
        place, part = f"{table.name}, line {row.line}", table.part
        if splits is not None and not (part := part_named(row.cells[splits])):
            raise InputError(
                f"data.source: {place} has the split {row.cells[splits]!r}. "
                "Write train, val or test."
            )
        yield _Entry(table.file_of(row), label, part, place)


def _without_placeholders(entries: list[_Entry], options: Options) -> list[_Entry]:
    """-1 is no label among names, or if only test rows have it. Nor is a label they all share."""
    tested = {entry.label for entry in entries if entry.part == "test"}
    others = {entry.label for entry in entries if entry.part != "test"}
    placeholders = (tested if len(tested) == 1 else {"-1"}) - others
    if not all(re.fullmatch(r"-?\d+", label) for label in others):
        placeholders.add("-1")
    elif {"-1", "0"} <= others and not options.classes:
        raise InputError(
            "data.source: the label -1 could be a class, or mean that a picture has none. List "
            "the classes in data.classes, with it or without."
        )
    return [entry for entry in entries if entry.label not in placeholders]


def _groups(
    tables: list[PictureTable], options: Options, used: dict[str, Reading]
) -> FileGroups | None:
    """From any table that names the pictures. `used` has each table's columns of labels."""
    ids: dict[str, tuple[str, ...]] = {}
    headings: list[str] = []
    for table in tables:
        taken = [*table.file_columns, *used.get(table.name, ())]
        columns = {
            table.headings[c]: c for c in group_columns(table.headings, options.group_by, taken)
        }
        headings += columns
        for row in table.rows if columns else ():
            found = group_ids(
                {key: clean_cell(row.cells[column]) for key, column in columns.items()}
            )
            if found and row.files:
                ids[table.file_of(row)] = (*ids.get(table.file_of(row), ()), *found)
    names = dict(zip(ids, group_names([*ids.values()]), strict=True))
    return FileGroups(f"column {', '.join(dict.fromkeys(headings))}", names) if names else None


def _read(request: Request, tables: list[PictureTable], found: list[PictureTable]) -> Dataset:
    options, notes = request.options, []
    readings = {table.name: choose_label_columns(table, options.label_column) for table in tables}
    by_file: dict[str, _Entry] = {}
    for table in tables:
        for entry in _entries(table, readings[table.name]):
            first = by_file.setdefault(entry.file, entry)
            if (first.label, first.part) != (entry.label, entry.part):
                raise InputError(
                    f"data.source: {entry.file} has different labels or splits in {first.place} "
                    f"and {entry.place}. Keep one of the rows: multi-label data is not supported."
                )
        notes.append(
            f"The pictures come from column {titles(table.headings, table.file_columns)} of "
            f"{table.name}, and the labels from {titles(table.headings, readings[table.name])}."
        )

    entries = [*by_file.values()]
    if not any(entry.part for entry in entries):
        entries = [replace(entry, part=part_of_folder(entry.file)) for entry in entries]
    if not (entries := _without_placeholders(entries, options)):
        raise InputError(f"data.source: no picture has a label in {tables[0].name}.")
    kinds, parts = {entry.part for entry in entries}, {}
    if None not in kinds and len(kinds) > 1:
        parts = {kind: {e.file for e in entries if e.part == kind} for kind in kinds if kind}

    spellings: dict[str, str] = {}
    by_class = defaultdict(list)
    counts = Counter(entry.label for entry in entries)
    for entry in sorted(entries, key=lambda entry: (-counts[entry.label], entry.label)):
        # Cat and cat are one class, under the commoner spelling. The letters A and a are two.
        key = caseless(entry.label) if len(entry.label) > 1 else entry.label
        by_class[spellings.setdefault(key, entry.label)].append(entry.file)
    files = dict(sorted(by_class.items()))
    if not options.classes:
        refuse_several_labels(files)
    others = [] if request.file else [f for f in request.listing.others if f not in readings]
    notes += left_out_notes(replace(request.listing, others=others), files, "without a label")
    groups = _groups(found, options, readings)
    pictures = PictureFiles(
        request.folder.name, request.folder, files, parts, notes=notes, groups=groups
    )
    return replace(pictures.decode(options), has_columns=True)
