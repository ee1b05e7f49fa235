"""A folder of IDX files, as MNIST, Fashion-MNIST and EMNIST are distributed."""

import gzip
import math
import re
import struct
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from ...errors import InputError
from ...storage import checksum
from ..copies import THUMBNAIL, thumbnail
from ..dataset import Dataset
from ..request import Request

_NAME = re.compile(
    r"(?P<family>[^.]*?)(?P<split>train|t10k|test)[-_](?P<kind>images|labels)[-_.]idx\d[-_]ubyte(\.gz)?",
)
_UNSIGNED_BYTES = 0x08

MNIST_CREDIT = "MNIST, by Yann LeCun, Corinna Cortes and Christopher Burges (CC BY-SA 3.0)"
FASHION_CREDIT = "Fashion-MNIST, by Han Xiao, Kashif Rasul and Roland Vollgraf (MIT licence)"
EMNIST_CREDIT = "EMNIST, by Cohen, Afshar, Tapson and van Schaik (2017)"
_BALANCED = "emnist-balanced-"
_EMNIST_LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabdefghnqrt"  # Balanced's labels 10 to 46
_CLOTHES = [
    "T-shirt/top",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
]
# These two have the same file names, and are told apart by the SHA-256 of their training labels.
_KNOWN = {
    "1feba77c54802fa5": ("MNIST", MNIST_CREDIT, list("0123456789")),
    "657fbd221bfc9f41": ("Fashion-MNIST", FASHION_CREDIT, _CLOTHES),
}

Files = dict[tuple[str, str], Path]  # by split and kind


def read_idx(request: Request) -> Dataset | None:
    if found := _find_files(request.folder):
        return _read_set(request.folder, *found).with_classes(request.options.classes)
    return None


def _read_set(folder: Path, family: str, files: Files) -> Dataset:
    present = {split for split, _ in files}
    splits = {s: _read_pair(files, s, folder) for s in ("train", "test") if s in present}
    sizes = {split: images.shape[1:] for split, (images, _) in splits.items()}
    if len(set(sizes.values())) > 1:
        raise InputError(f"{folder}: the images differ in size ({sizes}). Use one set's files.")

    images = np.concatenate([images for images, _ in splits.values()])[:, None]
    stored = {split: labels for split, (_, labels) in splits.items()}
    values, labels = np.unique(np.concatenate(list(stored.values())), return_inverse=True)
    ids = np.array([f"{split}/{row}" for split in stored for row in range(len(stored[split]))])
    is_test = np.arange(len(ids)) >= len(stored["train"]) if len(stored) == 2 else None
    dataset = Dataset(
        folder.name, images, labels.astype(np.int64), ids, [*map(str, values)], is_test
    )
    if family.startswith("emnist"):
        return _as_emnist(dataset, family)
    if known := _KNOWN.get(checksum(next(iter(stored.values())).tobytes())[:16]):
        return replace(dataset, name=known[0], credit=known[1], classes=known[2], whole=70_000)
    thumbnails = b"".join(thumbnail(Image.fromarray(image[0])) for image in images)
    return replace(dataset, thumbnails=np.frombuffer(thumbnails, THUMBNAIL))


def _as_emnist(dataset: Dataset, family: str) -> Dataset:
    """Upright. Of Balanced, the 37 letter classes that the regularized-pooling paper uses."""
    upright = np.ascontiguousarray(dataset.images.swapaxes(2, 3))
    dataset = replace(dataset, name=family.strip("-_"), images=upright, credit=EMNIST_CREDIT)
    if family != _BALANCED:
        return dataset
    letters = {str(10 + number): letter for number, letter in enumerate(_EMNIST_LETTERS)}
    dataset = dataset.with_classes([label for label in dataset.classes if label in letters])
    names = [letters[label] for label in dataset.classes]
    return replace(dataset, name="EMNIST", classes=names, whole=88_800 + 14_800)


def _find_files(folder: Path) -> tuple[str, Files] | None:
    sets: dict[tuple[Path, str], Files] = {}
    # Deeper too, where torchvision (MNIST/raw) and unpacked archives put them.
    for depth in range(3):
        named = folder.glob("*/" * depth + "*[uU][bB][yY][tT][eE]*")
        for path in sorted(named, reverse=True):  # a plain file overrides its .gz
            if (match := _NAME.fullmatch(path.name.lower())) and path.is_file():
                role = ("train" if match["split"] == "train" else "test", match["kind"])
                sets.setdefault((path.parent, match["family"]), {})[role] = path
        if sets:
            break
    else:
        return None

    places = [place for place, files in sets.items() if "images" in {kind for _, kind in files}]
    places = [place for place in places if place[1] == _BALANCED] or places or list(sets)[:1]
    if len(places) > 1:
        first, second = (next(iter(sets[place].values())) for place in places[:2])
        raise InputError(
            f"data.source: {folder} holds several data sets, such as {first} and {second}. "
            "Give a folder with the files of one."
        )
    return places[0][1], sets[places[0]]


def _read_pair(files: Files, split: str, folder: Path) -> tuple[np.ndarray, np.ndarray]:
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
