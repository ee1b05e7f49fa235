"""The cache folder, and the files of decoded images in it, which are mapped into memory.

A file holds N images, a record for each, a note, their shape and rendering, and a CRC of all
that. It is written under a lock and another name. If its CRC does not match, it is written again.
"""

import math
import mmap
import os
import shutil
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import PIL
from filelock import FileLock

from ..errors import InputError, RunError
from ..results.rendering import Rendering
from ..storage import digest, slug, write_atomically
from .copies import THUMBNAIL

_DECODER = 4, PIL.__version__  # raise the number when the same file would give other content
_RECORD = np.dtype([("fingerprint", "u1", 32), ("mark", "<u8"), ("thumbnail", THUMBNAIL)])
_FOOTER, _CRC = struct.Struct("<4Q3q"), struct.Struct("<I")  # the shape, then the rendering
_MOST_RESIDENT = 2**28  # bytes of a file that stay mapped, and so count as the process's memory
_ORIGIN = "origin"


class DecodedImage(NamedTuple):
    pixels: np.ndarray  # (C, H, W) uint8; one grey channel is repeated where the data has three
    fingerprint: bytes  # the SHA-256 of its file
    mark: bytes  # 8 bytes of the SHA-256 of its pixels before resizing
    thumbnail: bytes


class Decoded(NamedTuple):
    channels: int
    rendering: Rendering
    images: Iterator[DecodedImage]
    note: bytes = b""  # what a reader learnt while it decoded them


@dataclass(frozen=True, eq=False)
class CacheFile:
    path: Path
    checked: os.stat_result  # as it was when its CRC held
    images: np.ndarray  # (N, C, H, W) uint8, read-only
    fingerprints: np.ndarray  # (N, 32) uint8
    pixel_marks: np.ndarray  # (N,) uint64
    thumbnails: np.ndarray  # for finding copies
    rendering: Rendering
    note: bytes
    content: mmap.mmap

    def is_current(self) -> bool:
        try:
            return stamp(self.path.stat()) == stamp(self.checked)
        except OSError:
            return False

    def read(self, rows: np.ndarray) -> np.ndarray:
        """A copy of these images. The map outlives its file's removal, but not a write to it."""
        with suppress(FileNotFoundError):
            now = self.path.stat()
            if os.path.samestat(now, self.checked) and now.st_mtime_ns != self.checked.st_mtime_ns:
                raise RunError(f"{self.path} was damaged while in use. Repeat the command.")
        images = np.asarray(self.images[rows])
        if len(self.content) > _MOST_RESIDENT and hasattr(mmap, "MADV_DONTNEED"):
            self.content.madvise(mmap.MADV_DONTNEED)  # the system still caches the file
        return images


def cache_folder() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "poolbench"
    return Path(os.environ.get("POOLBENCH_CACHE") or usual).expanduser().absolute()


@contextmanager
def staging_folder(folder: Path) -> Iterator[Path]:
    """An empty folder beside `folder`, in which one command at a time prepares its content."""
    partial = folder.with_name(f".{folder.name}.partial")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f".{folder.name}.lock")):
            shutil.rmtree(partial, ignore_errors=True)  # left by a command that was killed
            partial.mkdir()
            try:
                yield partial
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    except OSError as error:
        raise InputError(
            f"{folder} cannot be written: {error.strerror}. Set POOLBENCH_CACHE to another folder."
        ) from None


def stamp(status: os.stat_result) -> tuple[int, ...]:
    """With the change time, since `cp -p` and `rsync` put the modification time back."""
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def cached_images(
    origin: Path, name: str, version: str, variant: str, count: int, decode: Callable[[], Decoded]
) -> CacheFile:
    """The `count` images that `decode` gives, which is called only if they are not there yet.

    The variants of one `origin` and `name` lie side by side, until there is another `version`.
    """
    home = cache_folder() / "decoded" / f"{slug(name)}-{digest([str(origin), name])}"
    version = digest([version, _DECODER])
    path = home / f"{version}-{digest(variant)}.images"
    if found := _open(path):
        return found
    with staging_folder(home) as partial:
        if found := _open(path):  # from the command that held the lock
            return found
        decoded = decode()
        write_atomically(home / _ORIGIN, os.fsencode(origin))
        _remove_stale(path, version)
        _write(partial / path.name, count, decoded)
        (partial / path.name).replace(path)
        if found := _open(path):
            return found
        raise OSError(0, "it does not read back as it was written")


def _open(path: Path) -> CacheFile | None:
    """None for a file that is missing or damaged."""
    try:
        with path.open("rb") as file:
            status, crc = os.fstat(file.fileno()), zlib.crc32(path.name.encode())
            end = status.st_size - _CRC.size
            while file.tell() < end and (piece := file.read(min(2**20, end - file.tell()))):
                crc = zlib.crc32(piece, crc)
            if end < _FOOTER.size or file.read() != _CRC.pack(crc):
                return None
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError:
        return None
    *shape, black, white, background = _FOOTER.unpack_from(content, end - _FOOTER.size)
    images = np.ndarray(shape, np.uint8, content)
    records = np.ndarray(len(images), _RECORD, content, images.size)
    rendering = Rendering(black_level=black, white_level=white, background=background)
    fingerprints, marks = records["fingerprint"].copy(), records["mark"].copy()
    note = content[images.size + records.nbytes : end - _FOOTER.size]
    return CacheFile(
        path, status, images, fingerprints, marks, records["thumbnail"], rendering, note, content
    )


def _write(path: Path, count: int, decoded: Decoded) -> None:
    first, rendering = next(decoded.images), decoded.rendering
    shape = decoded.channels, *first.pixels.shape[1:]
    _check_room(path.parent, count, shape)
    # Not through a map, where a full disk is a SIGBUS. The name counts, so files cannot be swapped.
    crc, tail = zlib.crc32(path.name.encode()), bytearray()
    with path.open("wb") as file:
        for image in chain([first], decoded.images):
            if image.pixels.shape[1:] != shape[1:]:
                raise InputError("data.size: the images differ in size. Give a side to resize to.")
            pixels = np.broadcast_to(image.pixels, shape).tobytes()
            file.write(pixels)
            crc = zlib.crc32(pixels, crc)
            tail += image.fingerprint + image.mark + image.thumbnail
        levels = rendering.black_level, rendering.white_level, rendering.background
        tail += decoded.note + _FOOTER.pack(count, *shape, *levels)
        file.writelines([tail, _CRC.pack(zlib.crc32(tail, crc))])
        file.flush()
        os.fsync(file.fileno())


def _remove_stale(path: Path, version: str) -> None:
    """A damaged file, other versions, and whatever was made of data that is no longer there."""
    for other in path.parent.glob("*.images"):
        if other == path or not other.name.startswith(version):
            other.unlink()
    for note in list(path.parent.parent.glob(f"*/{_ORIGIN}")):
        with suppress(OSError):  # another command is removing it too
            if note.parent != path.parent and not Path(os.fsdecode(note.read_bytes())).exists():
                shutil.rmtree(note.parent)


def _check_room(home: Path, count: int, shape: tuple[int, ...]) -> None:
    needed, free = count * (math.prod(shape) + _RECORD.itemsize), shutil.disk_usage(home).free
    if needed > free:
        raise InputError(
            f"data.size: {count:,} images of {shape[1]}x{shape[2]} take {needed / 2**20:,.0f} MiB "
            f"in {home.parent}, where {free / 2**20:,.0f} MiB are free. Use a smaller size, or "
            "set POOLBENCH_CACHE to another folder."
        )
