"""A folder of IDX files, as MNIST, Fashion-MNIST and EMNIST are distributed."""

import gzip
import math
import re
import struct
import zlib
from pathlib import Path

import numpy as np

from ..errors import InputError
from .dataset import Dataset

_NAME = re.compile(
    r"(?P<family>[^.]*?)(?P<split>train|t10k|test)[-_](?P<kind>images|labels)[-_.]idx\d[-_]ubyte(\.gz)?",
    re.IGNORECASE,
)
_UNSIGNED_BYTES = 0x08


def read_idx_folder(folder: Path) -> Dataset:
    files, family = _find_files(folder)
    splits = {
        split: _read_pair(files, split, folder)
        for split in ("train", "test")
        if any(s == split for s, _ in files)
    }
    sizes = {split: images.shape[1:] for split, (images, _) in splits.items()}
    if len(set(sizes.values())) > 1:
        raise InputError(
            f"{folder}: the images differ in size ({sizes}). Use files of one data set."
        )

    images = np.concatenate([images for images, _ in splits.values()])
    if family.lower().startswith("emnist"):  # which is stored on its side
        images = np.ascontiguousarray(images.swapaxes(1, 2))
    stored = {split: labels for split, (_, labels) in splits.items()}
    values, labels = np.unique(np.concatenate(list(stored.values())), return_inverse=True)
    ids = np.array([f"{split}/{row}" for split in stored for row in range(len(stored[split]))])
    is_test = np.arange(len(ids)) >= len(splits["train"][1]) if len(splits) == 2 else None
    classes = [str(value) for value in values]
    return Dataset(folder.name, images[:, None], labels.astype(np.int64), ids, classes, is_test)


def _find_files(folder: Path) -> tuple[dict[tuple[str, str], Path], str]:
    # Deeper too, where torchvision (MNIST/raw) and unpacked archives put them.
    for pattern in ("*", "*/*", "*/*/*"):
        paths = sorted(folder.glob(pattern), reverse=True)  # so a plain file overrides its .gz
        found = [
            (m, path) for path in paths if (m := _NAME.fullmatch(path.name)) and path.is_file()
        ]
        if found:
            break
    else:
        raise InputError(
            f"data.source: {folder} holds no IDX files. Give a folder with "
            "train-images-idx3-ubyte, train-labels-idx1-ubyte and their t10k twins, gzipped or not."
        )

    files: dict[tuple[str, str], Path] = {}
    for match, path in found:
        role = ("train" if match["split"].lower() == "train" else "test", match["kind"].lower())
        twin = files.get(role, path)
        if match["family"] != found[0][0]["family"] or twin.parent != path.parent:
            raise InputError(
                f"data.source: {folder} holds several data sets, such as {found[0][1]} and {path}. "
                "Give a folder with the files of one."
            )
        files[role] = path
    return files, found[0][0]["family"]


def _read_pair(
    files: dict[tuple[str, str], Path], split: str, folder: Path
) -> tuple[np.ndarray, np.ndarray]:
    for kind in ("images", "labels"):
        if (split, kind) not in files:
            raise InputError(f"data.source: {folder} lacks the {split} {kind} file. Add it.")
    images, labels = _read(files[split, "images"], 3), _read(files[split, "labels"], 1)
    if len(images) != len(labels):
        raise InputError(
            f"{files[split, 'images']} has {len(images):,} images, but {files[split, 'labels']} "
            f"has {len(labels):,} labels. Use files of one data set."
        )
    return images, labels


def _read(path: Path, dimensions: int) -> np.ndarray:
    try:
        content = path.read_bytes()
        if content.startswith(b"\x1f\x8b"):  # browsers unpack a download and keep its name
            content = gzip.decompress(content)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read ({error}). Download it again.") from None

    header = 4 + 4 * dimensions
    if len(content) < header or content[:4] != bytes([0, 0, _UNSIGNED_BYTES, dimensions]):
        raise InputError(f"{path} is not a {dimensions}-D IDX file of bytes. Download it again.")
    shape = struct.unpack(f">{dimensions}I", content[4:header])
    if len(content) - header != math.prod(shape) or 0 in shape:
        raise InputError(
            f"{path} should hold {'x'.join(map(str, shape))} values, but has "
            f"{len(content) - header:,}. Download it again."
        )
    return np.frombuffer(content, np.uint8, offset=header).reshape(shape)
