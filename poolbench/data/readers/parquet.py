"""Parquet files of pictures, as the Hugging Face hub stores them."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ...errors import InputError
from ..dataset import Dataset
from ..groups import group_ids
from ..request import Request
from ..rows import (
    Labels,
    Unusable,
    choose_columns,
    class_names,
    class_of,
    dataset_in_files,
    files_by_part,
)

_SHARD_NUMBER = r"(?i)\d+(-of-\d+)?(-[0-9a-f-]{8,})?(?=(\.\w+)?\.parquet$)"
_ROWS_AT_ONCE = 64
_MOST_FIGURES = 10


def read_parquet(request: Request) -> Dataset | None:
    if not (files := _find_files(request)):
        return None
    paths, notes = files_by_part(request.folder, files, _SHARD_NUMBER)
    labels: Labels = defaultdict(list)
    image_columns, names, first_columns = {}, list[str](), None
    for path, part in paths.items():
        with _opened(path) as file:
            schema = file.schema_arrow
            image_fields = [field.name for field in schema if _holds_pictures(field.type)]
            if not image_fields:
                raise Unusable(
                    f"no column of {path.name} holds picture files. Give a file with an image "
                    "column of the Hugging Face `datasets` library, or a column of bytes"
                )
            named = _class_names(schema)
            columns = choose_columns(schema.names, image_fields, list(named), request.options)
            rows = file.read([columns.label, *columns.groups]).to_pylist()
        # Each file's own names where it has them, since two splits may number them differently.
        class_names, image_columns[path] = named.get(columns.label, names), columns.image
        for row in rows:
            ids = group_ids({key: row[key] for key in columns.groups})
            labels[part].append((class_of(row[columns.label], class_names, part), ids))
        names, first_columns = names or class_names, first_columns or columns

    def images() -> Iterator[bytes]:
        for path, column in image_columns.items():
            with _opened(path) as file:
                for group in range(file.num_row_groups):
                    for batch in file.iter_batches(_ROWS_AT_ONCE, [group], [column]):
                        yield from map(_content, batch.column(0).to_pylist())

    return dataset_in_files(request, paths, labels, names, images, notes, first_columns)


def _find_files(request: Request) -> list[str]:
    if request.file:
        # Also by its first bytes, since the hub's cache links to files without an extension.
        with suppress(OSError), request.file.open("rb") as file:
            if request.file.suffix.lower() == ".parquet" or file.read(4) == b"PAR1":
                return [request.file.name]
        return []
    files = [file for file in request.listing.others if file.lower().endswith(".parquet")]
    if files and request.listing.pictures:  # the figures of a README, or data with a side table
        with suppress(InputError), _opened(request.folder / files[0]) as table:
            return files if any(map(_holds_pictures, table.schema_arrow.types)) else []
        # It could not be opened. That is reported unless there are more pictures than figures.
        return files if len(request.listing.pictures) <= _MOST_FIGURES else []
    return files


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        import pyarrow.parquet
    except ImportError:
        raise InputError(
            f"data.source: {path} is a Parquet file, which needs pyarrow. "
            "Install poolbench's `parquet` extra, or run: pip install pyarrow"
        ) from None
    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            yield file
    except (OSError, ValueError, pyarrow.ArrowException) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Download it again; a clone needs `git lfs pull`."
        ) from None


def _holds_pictures(kind: Any) -> bool:
    fields = {kind.field(place).name for place in range(kind.num_fields)}
    return "bytes" in fields or str(kind) in ("binary", "large_binary", "binary_view")


def _class_names(schema: Any) -> dict[str, list[str]]:
    """By column, the names of each ClassLabel."""
    metadata = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    return {
        column: class_names(feature["names"])
        for column, feature in metadata.get("info", {}).get("features", {}).items()
        if column in schema.names and isinstance(feature, dict) and feature.get("names")
    }


def _content(cell: bytes | dict[str, Any] | None) -> bytes:
    if isinstance(cell, dict) and cell["bytes"] is None and cell.get("path"):
        raise Unusable(
            f"it holds the path {cell['path']} in place of a picture. Give the folder of pictures, "
            "or save the file with their bytes"
        )
    return (cell["bytes"] if isinstance(cell, dict) else cell) or b""
