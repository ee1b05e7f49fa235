"""Pictures with masks of the same names, with or without train, val and test."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

from PIL import Image

from ...errors import InputError
from ..dataset import Dataset, Part, caseless, printable
from ..decoding import import_pillow_plugins, open_picture, picture_sizes, upright_size
from ..listing import PART_WORD, part_of, words_of
from ..masks import cached_masks
from ..picture_files import PictureFiles, left_out_notes
from ..request import AUTO_PIXELS_WITH_MASKS, Request

_MASKS = (
    r"masks?|ann(ot(ation)?)?s?|labels?|gt|groundtruths?|trimaps?|seg(mentation)?(s|class|masks?)?"
)
_PICTURES = r"(jpeg)?(images?|imgs?|pictures?|photos?|frames?)"
_MASK_ENDING = re.compile(f"[-_ ]({_MASKS})$")
_PICTURE_ENDING = re.compile(f"[-_ ]({_PICTURES})$")
_CAMVID = "sky building pole road pavement tree sign fence car pedestrian bicyclist"


@dataclass(frozen=True)
class _Published:
    """What a published set's files do not say."""

    credit: str | None = None
    names: dict[int, str] = field(default_factory=dict)
    ignore: tuple[str, ...] | None = None
    parts: dict[str, Part] = field(default_factory=dict)  # by a picture's name


def read_mask_folders(request: Request) -> Dataset | None:
    options, root, files = request.options, request.folder, request.listing.pictures
    names = {caseless(name) for folder in {*map(_folder, files)} for name in folder.split("/")}
    if not options.masks and names & {*map(caseless, options.classes)}:  # the folders are classes
        return None
    masks = [file for file in files if _is_mask(file, options.masks)]
    if options.masks and not masks:
        raise InputError(f"data.masks: {root} has no folder {options.masks} with pictures in it.")
    pictures = [f for f in files if not _is_mask(f, None) and not _is_mask(f, options.masks)]
    pairs, twins = _pair(pictures if masks else [], masks)
    in_picture_folder = (file for file in pictures if _folder_is(_PICTURES, _folder(file)))
    if not (options.masks or 4 * len(pairs) > len(files) or (masks and any(in_picture_folder))):
        return None
    if twins:
        raise InputError(
            f"data.masks: {root / twins[0]} and {root / twins[1]} have one name, so it is not "
            "clear which belongs to which. Name the masks' folder in data.masks, or remove one."
        )
    # A whole folder without masks is an unlabelled split, or no part of the data.
    folders = {*map(_folder, pairs)} or {*map(_folder, pictures)}
    if lone := [file for file in pictures if file not in pairs and _folder(file) in folders]:
        raise InputError(
            f"data.masks: {len(lone):,} picture(s) have no mask of the same name, such as "
            f"{root / lone[0]}. Add their masks or remove them, or name the masks' folder in "
            "data.masks."
        )
    if not pairs:
        raise InputError(f"data.masks: {root} has masks, and no pictures beside them.")

    published = _recognise(root, pairs)
    part_of_pair = {
        file: published.parts.get(_stem(file))
        or _place(_folder(file))[1]
        or _place(_folder(mask))[1]
        for file, mask in pairs.items()
    }
    if "train" not in part_of_pair.values():  # as for images/ beside test_images/
        part_of_pair = {file: part or "train" for file, part in part_of_pair.items()}
    parts: dict[Part, set[str]] = {}
    if len({*part_of_pair.values()} - {None}) > 1:
        pairs = {file: mask for file, mask in pairs.items() if part_of_pair[file]}
        for file in pairs:
            parts.setdefault(part_of_pair[file] or "train", set()).add(file)
    used = {"": [*pairs, *pairs.values()]}
    notes = left_out_notes(request.listing, used, "in no split, or in no pair")
    listed = PictureFiles(root.name, root, {"": [*pairs]}, parts, published.credit, notes=notes)
    dataset = listed.decode(replace(options, classes=()), AUTO_PIXELS_WITH_MASKS)

    def open_masks() -> Iterator[tuple[str, Image.Image]]:
        import_pillow_plugins(masks)
        return (_open_mask(root / pairs[file], root / file) for file in dataset.ids)

    ignore = published.ignore if options.ignore is None else options.ignore
    height, width = dataset.images.shape[2:]
    resizing = replace(options.resizing, size=(height, width))
    version = replace(listed, files={file: [file, pairs[file]] for file in pairs}).version()
    return dataset.with_masks(
        cached_masks(
            root, root.name, version, open_masks, len(pairs), resizing, ignore, published.names
        )
    )


def _open_mask(path: Path, picture: Path) -> tuple[str, Image.Image]:
    try:
        mask, _ = open_picture(path)
        size = upright_size(mask)[::-1]
        mask.load()
    except Exception as error:  # a damaged picture raises nearly anything
        raise InputError(f"data.masks: {path} cannot be read: {error}. Fix it.") from None
    if size != (expected := next(picture_sizes([picture]), size)):
        raise InputError(
            f"data.masks: {path} is {size[0]}x{size[1]}, and its picture {picture} is "
            f"{expected[0]}x{expected[1]}. Give both one size, or set data.masks."
        )
    return printable(str(path)), mask


def _pair(pictures: list[str], masks: list[str]) -> tuple[dict[str, str], list[str]]:
    """By picture, the nearest mask that has its name. And any files that make a pair unclear."""
    index = defaultdict(list)
    for mask in masks:
        for key in _keys(mask, _MASK_ENDING):
            index[key].append(mask)
    pairs: dict[str, str] = {}
    owners: dict[str, str] = {}  # by mask
    twins: list[str] = []
    for level in range(3):
        claimed = {*owners}  # by a picture that is nearer
        matched = {*map(_folder, pairs)}  # whose other pictures must not take a mask from afar
        for file in (file for file in pictures if _folder(file) not in matched):
            found = [
                m for m in index.get(_keys(file, _PICTURE_ENDING)[level], []) if m not in claimed
            ]
            found = [m for m in found if _are_in_one_split(file, m)]
            if len(found) > 1 or (found and owners.setdefault(found[0], file) != file):
                twins = twins or (found if len(found) > 1 else [owners[found[0]], file])
            if found:
                pairs[file] = found[0]
    return pairs, twins


def _are_in_one_split(picture: str, mask: str) -> bool:
    return len({_place(_folder(picture))[1], _place(_folder(mask))[1]} - {None}) < 2


def _keys(file: str, ending: re.Pattern[str]) -> list[tuple[object, ...]]:
    """What a picture and its mask have in common, from the most exact to the least."""
    stem, (others, part) = ending.sub("", _stem(file)), _place(_folder(file))
    return [(stem, part, others), (stem, part), (stem,)]


@cache
def _place(folder: str) -> tuple[tuple[str, ...], Part | None]:
    """Its names that say neither the split nor the kind of file, and the split."""
    names = folder.split("/")
    others = [n for n in names if _plain(n) and not _folder_is(f"{_MASKS}|{_PICTURES}", n)]
    return tuple(others), next(filter(None, map(_split_in, names)), None)


def _split_in(name: str) -> Part | None:
    return part_of(re.sub(f"(?i)({_MASKS}|{_PICTURES})$", "", name))


def _plain(name: str) -> str:
    """Its letters and digits, without a split's name."""
    name = re.sub(f"({_MASKS}|{_PICTURES})$", r" \1", words_of(name))
    return re.sub(r"[\W_]", "", PART_WORD.sub("", name))


@cache
def _folder_is(kind: str, folder: str) -> bool:
    return any(re.fullmatch(f"({kind})(dir)?", _plain(name)) for name in folder.split("/"))


def _is_mask(file: str, folder: str | None) -> bool:
    if folder:
        return fnmatch(f"/{_folder(file)}/".lower(), f"*/{folder.strip('/').lower()}/*")
    return _folder_is(_MASKS, _folder(file)) or bool(_MASK_ENDING.search(_stem(file)))


def _folder(file: str) -> str:
    return file.rpartition("/")[0]


def _stem(file: str) -> str:
    return caseless(file.rpartition("/")[2].rpartition(".")[0])


def _recognise(root: Path, pairs: dict[str, str]) -> _Published:
    if all(re.search(r"annot/(0001TP|0006R0|0016E5|Seq05VD)_\w+\.png$", m) for m in pairs.values()):
        credit = "CamVid (Brostow et al., 2008), whose frames of a few videos are not independent"
        return _Published(credit, dict(enumerate(_CAMVID.split())), ("11",))
    trimaps = root / os.path.commonpath([*pairs.values()])
    lists: dict[Part, Path] = {
        "train": trimaps.parent / "trainval.txt",
        "test": trimaps.parent / "test.txt",
    }
    if trimaps.name != "trimaps" or not all(map(Path.is_file, lists.values())):
        return _Published()
    parts = {
        caseless(line.partition(" ")[0]): part
        for part, path in lists.items()
        for line in path.read_text(errors="replace").splitlines()
    }
    credit = "the Oxford-IIIT Pet data set (Parkhi et al., 2012)"
    return _Published(credit, {1: "pet", 2: "background"}, ("3",), parts)
