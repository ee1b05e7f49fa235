"""What .npz files, Parquet files and Datasets share: numbered rows of an image and a label."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import compress, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..storage import digest
from .cache import CacheFile, cached_images, stamp
from .columns import LABEL_HEADINGS, find_heading, named_column
from .dataset import Dataset, Part, chosen_classes
from .decoding import StoredPicture, decode_pictures, picture_sizes
from .groups import Groups, group_columns, group_names
from .labels import is_missing, refuse_several_labels
from .listing import part_of_file
from .request import Options, Request

IMAGE_COLUMNS = ("image", "images", "img", "imgs", "pixelvalues", "x")
LABEL_COLUMNS = (*LABEL_HEADINGS, "y", "finelabel", "targets", "cls")
OVERSHOOT = 0.25  # by which a bicubic or Lanczos resize may leave the range from 0 to 1

# By split, each row's label and group ids.
Labels = dict[Part | None, list[tuple[int | str | None, tuple[str, ...]]]]


class Unusable(Exception):
    """What is wrong with the user's data, and how to fix it. `load_dataset` adds where it is."""


class Row(NamedTuple):
    part: Part | None
    number: int  # within its split
    label: int | str | None  # the class's name where it has one; None if it is unlabelled
    group_ids: tuple[str, ...] = ()

    @property
    def id(self) -> str:
        return f"{self.part or 'item'}/{self.number}"


class Columns(NamedTuple):
    image: str
    label: str
    groups: list[str]

    @property
    def note(self) -> str:
        return f"The pictures come from column {self.image}, and the labels from {self.label}."


def choose_columns(
    columns: Sequence[str], images: Sequence[str], with_names: Sequence[str], options: Options
) -> Columns:
    """`images` are the columns that hold images, and `with_names` those with class names."""

    def choose(key: str, usual: Sequence[str], among: Sequence[str], fit: Sequence[str]) -> str:
        if name := getattr(options, key):
            return named_column(among, name, f"data.{key}")
        if found := find_heading(among, usual):
            return found
        if len(fit) == 1:
            return fit[0]
        kind = "images" if key == "file_column" else "labels"
        raise Unusable(
            f"it is not clear which of its columns ({', '.join(columns):.200}) has the {kind}. "
            f"Name that one in data.{key}"
        )

    image = choose("file_column", IMAGE_COLUMNS, images or columns, images)
    others = [column for column in columns if column != image]
    label = choose("label_column", LABEL_COLUMNS, others, with_names or others)
    return Columns(image, label, group_columns(others, options.group_by, [label]))


def to_bytes(image: np.ndarray, white: float) -> np.ndarray:
    return np.asarray((image.astype(np.float32) * (255 / white)).round().clip(0, 255), np.uint8)


def class_names(names: Iterable[Any]) -> list[str]:
    texts = [
        name.decode(errors="replace") if isinstance(name, bytes) else str(name) for name in names
    ]
    if len(set(texts)) < len(texts):
        raise Unusable("a name is repeated among its classes. Give each class its own")
    return texts


def class_of(label: Any, names: list[str], part: Part | None) -> int | str | None:
    """A row's label, from a name or a number, which may be alone in an array or one-hot."""
    values = np.ravel(label.tolist() if hasattr(label, "tolist") else label).tolist()
    if len(values) != 1:
        # A plain list is never read as one-hot, since the Hugging Face hub lists classes in one.
        if isinstance(label, list) or {*values} - {0, 1} or sum(values) != 1:
            raise Unusable(
                f"its label is {values!r:.60}. Multi-label data and soft labels are not supported: "
                "give each image one class"
            )
        values = [values.index(1)]
    [value] = values
    if isinstance(value, str | bytes):
        return None if is_missing(text := class_names(values)[0]) else text
    if value is None or value != value or (value == -1 and (names or part == "test")):
        return None
    if not isinstance(value, int | float) or value % 1:
        raise Unusable(f"its label is {value!r:.60}. Make it a whole number or a name")
    if value < 0 or (names and value >= len(names)):
        places = f"a place in the class names, 0 to {len(names) - 1}" if names else "0 or more"
        raise Unusable(f"its label is {value}. Make it {places}")
    return names[int(value)] if names else int(value)


def dataset_of_rows(
    name: str,
    rows: list[Row],
    names: list[str],
    options: Options,
    cache_of: Callable[[list[bool]], CacheFile],
    notes: Sequence[str] = (),
    columns: Columns | None = None,
) -> Dataset:
    """The labelled rows of the wanted classes. `cache_of` is told which rows these are."""
    labels = {row.label for row in rows if row.label is not None}
    if not labels:
        raise Unusable("none of its images has a label. Give a split that has labels")
    if not (names or options.classes):
        refuse_several_labels([*map(str, labels)])
    notes = [*notes, columns.note] if columns else notes
    if unlabelled := [row.id for row in rows if row.label is None]:
        count, example = len(unlabelled), unlabelled[0]
        notes = [*notes, f"Left out {count:,} image(s) without a label, such as {example}."]
    present = sorted(labels, key=lambda label: (isinstance(label, str), label))
    classes = [*dict.fromkeys([*filter(labels.__contains__, names), *map(str, present)])]
    places = {name: place for place, name in enumerate(chosen_classes(options.classes, classes))}
    is_kept = [row.label is not None and str(row.label) in places for row in rows]
    cache, kept = cache_of(is_kept), list(compress(rows, is_kept))
    parts = {row.part for row in rows if row.label is not None}
    members = {part: np.array([row.part == part for row in kept]) for part in parts}
    groups = None
    if columns and columns.groups:
        by = f"column {', '.join(columns.groups)}"
        groups = Groups(by, group_names([row.group_ids for row in kept]))
    return Dataset(
        name=name,
        images=cache.images,
        labels=np.array([places[str(row.label)] for row in kept], np.int64),
        ids=np.array([row.id for row in kept]),
        classes=list(places),
        is_test=members.get("test"),
        is_validation=members.get("validation"),
        fingerprints=cache.fingerprints,
        cache=cache,
        thumbnails=cache.thumbnails,
        reader_notes=notes,
        groups=groups,
        has_columns=columns is not None,
    )


def dataset_in_files(
    request: Request,
    paths: Iterable[Path],
    labels: Labels,
    names: list[str],
    images: Callable[[], Iterable[bytes | np.ndarray]],
    notes: Sequence[str],
    columns: Columns | None = None,
) -> Dataset:
    """`images` are in the order of `labels`. Cached images are not read again."""
    name = request.file.stem if request.file else request.folder.name

    def sizes() -> Iterator[tuple[int, int]]:
        yield from picture_sizes(StoredPicture(name, image) for image in images())

    options = request.options.sized_for(islice(sizes(), len(next(iter(labels.values()), ()))))
    is_split = sum(any(label is not None for label, _ in part) for part in labels.values()) > 1
    rows = [
        Row(part if is_split or label is None else None, number, label, group_ids)
        for part, of_part in labels.items()
        for number, (label, group_ids) in enumerate(of_part)
    ]

    def cache_of(is_kept: list[bool]) -> CacheFile:
        def pictures() -> Iterable[StoredPicture]:
            for row, image in compress(zip(rows, images(), strict=True), is_kept):
                yield StoredPicture(f"{name}, {row.id}", image)

        return cached_images(
            origin=request.file or request.folder,
            name=name,
            version=ascii([(str(path), stamp(path.stat())) for path in paths]),
            variant=repr((options.cache_variant, columns and columns.image, digest(is_kept))),
            count=sum(is_kept),
            decode=lambda: decode_pictures(
                pictures, sum(is_kept), options.resizing, options.rendering
            ),
        )

    return dataset_of_rows(name, rows, names, options, cache_of, notes, columns)


def files_by_part(
    folder: Path, files: list[str], shard_number: str = ""
) -> tuple[dict[Path, Part | None], list[str]]:
    """Each file's split, by its name or its folder's, and a note on the files that are left out.

    The files of one split may differ only in the pattern `shard_number`.
    """
    parts = {file: part_of_file(file) for file in files}
    order: list[Part | None] = ["train", "validation", "test"] if any(parts.values()) else [None]
    used = [file for part in order for file in files if parts[file] == part]
    first: dict[Part | None, str] = {}
    for file in used:
        other = first.setdefault(parts[file], file)
        if re.sub(shard_number, "", file) != re.sub(shard_number, "", other):
            raise Unusable(
                f"it holds several data sets, such as {other} and {file}. Give one file, or a "
                "folder with the files of one"
            )
    unused = [file for file in files if parts[file] not in order]
    notes = [
        f"Left out {len(unused):,} file(s) of no known split, such as {f}." for f in unused[:1]
    ]
    return {folder / file: parts[file] for file in used}, notes
