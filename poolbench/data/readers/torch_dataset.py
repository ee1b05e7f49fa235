"""A registered torch Dataset, read image by image into the cache.

Only its images can tell that it has changed, so every load reads them all.
"""

import random
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import IterableDataset, Subset

from ...config.data_names import PLUGIN_PREFIX
from ...errors import InputError
from ...plugins import user_traceback
from ...plugins.registry import Registered
from ...results.rendering import Rendering
from ...results.run import IGNORED
from ...seeding import seed_globally
from ...storage import checksum
from ..cache import CacheFile, Decoded, DecodedImage, cached_images
from ..dataset import PART_NAMES, Dataset, Part
from ..decoding import decoded_image, pixel_fingerprint
from ..groups import group_ids
from ..masks import cached_masks
from ..rendering import channels_of, choose_rendering, needs_of, picture_of, render
from ..request import AUTO_PIXELS, AUTO_PIXELS_WITH_MASKS, Options
from ..resizing import MAX_PIXELS
from ..rows import (
    OVERSHOOT,
    Columns,
    Row,
    Unusable,
    choose_columns,
    class_names,
    class_of,
    dataset_of_rows,
    to_bytes,
)


def unrepeatable(source: str) -> InputError:
    return InputError(
        f"data.source: {source} gives other images or splits each time that it is built, so runs "
        "would not share a test set. Seed its random choices, as in np.random.default_rng(0) or "
        "random_state=0, also those made on import. Sort any set before using its order."
    )


@contextmanager
def _seeded() -> Iterator[None]:
    """Make a `random_split` the same in every process, and restore the caller's random state."""
    python, numpy = random.getstate(), np.random.get_state()
    devices = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    try:
        with torch.random.fork_rng(devices):
            seed_globally(0, "dataset")
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


@_seeded()
def read_registered(entry: Registered, options: Options) -> Dataset:
    source = PLUGIN_PREFIX + entry.name
    with _reporting(source):
        parts = _parts_of(entry.build())
        lengths = {part: len(items) for part, items in parts.items()}
        if 0 in lengths.values():
            raise Unusable("a Dataset is empty. Check its path, or leave it out")
        named = {part: _class_names(items) for part, items in parts.items()}
    usual = next((items[None] for items in named.values() if items[None]), [])
    rendering, needs, channels = options.rendering or Rendering(), {}, {}
    names: dict[Part | None, list[str]] = {}
    masks: dict[Row, bytes | None] = {}  # their fingerprints
    used_columns: dict[Part | None, Columns | None] = {}

    def read(part: Part | None, index: int) -> tuple[tuple[Row, bytes], Image.Image]:
        with _reporting(f"{source}, {part or 'Dataset'}[{index}]"):
            item = parts[part][index]
            image, label, group, columns = _fields(item, [*filter(None, named[part])], options)
            used_columns[part] = columns
            # Each split's own names where it has them, since an ImageFolder numbers only its own.
            names[part] = (columns and named[part].get(columns.label)) or named[part][None] or usual
            picture = _picture(image)
            mask = _mask(label, picture)
            row = Row(part, index, 0 if mask else class_of(label, names[part], part), group)
            masks[row] = pixel_fingerprint(mask) if mask else None
            needs[row], channels[row] = needs_of(picture), channels_of(picture)
            shown = render(picture, rendering)
        return (row, pixel_fingerprint(shown)), shown

    fingerprints = dict(read(part, i)[0] for part, length in lengths.items() for i in range(length))
    rows = list(fingerprints)
    training = (read(row.part, row.number)[1] for row in rows if row.part == rows[0].part)
    has_masks = any(masks.values())
    if has_masks and (lone := next((row for row in rows if not masks[row]), None)):
        raise Unusable(f"{lone.id} has no mask, and other items have. Give every item one")
    pixels = AUTO_PIXELS_WITH_MASKS if has_masks else AUTO_PIXELS
    resizing = options.sized_for((picture.size[::-1] for picture in training), pixels).resizing
    chosen = options.rendering or choose_rendering(needs.values(), len(rows))
    if chosen != rendering:
        rendering = chosen
        fingerprints = {row: read(row.part, row.number)[0][1] for row in rows}
    version = checksum(ascii(fingerprints).encode())

    def images(kept: list[Row]) -> Iterator[DecodedImage]:
        for row in kept:
            mask = masks[row]
            again, shown = read(row.part, row.number)
            if again != (row, fingerprints[row]) or masks[row] != mask:
                raise InputError(
                    f"data.source: {source} gives another image or label each time that "
                    f"{row.id} is read. Remove its random transforms."
                )
            yield decoded_image(shown, resizing, fingerprints[row])

    origin = entry.file if entry.file.is_file() else Path.cwd()  # a notebook's cell is no file

    def open_masks() -> Iterator[tuple[str, Image.Image]]:
        for row in rows:
            with _reporting(name := f"{source}, {row.id}"):
                _, label, *_ = _fields(parts[row.part][row.number], [], options)
                mask = _mask(label)
            assert mask
            yield name, mask

    def cache_of(is_kept: list[bool]) -> CacheFile:
        kept = list(compress(rows, is_kept))
        decoded = Decoded(max(channels[row] for row in kept), rendering, images(kept))
        variant = repr((resizing, sorted({str(row.label) for row in kept}), rendering))
        return cached_images(origin, entry.name, version, variant, len(kept), lambda: decoded)

    order = next(filter(None, names.values()), [])
    columns = next(iter(used_columns.values()))
    if not has_masks:
        return dataset_of_rows(entry.name, rows, order, options, cache_of, columns=columns)
    dataset = dataset_of_rows(
        entry.name, rows, [], replace(options, classes=()), cache_of, columns=columns
    )
    version, named_values = checksum(ascii(masks).encode()), dict(enumerate(order))
    return dataset.with_masks(
        cached_masks(
            origin,
            entry.name,
            version,
            open_masks,
            len(rows),
            resizing,
            options.ignore,
            named_values,
        )
    )


@contextmanager
def _reporting(where: str) -> Iterator[None]:
    try:
        with redirect_stdout(sys.stderr):  # stdout belongs to --json
            yield
    except InputError:
        raise
    except Unusable as problem:
        raise InputError(f"data.source: {where}: {problem}.") from None
    except (Exception, SystemExit) as error:
        raise InputError(f"data.source: {where} failed.\n{user_traceback(error)}") from None


def _parts_of(built: Any) -> dict[Part | None, Any]:
    parts: dict[Part | None, Any] = {None: built}
    if isinstance(built, Mapping):
        parts = {PART_NAMES.get(str(key).lower()): items for key, items in built.items()}
        if not parts or None in parts or len(parts) < len(built):
            raise Unusable(f'its keys are {list(built)!r:.80}. Use "train", "val" and "test"')
        parts = {part: parts[part] for part in ("train", "validation", "test") if part in parts}
    for items in parts.values():
        is_indexed = hasattr(items, "__len__") and hasattr(items, "__getitem__")
        if isinstance(items, IterableDataset | tuple) or not is_indexed:
            raise Unusable(
                f"it returned a {type(items).__name__}. Return a Dataset with __len__ and "
                '__getitem__, or a dict of them under "train", "val" and "test"'
            )
    return parts


def _class_names(dataset: Any) -> dict[str | None, list[str]]:
    """Its `.classes` under None, and by column those in the `.features` of a datasets.Dataset."""
    while isinstance(dataset, Subset) and not hasattr(dataset, "classes"):
        dataset = dataset.dataset
    classes: Any = getattr(dataset, "classes", None)
    if isinstance(classes, Mapping | set) or not hasattr(classes, "__len__"):
        classes = []  # nothing that a label is a place in
    features = getattr(dataset, "features", None)
    columns = features.items() if isinstance(features, Mapping) else ()
    named = {column: class_names(kind.names) for column, kind in columns if hasattr(kind, "names")}
    return {None: class_names(map(str, classes)), **named}


def _fields(
    row: Any, with_names: list[str], options: Options
) -> tuple[Any, Any, tuple[str, ...], Columns | None]:
    """A row's image, label and group, and their keys if the row is a dict."""
    if isinstance(row, Mapping):
        row = {str(key): value for key, value in row.items()}
        images = [
            k for k, v in row.items() if isinstance(v, Image.Image) or getattr(v, "ndim", 0) > 1
        ]
        columns = choose_columns(list(row), images, with_names, options)
        group = group_ids({key: row[key] for key in columns.groups})
        return row[columns.image], row[columns.label], group, columns
    if not isinstance(row, tuple | list) or len(row) != 2:
        raise Unusable(
            f"this {type(row).__name__} is no pair or dict. Return (image, label) or (image, mask)"
        )
    return row[0], row[1], (), None


def _picture(image: Any) -> Image.Image:
    picture = image if isinstance(image, Image.Image) else picture_of(_bytes_of(image))
    if not 0 < picture.width * picture.height <= MAX_PIXELS:
        raise Unusable(
            f"its image is {picture.width}x{picture.height}. Give it 1 to {MAX_PIXELS:,} pixels"
        )
    picture.load()  # so that `needs_of` and `render` see the same pixels
    return picture


def _mask(label: Any, picture: Image.Image | None = None) -> Image.Image | None:
    """None for a label that is a class."""
    if not isinstance(label, Image.Image):
        if len(shape := getattr(label, "shape", ())) < 2 or sorted(shape)[-2] < 2:
            return None
        values = np.squeeze(label.numpy(force=True) if isinstance(label, torch.Tensor) else label)
        if values.ndim != 2 or (values % 1).any() or not values.max() <= 65535:
            raise Unusable("its mask is not HxW whole numbers. Return a class for each pixel")
        label = Image.fromarray(np.where(values < 0, IGNORED, values).astype(np.int32))
    if picture and label.size != picture.size:
        raise Unusable(
            f"its mask is {label.size}, and its image {picture.size}. Give both one size"
        )
    label.load()
    return label


def _bytes_of(image: Any) -> np.ndarray:
    """(H, W) or (H, W, C) uint8."""
    is_tensor = isinstance(image, torch.Tensor)
    if is_tensor:
        image = (image.float() if image.is_floating_point() else image).numpy(force=True)
    if not isinstance(image, np.ndarray) or not (image.dtype == "u1" or image.dtype.kind == "f"):
        raise Unusable(
            f"its image is of the type {getattr(image, 'dtype', type(image).__name__)}. Return a "
            "PIL image, or an array or tensor of uint8 or of floats from 0 to 1"
        )
    # Tensors mostly have their channels first, and arrays last.
    usual = (0, 2) if is_tensor else (2, 0)
    axes = [axis for axis in usual if image.ndim == 3 and image.shape[axis] in (1, 3, 4)]
    if not image.size or not (axes or image.ndim == 2):
        raise Unusable(
            f"its image has the shape {image.shape}. Make it HxW, CxHxW or HxWxC, with 1, 3 or 4 "
            "channels"
        )
    if image.dtype.kind == "f":
        if not -OVERSHOOT <= image.min() <= image.max() <= 1 + OVERSHOOT:
            raise Unusable(
                f"its values run from {image.min():.3g} to {image.max():.3g}. Return floats from "
                "0 to 1, without Normalize, or uint8"
            )
        image = to_bytes(image, white=1)
    return np.asarray(np.moveaxis(image, axes[0], 2) if axes else image)
