"""NumPy's .npz files, as MedMNIST and Keras distribute them. They are read an image at a time."""

import math
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np

from ...errors import InputError
from ..archives import find_archives
from ..columns import find_heading
from ..dataset import Dataset, Part
from ..listing import PART_WORD, part_of, words_of
from ..request import Request
from ..rows import (
    IMAGE_COLUMNS,
    LABEL_COLUMNS,
    OVERSHOOT,
    Labels,
    Unusable,
    class_names,
    class_of,
    dataset_in_files,
    files_by_part,
    to_bytes,
)

_NAME_KEYS = ("classnames", "classes", "labelnames", "targetnames")
_CHANNELS = (1, 3, 4)


def read_npz(request: Request) -> Dataset | None:
    files = [request.file.name] if request.file else request.listing.others
    files = [file for file in files if file.lower().endswith(".npz")]
    if not files or find_archives(request.file or request.folder):  # which then hold the data
        return None
    paths, notes = files_by_part(request.folder, files)
    labels: Labels = defaultdict(list)
    arrays, names = defaultdict(list), list[str]()
    for path, file_part in paths.items():
        with _reporting(path), path.open("rb") as file:
            content = np.lib.npyio.NpzFile(file, allow_pickle=False)
            keys = content.files
            if names_key := find_heading(keys, _NAME_KEYS):
                names = class_names(content[names_key].ravel().tolist())
            for part, (image_key, label_key) in _pairs(keys).items():
                part, file_labels = part or file_part, np.atleast_1d(content[label_key])
                labels[part] += [(class_of(label, names, part), ()) for label in file_labels]
                arrays[part].append((path, image_key, len(file_labels)))
            if left_out := [k for k in keys if part_of(k) and part_of(k) not in labels]:
                notes.append(f"Left out {', '.join(left_out)}, which lacks images or labels.")

    def stored() -> Iterator[np.ndarray]:
        for path, key, count in chain(*arrays.values()):
            with _reporting(path):
                yield from _images(path, key, count)

    @cache
    def value_range() -> tuple[float, float]:
        """Of all splits, so that a dark image is scaled as the others are."""
        ends = np.array([(image.min(), image.max()) for image in stored()], float)
        return ends.min(), ends.max()

    def convert(image: np.ndarray) -> np.ndarray:
        if image.dtype.kind in "iu" and image.dtype.itemsize <= 2:
            return image
        low, high = value_range()
        if image.dtype.kind in "iu" and not 0 <= low <= high <= 255 and max(-low, high) < 2**31:
            return image
        for white in (1, 255):
            is_visible = high > white / 16 or image.dtype.kind != "f"
            if is_visible and low >= -OVERSHOOT * high and high <= (1 + OVERSHOOT) * white:
                return to_bytes(image, white)
        raise Unusable(
            f"its values run from {low:.3g} to {high:.3g}. Save the images without normalising "
            "them: as whole numbers, or as floats from 0 to 1 or from 0 to 255"
        )

    return dataset_in_files(request, paths, labels, names, lambda: map(convert, stored()), notes)


def _pairs(keys: list[str]) -> dict[Part | None, tuple[str, str]]:
    """By split, the keys of the images and of the labels."""
    pairs: dict[Part | None, tuple[str, str]] = {}
    for part in ("train", "validation", "test", None):
        of_part = {PART_WORD.sub("", words_of(k)): k for k in reversed(keys) if part_of(k) == part}
        images = find_heading(of_part, (*IMAGE_COLUMNS, "data", "arr0"))
        labels = find_heading(of_part, (*LABEL_COLUMNS, "arr1"))
        if images and labels:
            arrays = of_part[images], of_part[labels]
            # Beside x_test, a plain x is the training set.
            pairs.setdefault(part or ("train" if pairs else None), arrays)
    if not pairs:
        raise Unusable(
            f"its arrays are {', '.join(keys):.200}. Name them images and labels, or train_images, "
            "train_labels, test_images and test_labels"
        )
    return dict(sorted(pairs.items(), key=lambda pair: pair[0] != "train"))


def _images(path: Path, key: str, count: int) -> Iterator[np.ndarray]:
    """Each as (H, W) or (H, W, C). np.load would hold them all, which can be over 10 GB."""
    with zipfile.ZipFile(path) as archive, archive.open(f"{key}.npy") as file:
        is_first_version = np.lib.format.read_magic(file) == (1, 0)
        shape, is_fortran, dtype = (
            np.lib.format.read_array_header_1_0(file)
            if is_first_version
            else np.lib.format.read_array_header_2_0(file)
        )
        axes = [axis for axis in (2, 0) if len(shape) == 4 and shape[axis + 1] in _CHANNELS]
        if dtype.kind not in "biuf" or 0 in shape[1:] or not (axes or len(shape) == 3):
            raise Unusable(
                f"{key} is an array of {dtype} with the shape {shape}. Save 2-D images as numbers "
                "in NxHxW, NxHxWxC or NxCxHxW, with 1, 3 or 4 channels"
            )
        if shape[0] != count:
            raise Unusable(f"{key} has {shape[0]:,} images for {count:,} labels. Give each one")
        size = math.prod(shape[1:]) * dtype.itemsize
        images = (
            np.frombuffer(file.read(), dtype).reshape(shape, order="F")
            if is_fortran
            else (np.frombuffer(file.read(size), dtype).reshape(shape[1:]) for _ in range(count))
        )
        for image in images:
            yield np.moveaxis(image, axes[0], 2) if axes else image


@contextmanager
def _reporting(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile, zlib.error) as error:
        if "allow_pickle" in str(error):
            raise Unusable(
                "it holds Python objects, and loading them could run code. Save arrays of numbers "
                "or text, as labels.astype(str) gives"
            ) from None
        raise InputError(f"{path} cannot be read ({error}). Save or download it again.") from None
