"""Finding the pictures under a folder, and telling the names of splits."""

import os
import re
from collections import Counter, deque
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from ..errors import InputError
from .dataset import PART_NAMES, Part, printable
from .decoding import PILLOW_PLUGINS

PART_WORD = re.compile(rf"(?<![a-z])({'|'.join(PART_NAMES)})(ing|set)?(?![a-z])")
# Pillow knows these formats, but decodes no picture from them itself.
_NOT_DECODED = {"BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "WMF"}
# Where operating systems and network drives keep thumbnails, snapshots and deleted files.
_SYSTEM_NAMES = re.compile(
    r"\..*|__MACOSX|__pycache__|Icon\r|lost\+found|\$RECYCLE\.BIN|RECYCLER|_vti_cnf"
    r"|System Volume Information|Network Trash Folder|Temporary Items|#recycle|#snapshot|~snapshot"
    r"|@(eaDir|__thumb|Recycle|Recently-Snapshot|Transcode|SynoResource|sharebin|tmp)",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True)
class Listing:
    """The files under a folder, as sorted relative paths with forward slashes."""

    pictures: list[str]
    others: list[str]

    def describe_others(self) -> str:
        """The commonest extensions of the files that are not pictures, as in "3 .xmp, 1 .txt"."""
        kinds = Counter(Path(file).suffix.lower() or "without extension" for file in self.others)
        common = [f"{count:,} {printable(kind)}" for kind, count in kinds.most_common(5)]
        return ", ".join(common) + (", and more" if len(kinds) > len(common) else "")


def picture_extensions() -> tuple[str, ...]:
    formats = Image.registered_extensions()
    readable = {*Image.OPEN, "MPO"} - _NOT_DECODED
    return (*(key for key in formats if formats[key] in readable), *PILLOW_PLUGINS)


def list_files(root: Path) -> Listing:
    """Links to folders are followed at any depth, unless they lead to what is listed anyway."""
    files: list[str] = []
    visited: set[Path] = set()
    # Each folder with its relative path, and the real paths of the folders that lead to it.
    pending = deque([(root, "", {*root.resolve().parents})])
    while pending:
        folder, prefix, above = pending.popleft()
        real = folder.resolve()
        # A split that links to another split is kept, so that it is reported as a leak.
        is_in_split = any(map(part_of, prefix.split("/")[-3:]))
        if real in above or (real in visited and not is_in_split):
            continue
        visited.add(real)
        above = {*above, real, *real.parents}
        for entry in visible_entries(folder):
            if entry.is_symlink() and Path(entry).is_dir():  # last, so that real folders win
                pending.append((Path(entry), f"{prefix}{entry.name}/", above))
            elif entry.is_dir(follow_symlinks=False):
                pending.appendleft((Path(entry), f"{prefix}{entry.name}/", above))
            else:
                files.append(prefix + entry.name)
    extensions, listing = picture_extensions(), Listing([], [])
    for file in sorted(files, key=lambda file: file.split("/")):
        (listing.pictures if file.lower().endswith(extensions) else listing.others).append(file)
    return listing


def visible_entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            visible = [entry for entry in entries if not _SYSTEM_NAMES.fullmatch(entry.name)]
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}. Check its permissions.") from None
    return sorted(visible, key=lambda entry: entry.name)


def words_of(name: str) -> str:
    """The name in lower case, with TrainImages as two words."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()


def part_of(name: str) -> Part | None:
    """The split that a name mentions, as seg_train and Testing do."""
    found = PART_WORD.search(words_of(name))
    return PART_NAMES[found[1]] if found else None


def part_named(name: str) -> Part | None:
    """The split, if the name says nothing else."""
    found = PART_WORD.fullmatch(name.lower())
    return PART_NAMES[found[1]] if found else None


def part_of_file(file: str) -> Part | None:
    """The split that a file's name mentions, or else the nearest of its folders."""
    return next(filter(None, map(part_of, reversed(file.split("/")))), None)


def part_of_folder(file: str) -> Part | None:
    """The split that the first of a file's folders mentions."""
    return next(filter(None, map(part_of, file.split("/")[:-1])), None)
