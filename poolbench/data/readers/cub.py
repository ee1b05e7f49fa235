"""CUB-200-2011, as it is distributed."""

from dataclasses import replace
from pathlib import Path

from ...errors import InputError
from ..dataset import Dataset, chosen_classes
from ..picture_files import PictureFiles
from ..request import Request

CREDIT = "CUB-200-2011, by Wah, Branson, Welinder, Perona and Belongie (2011)"


def read_cub(request: Request) -> Dataset | None:
    homes = [request.folder, request.folder / "CUB_200_2011"]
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
    by_class: dict[str, list[str]] = {name: [] for name in names.values()}
    for number, file in files.items():
        by_class[names[labels[number]]].append(f"images/{file}")
    aliases = names | {folders[number]: name for number, name in names.items()}
    named = [aliases.get(n.lstrip("0"), aliases.get(n, n)) for n in request.options.classes]
    wanted = tuple(chosen_classes(named, list(by_class))) if named else ()
    present = {
        name: paths
        for name, paths in by_class.items()
        if paths and (root / paths[0]).parent.is_dir()
    }
    if not present or {*wanted} - {*present}:
        lacking = ", ".join(name for name in wanted or ["any class"] if name not in present)
        raise InputError(f"{root / 'images'} has no folder for {lacking}. Unpack it again.")

    test = {f"images/{files[n]}" for n, flag in is_training.items() if flag == "0"}
    pictures = PictureFiles("CUB-200-2011", root, present, {"test": test}, CREDIT, len(files))
    return pictures.decode(replace(request.options, classes=wanted))


def _table(path: Path) -> dict[str, str]:
    try:
        lines = filter(None, map(str.strip, path.read_text("utf-8-sig").splitlines()))
        return dict(line.split(maxsplit=1) for line in lines)
    except (OSError, ValueError):
        raise InputError(f"{path} is missing or damaged. Unpack the archive again.") from None
