"""The layouts of picture files: CUB-200-2011's, Kylberg's, and a folder for each class.

Each reader returns None for a folder that is not in its layout.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from ..errors import InputError
from .dataset import Dataset, find_classes
from .photos import Album, pictures_under

CUB_CREDIT = "CUB-200-2011, by Wah, Branson, Welinder, Perona and Belongie (2011)"
KYLBERG_CREDIT = "the Kylberg Texture Dataset v. 1.0, by Gustaf Kylberg (2011)"

_PATCH = re.compile(r"([a-z]+\d)[-.]([a-d])-p(\d{3})\.png", re.IGNORECASE)
_SPLIT = re.compile(r"(?<![a-z])(train|test|val|valid|validation|eval|dev)(ing|set)?(?![a-z])")


def read_cub(folder: Path, size: int | None, wanted: Sequence[str] | None) -> Dataset | None:
    homes = [folder, folder / "CUB_200_2011"]
    root = next((home for home in homes if (home / "image_class_labels.txt").is_file()), None)
    if root is None:
        return None
    files, folders, labels, is_training = (
        _table(root / f"{name}.txt")
        for name in ("images", "classes", "image_class_labels", "train_test_split")
    )
    if not files.keys() == labels.keys() == is_training.keys() or {*labels.values()} - {*folders}:
        raise InputError(f"{root}: its .txt files disagree. Unpack the archive again.")

    names = {number: name.partition(".")[2].replace("_", " ") for number, name in folders.items()}
    by_class: dict[str, list[Path]] = {name: [] for name in names.values()}
    for number, file in files.items():
        by_class[names[labels[number]]].append(root / "images" / file)
    if wanted:  # by name, by folder or by number
        aliases = names | {folders[number]: name for number, name in names.items()}
        named = [aliases.get(text.lstrip("0"), aliases.get(text, text)) for text in wanted]
        wanted = [list(by_class)[i] for i in find_classes(named, list(by_class), "data.classes")]
    present = [name for name, paths in by_class.items() if paths and paths[0].parent.is_dir()]
    if not present or {*(wanted or ())} - {*present}:
        lacking = ", ".join(name for name in wanted or ["any class"] if name not in present)
        raise InputError(f"{root / 'images'} has no folder for {lacking}. Unpack it again.")

    test = frozenset(root / "images" / files[n] for n, flag in is_training.items() if flag == "0")
    chosen = {name: by_class[name] for name in wanted or present}
    return Album("CUB-200-2011", root, chosen, test, CUB_CREDIT, len(files)).decode(size, None)


def _table(path: Path) -> dict[str, str]:
    try:
        lines = filter(None, map(str.strip, path.read_text("utf-8-sig").splitlines()))
        return dict(line.split(maxsplit=1) for line in lines)
    except (OSError, ValueError):
        raise InputError(f"{path} is missing or damaged. Unpack the archive again.") from None


def read_kylberg(folder: Path, size: int | None, wanted: Sequence[str] | None) -> Dataset | None:
    """Copies differ in their folders, so the class comes from the file's name."""
    matches = {path: _PATCH.fullmatch(path.name) for path in sorted(pictures_under(folder))}
    # By class, photograph and number, so that a patch that is there twice counts once.
    patches = {tuple(map(str.lower, m.groups())): path for path, m in matches.items() if m}
    if not patches:
        return None
    by_class = defaultdict(list)
    for (name, *_), path in sorted(patches.items()):
        by_class[name].append(path)
    return Album("Kylberg", folder, by_class, None, KYLBERG_CREDIT, 28 * 160).decode(size, wanted)


def read_class_folders(
    folder: Path, size: int | None, wanted: Sequence[str] | None
) -> Dataset | None:
    by_class, inner = defaultdict(list), defaultdict(set)
    for path in sorted(pictures_under(folder)):
        top, *below = path.relative_to(folder).parts
        if below:
            by_class[top].append(path)
            inner[top].update(below[:1] if len(below) > 1 else [])
    suffixes = {path.suffix.lower() for paths in by_class.values() for path in paths}
    if not suffixes & Image.registered_extensions().keys():
        return None
    if len(by_class) == 1:  # a wrapper, as unpacking leaves
        return read_class_folders(folder / next(iter(by_class)), size, wanted)
    named_as_splits = sum(bool(_SPLIT.search(name.lower())) for name in by_class) > 1
    if named_as_splits or len(set.intersection(*inner.values())) > 1:
        raise InputError(
            f"data.source: {folder} seems split into {', '.join(list(by_class)[:5])}, which would "
            "be taken for classes. Give a folder with a folder of pictures for each class."
        )
    return Album(folder.name, folder, by_class).decode(size, wanted)
