"""Data sets of picture files, each decoded once, straight to the size that is asked for."""

import hashlib
import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ..errors import InputError
from .dataset import Dataset, check_fits_memory, find_classes

# All else is taken for a picture, so that one in a rare format is refused rather than dropped.
NO_PICTURES = {".csv", ".db", ".ini", ".json", ".md", ".txt", ".xml", ".yaml", ".yml"}


@dataclass(frozen=True)
class Album:
    """The files of a data set, by class."""

    name: str
    root: Path
    files: dict[str, list[Path]]
    test_files: frozenset[Path] | None = None
    credit: str | None = None
    whole: int | None = None

    def decode(self, size: int | None, wanted: Sequence[str] | None) -> Dataset:
        classes = list(self.files)
        if wanted:
            classes = [classes[place] for place in find_classes(wanted, classes, "data.classes")]
        paths = [path for name in classes for path in sorted(self.files[name], key=_file_order)]
        images, fingerprints = _decode_all(paths, size)
        is_test = None if self.test_files is None else [p in self.test_files for p in paths]
        return Dataset(
            name=self.name,
            images=images,
            labels=np.repeat(np.arange(len(classes)), [len(self.files[c]) for c in classes]),
            ids=np.array([path.relative_to(self.root).as_posix() for path in paths]),
            classes=classes,
            is_test=np.array(is_test) if is_test else None,
            credit=self.credit,
            whole=self.whole,
            fingerprints=fingerprints,
        )


def is_hidden(path: Path, root: Path) -> bool:
    return any(part.startswith(".") or part == "__MACOSX" for part in path.relative_to(root).parts)


def pictures_under(folder: Path) -> list[Path]:
    """At any depth; a subfolder of `folder` itself may be a link."""
    files = [path for top in folder.iterdir() for path in (top, *top.rglob("*"))]
    shown = (path for path in files if not path.is_dir() and not is_hidden(path, folder))
    return [path for path in shown if path.suffix.lower() not in NO_PICTURES]


def _file_order(path: Path) -> tuple[str, str]:
    return path.name, path.as_posix()


def _decode_all(paths: list[Path], size: int | None) -> tuple[np.ndarray, np.ndarray]:
    def attempt(path: Path) -> tuple[np.ndarray, bytes] | str:
        try:
            content = path.read_bytes()
            return _decode(content, size), hashlib.sha256(content).digest()
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            cause = "not a picture" if isinstance(error, Image.UnidentifiedImageError) else error
            return f"{path}: {cause}"

    first = attempt(paths[0])
    if not isinstance(first, str):
        check_fits_memory(len(paths), first[0].shape)
    with ThreadPoolExecutor() as threads:
        outcomes = list(threads.map(attempt, paths))
    if problems := [outcome for outcome in outcomes if isinstance(outcome, str)]:
        heading = f"data.source: {len(problems):,} file(s) cannot be read. Replace or remove them."
        raise InputError("\n  ".join([heading, *problems]))

    decoded = [outcome for outcome in outcomes if not isinstance(outcome, str)]
    if len({image.shape[1:] for image, _ in decoded}) > 1:
        raise InputError("data.size: the images differ in size. Give a side to resize them to.")
    shape = max(image.shape for image, _ in decoded)  # grey among colour is spread over RGB
    images = np.array([np.broadcast_to(image, shape) for image, _ in decoded], order="C")
    return images, np.array([np.frombuffer(digest, np.uint8) for _, digest in decoded])


def _decode(content: bytes, size: int | None) -> np.ndarray:
    """(C, H, W): the picture as a viewer shows it."""
    picture = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    if picture.mode == "F":
        raise ValueError("floating-point pixels have no fixed range")
    if picture.mode.startswith("I"):  # 16-bit, which `convert` would clip
        picture = Image.fromarray((np.asarray(picture) / 257).round().clip(0, 255).astype("uint8"))
    mode = "L" if picture.mode in ("1", "L", "LA") else "RGB"
    if picture.has_transparency_data:
        paper = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(paper, picture.convert("RGBA"))
    picture = picture.convert(mode)
    if size:
        picture = picture.resize((size, size), Image.Resampling.BILINEAR)
    return np.atleast_3d(np.asarray(picture)).transpose(2, 0, 1)
