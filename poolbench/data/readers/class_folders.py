"""A folder of pictures for each class, with or without train, val and test above."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, combinations
from pathlib import Path

from ...errors import InputError
from ..dataset import Dataset, Part, caseless
from ..listing import PART_WORD, Listing, part_named, part_of, words_of
from ..picture_files import PictureFiles, left_out_notes
from ..request import Request

ByName = dict[str, list[str]]


def read_class_folders(request: Request) -> Dataset | None:
    found = find_class_folders(request)
    return found.decode(request.options) if found else None


def find_class_folders(request: Request) -> PictureFiles | None:
    wrappers, groups = "", _grouped(request.listing.pictures)
    while len(groups) == 1:  # a wrapper, as unpacking leaves
        [(name, below)] = groups.items()
        wrappers, groups = f"{wrappers}{name}/", _grouped(below)
    if not groups:
        return None
    folder = request.folder / wrappers
    named = {name: files for name, files in groups.items() if part_of(name)}
    nested = [name for name, files in named.items() if _grouped(files)]
    parts: dict[Part, set[str]] = {}
    # Only a folder that holds class folders is a split: freight_train alone is a class.
    if nested and (_are_split_names(named) or len({*map(part_of, nested)}) > 1):
        others = {name: files for name, files in groups.items() if name not in named}
        files, parts = _read_splits(folder, named, others)
    else:
        _check_are_classes(folder, groups)
        files = {name: [f"{name}/{file}" for file in members] for name, members in groups.items()}
    pictures = [file.removeprefix(wrappers) for file in request.listing.pictures]
    notes = left_out_notes(Listing(pictures, request.listing.others), files, "in no class's folder")
    return PictureFiles(folder.name, folder, files, parts, notes=notes)


def _are_split_names(names: Iterable[str]) -> bool:
    """Whether two differ only in the split that they mention, as seg_train and seg_test do."""
    rests = {n: re.findall("[a-z]+", PART_WORD.sub("", words_of(n))) for n in names if part_of(n)}
    return any(
        part_of(one) != part_of(other)
        and (rests[one] == rests[other] or not (rests[one] and rests[other]))
        for one, other in combinations(rests, 2)
    )


def _grouped(files: Iterable[str]) -> ByName:
    """By their first folder, the rest of their paths. Files in no folder are left out."""
    groups = defaultdict(list)
    for file in files:
        top, _, rest = file.partition("/")
        if rest:
            groups[top].append(rest)
    return dict(groups)


def _check_are_classes(folder: Path, by_class: ByName) -> None:
    """A class may be called train, but what looks like a split is never taken for one."""
    inner = {name: set(_grouped(files)) for name, files in by_class.items()}
    in_every_folder = set.intersection(*inner.values())
    if len(in_every_folder) > 1 and all(map(part_of, in_every_folder)):
        raise InputError(
            f"data.source: {folder} has {', '.join(sorted(in_every_folder))} inside each class. "
            "Put the splits above the classes, as in train/CLASS/picture.jpg."
        )
    plainly = [name for name in by_class if part_named(name)]
    nested = [name for name in by_class if len(inner[name]) > 1]
    # A split, or a folder of splits, beside stray pictures.
    is_lone_split = len(nested) == 1 and (nested == plainly or all(map(part_of, inner[nested[0]])))
    are_all_splits = all(map(part_of, by_class)) and _are_split_names(by_class)
    if len(in_every_folder) > 1 or is_lone_split or len(plainly) > 1 or are_all_splits:
        raise _unclear(folder, by_class)


def _unclear(folder: Path, names: Iterable[str]) -> InputError:
    return InputError(
        f"data.source: {folder} seems split into {', '.join(list(names)[:5])}, which would be "
        "taken for classes. Give a folder with a folder of pictures for each class, or with "
        "just train, val and test folders of that kind."
    )


def _read_splits(
    folder: Path, named: ByName, others: ByName
) -> tuple[ByName, dict[Part, set[str]]]:
    """The files by class and by split, from the folders named as splits and from the others."""
    by_part: dict[Part | None, str] = {}
    for name in named:
        if (other := by_part.setdefault(part_of(name), name)) != name:
            raise InputError(
                f"data.source: {folder} has two {part_of(name)} folders, {other} and {name}. "
                "Keep one each of train, val and test."
            )
    first = by_part.get("train") or next(iter(named))
    splits = {first: _classes_in(first, named[first], set())}
    known = set(map(caseless, splits[first]))
    for name, files in (named | others).items():
        classes = splits.get(name) or _classes_in(name, files, known)
        if known & set(map(caseless, classes)):
            splits[name] = classes
        elif len(classes) > 1 and known and name in named:  # one is no label: test/unknown/1.jpg
            raise InputError(
                f"data.source: {folder / name} has no class in common with {first}. "
                "Give the class folders the same names in each."
            )
    if splits.keys() & others.keys() or (len(splits) == 1 and (others or len(known) < 2)):
        raise _unclear(folder, named | others)

    used = {name: set(chain(*classes.values())) for name, classes in splits.items()}
    parts = {part: used[name] for part, name in by_part.items() if part and name in used}
    return _merged(list(splits.values())), parts


def _classes_in(split: str, files: Iterable[str], known: set[str]) -> ByName:
    """By class, the files' paths from `split` on. It may have a wrapper, as in train/train/cat."""
    groups = _grouped(files)
    if len(groups) == 1:
        [(name, below)] = groups.items()
        if caseless(name) not in known and all("/" in file for file in below):
            return _classes_in(f"{split}/{name}", below, known)
    return {
        name: [f"{split}/{name}/{file}" for file in members] for name, members in groups.items()
    }


def _merged(splits: list[ByName]) -> ByName:
    """The classes of all splits. Cat and cat are one, unless a split tells such names apart."""
    is_strict = any(len(set(map(caseless, classes))) < len(classes) for classes in splits)
    spellings: dict[str, str] = {}
    merged: ByName = defaultdict(list)
    for classes in splits:
        for name, files in classes.items():
            key = unicodedata.normalize("NFC", name) if is_strict else caseless(name)
            merged[spellings.setdefault(key, name)] += files
    return dict(sorted(merged.items()))
