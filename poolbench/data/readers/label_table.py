"""CSV and TSV files that name pictures and give their labels."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...config.schema import AUTO, FOLDER
from ...errors import InputError
from ..columns import find_heading
from ..dataset import Dataset, Part, caseless
from ..groups import Groups, group_columns, group_ids, group_names
from ..labels import is_missing, refuse_several_labels
from ..listing import part_named, part_of, part_of_folder, words_of
from ..picture_files import PictureFiles, left_out_notes
from ..request import Options, Request
from ..tables import ONE_HOT, PictureIndex, PictureTable, read_table
from .class_folders import find_class_folders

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
    pictures, named = request.listing.pictures, request.options.label_column
    if not pictures or not (names := _table_names(request)):
        return None
    index, file_column = PictureIndex(request), request.options.file_column
    found = [table for name in names if (table := read_table(name, index, file_column))]
    if not found:
        return None
    tables = [table for table in found if _gives_labels(table, pictures, named)]
    # A table of patients beside one of labels gives only the groups.
    tables = [table for table in tables if _is_meant(table, named)] or tables
    if train := next((table for table in tables if table.part == "train"), None):
        heading = train.label_column(named)
        heading = train.one_hot[0] if heading == ONE_HOT else heading
        tables = [table for table in tables if table.part != "test" or _is_meant(table, heading)]
        # Validation pictures have labels, so a table of them is read or refused, never passed over.
        tables += [
            t for t in found if t.part == "validation" and t not in tables and len(t.columns) > 1
        ]
    # A list of a few pictures, such as a model's mistakes, is not the data.
    labelled = sum(part_of_folder(file) != "test" for file in pictures)
    if 2 * sum(len(table.lines) for table in tables) < labelled and not named:
        tables = [table for table in tables if train or _is_named_labels(table)]
    if not tables:
        if folders := find_class_folders(request):
            return _decode(folders, request, found, {})
        return _read(request, found[:1], found)  # which says what the table lacks
    first, parts = tables[0], {table.part for table in tables}
    if len(tables) > 1 and (None in parts or len(parts) < len(tables)):
        raise InputError(
            f"data.source: {request.folder} has several tables of labels, such as "
            f"{first.name} and {tables[1].name}. Give one of them with --data."
        )
    if not named and not _is_meant(first, None) and _has_class_folders(first):
        raise InputError(
            f"data.source: both {first.name} and the folders could give the classes. Set "
            f"data.label_column to one of its columns ({', '.join(_label_columns(first)):.400}), "
            "or to folder."
        )
    return _read(request, tables, found)


def _gives_labels(table: PictureTable, pictures: list[str], label_column: str | None) -> bool:
    """Whether a table that was found, not given, may be meant as the labels of the pictures."""
    if label_column:
        return label_column != FOLDER or FOLDER in table.columns
    home, files = table.name[: table.name.rfind("/") + 1], [m[0] for m in table.matches if m]
    is_beside_folders = any("/" in file and not file.startswith(home) for file in pictures)
    is_local = all(file.startswith(home) for file in files)
    if not files or (is_local and is_beside_folders and not part_of(Path(home).name)):
        return False  # one class folder's own metadata
    columns = [table.columns[heading] for heading in _label_columns(table)]
    repeating = [labels for labels in columns if _repeats_class_folders(table, labels)]
    # Beside such a column, one of the same classes is a variant, as Imagenette's noisy labels are.
    classes = {label for labels in repeating for label in labels}
    others = (labels for labels in columns if labels not in repeating)
    return any(not classes >= {*labels} or all(map(str.isdigit, classes)) for labels in others)


def _label_columns(table: PictureTable) -> list[str]:
    """Those that could be the labels. Beside class folders, a column of patients could not."""
    groups = group_columns(table.columns, AUTO, []) if _has_class_folders(table) else []
    return [heading for heading in table.possible_labels if heading not in groups]


def _is_meant(table: PictureTable, label_column: str | None) -> bool:
    if label_column:
        return label_column in table.columns or bool(find_heading(table.columns, [label_column]))
    return bool(table.part or _is_named_labels(table) or table.headed_labels)


def _has_class_folders(table: PictureTable) -> bool:
    """Whether its pictures are in several folders, apart from splits."""
    folders = {files[0].rpartition("/")[0] for files in table.matches if files}
    return len({tuple(n for n in path.split("/") if not part_of(n)) for path in folders}) > 1


def _is_named_labels(table: PictureTable) -> bool:
    return bool(_LABEL_FILE.search(words_of(Path(table.name).name)))


def _repeats_class_folders(table: PictureTable, labels: list[str]) -> bool:
    """Whether the labels name or number the pictures' folders, and it adds no split to them."""
    labelled = zip(labels, table.matches, strict=True)
    paths = {(label, tuple(files[0].split("/")[:-1])) for label, files in labelled if files}
    has_split = table.part or table.split_column
    if has_split and not all(any(map(part_of, folders)) for _, folders in paths):
        return False
    for depth in range(min(len(folders) for _, folders in paths)):
        pairs = {(caseless(label), caseless(folders[depth])) for label, folders in paths}
        is_one_to_one = len(pairs) == len(dict(pairs)) == len({folder for _, folder in pairs})
        if is_one_to_one and all(label == folder or label.isdigit() for label, folder in pairs):
            return True
    return False


def _entries(table: PictureTable, label_column: str) -> Iterable[_Entry]:
    splits = table.columns[table.split_column] if table.split_column else None
    for row, label in enumerate(table.columns[label_column]):
        if is_missing(label):
            continue
        place, part = f"{table.name}, line {table.lines[row]}", table.part
        if splits and not (part := part_named(splits[row])):
            raise InputError(
                f"data.source: {place} has the split {splits[row]!r}. Write train, val or test."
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


def _decode(
    pictures: PictureFiles, request: Request, tables: list[PictureTable], labels: dict[str, str]
) -> Dataset:
    """With the groups that any of `tables` gives. `labels` has the label column by table."""
    ids: dict[str, tuple[str, ...]] = defaultdict(tuple)
    headings: list[str] = []
    for table in tables:
        used = [*table.file_columns, *table.one_hot, labels.get(table.name, "")]
        headings += (columns := group_columns(table.columns, request.options.group_by, used))
        for row, files in enumerate(table.matches):
            if files and (found := group_ids({h: table.columns[h][row] for h in columns})):
                ids[f"{request.folder}/{table.file_of(row)}"] += found
    dataset = pictures.decode(request.options)
    if not ids:
        return dataset
    by_path = dict(zip(ids, group_names([*ids.values()]), strict=True))
    names = np.array([by_path.get(f"{pictures.root}/{file}", "") for file in dataset.ids])
    return replace(dataset, groups=Groups(f"column {', '.join(dict.fromkeys(headings))}", names))


def _read(request: Request, tables: list[PictureTable], found: list[PictureTable]) -> Dataset:
    options, notes = request.options, []
    labels = {table.name: table.label_column(options.label_column) for table in tables}
    by_file: dict[str, _Entry] = {}
    for table in tables:
        for entry in _entries(table, labels[table.name]):
            first = by_file.setdefault(entry.file, entry)
            if (first.label, first.part) != (entry.label, entry.part):
                raise InputError(
                    f"data.source: {entry.file} has different labels or splits in {first.place} "
                    f"and {entry.place}. Keep one of the rows: multi-label data is not supported."
                )
        notes.append(
            f"The pictures come from column {table.file_columns[0]} of "
            f"{table.name}, and the labels from {labels[table.name]}."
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
    others = [] if request.file else [f for f in request.listing.others if f not in labels]
    notes += left_out_notes(replace(request.listing, others=others), files, "without a label")
    pictures = PictureFiles(request.folder.name, request.folder, files, parts, notes=notes)
    return replace(_decode(pictures, request, found, labels), has_columns=True)
