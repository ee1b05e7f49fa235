"""What every reader returns."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from ..errors import InputError, suggest
from ..results.rendering import Rendering
from .cache import CacheFile
from .copies import THUMBNAIL, first_equal, group_copies, join_groups, thumbnail
from .groups import Groups
from .masks import Masks
from .rendering import picture_of
from .resizing import Resizing

Part = Literal["train", "validation", "test"]
PART_NAMES: dict[str, Part] = {
    "train": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "dev": "validation",
    "test": "test",
    "eval": "test",
}


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    images: np.ndarray  # (N, C, H, W) uint8
    labels: np.ndarray  # (N,) int64, places in `classes`; all 0 where there are masks
    ids: np.ndarray  # (N,) text that names an image whatever the split
    classes: list[str]
    is_test: np.ndarray | None = None  # (N,) bool, where the data comes with a test set
    credit: str | None = None
    whole: int | None = None  # the images of the published set, where this is one
    fingerprints: np.ndarray | None = None  # (N, 32) uint8 digests of the images before resizing
    is_validation: np.ndarray | None = None  # (N,) bool, where it comes with a validation set
    cache: CacheFile | None = None  # where `images` is a map of this file
    thumbnails: np.ndarray | None = None  # to find near copies by; None for the named data sets
    reader_notes: Sequence[str] = ()
    resizing: Resizing = field(default_factory=Resizing)  # how batches are made of `images`
    groups: Groups | None = None
    has_columns: bool = False  # whether it was read by data.file_column and data.label_column
    masks: Masks | None = None

    @property
    def objective(self) -> str:
        return "segmentation" if self.masks else "classification"

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def hash(self) -> str:
        test_mask = b"" if self.is_test is None else self.is_test.tobytes()
        if self.is_validation is not None:
            test_mask += b"validation" + self.is_validation.tobytes()
        return hashlib.sha256(self.hash_of(slice(None)).encode() + test_mask).hexdigest()

    @property
    def rendering(self) -> Rendering:
        return self.cache.rendering if self.cache else Rendering()

    @property
    def own_test(self) -> np.ndarray | None:
        """(N,) bool. Data with only train and val, as ImageNet comes, is reported on val."""
        return self.is_validation if self.is_test is None else self.is_test

    @property
    def own_validation(self) -> np.ndarray | None:
        return None if self.is_test is None else self.is_validation

    @cached_property
    def related(self) -> np.ndarray:
        """For each row, the first row that must be in its split: by copies, and by groups."""
        return join_groups(self.originals, self.groups.names) if self.groups else self.originals

    def count_groups(self, rows: np.ndarray | slice) -> int | None:
        return len(np.unique(self.related[rows])) if self.groups else None

    def groups_of(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """What a run stores, so that its intervals are over groups. Empty without groups."""
        return {"groups": self.related[rows]} if self.groups else {}

    @cached_property
    def originals(self) -> np.ndarray:
        """For each row, the first row that it is a copy of, or the row itself."""
        if self.thumbnails is None:
            return self._first_identical_files
        marks = self.cache.pixel_marks if self.cache else self.digests(np.arange(len(self)))
        return group_copies(marks, self.thumbnails, self.labels)

    @cached_property
    def _first_identical_files(self) -> np.ndarray:
        if self.fingerprints is None:
            return np.arange(len(self))
        return first_equal(self.fingerprints.view(f"V{self.fingerprints[0].nbytes}").ravel())

    @property
    def copies(self) -> int:
        """How many images are identical or nearly identical to an earlier one."""
        return len(self) - len(np.unique(self.originals))

    @property
    def copies_hash(self) -> str | None:
        """A digest of the copies and groups, which the splits depend on and `hash` does not cover.

        It is None where there are only identical files, which `hash` does cover.
        """
        if np.array_equal(self.related, self._first_identical_files):
            return None
        return hashlib.sha256(self.related.astype("<i8").tobytes()).hexdigest()

    @cached_property
    def leaks(self) -> list[list[str]]:
        """The ids in each group of copies that lies in several of the data's own splits."""
        groups: dict[int, list[str]] = {}
        for row in np.flatnonzero(np.isin(self.originals, self._in_several_splits(self.originals))):
            groups.setdefault(self.originals[row], []).append(printable(self.ids[row]))
        return list(groups.values())

    def _in_several_splits(self, firsts: np.ndarray) -> np.ndarray:
        """Those of the sets that `firsts` gives that lie in several of the data's own splits."""
        is_apart = np.zeros(len(self), bool)
        for members in (self.is_validation, self.is_test):
            if members is not None:
                is_apart |= members != members[firsts]
        return np.unique(firsts[is_apart])

    @property
    def notes(self) -> list[str]:
        """Sentences for the plan: what was left out, how pixels are rendered, and the copies."""
        notes, rendering = list(self.reader_notes), self.rendering
        if rendering.white_level != Rendering().white_level:
            notes.append(
                f"Pictures of over 8 bits are scaled so that {rendering.black_level:,} is black "
                f"and {rendering.white_level:,} is white."
            )
        if rendering.background != Rendering().background:
            colour = "grey" if rendering.background else "black"
            notes.append(f"Transparent pixels are {colour}, since white would hide the pictures.")
        if self.copies:
            row = np.flatnonzero(self.originals != np.arange(len(self)))[0]
            copy, original = printable(self.ids[row]), printable(self.ids[self.originals[row]])
            notes.append(
                f"Found {self.copies:,} identical or nearly identical copies of other pictures, "
                f"such as {copy} of {original}. Copies stay on one side of every split."
            )
        if self.leaks:
            notes.append(
                f"The data's own splits share {len(self.leaks):,} picture(s). A copy of a test or "
                "validation picture is not trained on."
            )
        if self.groups:
            notes.append(
                f"There are {self.count_groups(slice(None)):,} groups, by {self.groups.by}. "
                "Each group stays on one side of every split, and intervals are over groups. If "
                "their pictures are not related, set data.group_by to null."
            )
            if in_several := len(self._in_several_splits(self.related)):
                notes.append(
                    f"The data's own splits share {in_several:,} group(s). A group with a test or "
                    "validation picture is not trained on."
                )
        return notes

    def hash_of(self, rows: np.ndarray | slice) -> str:
        """Of the content alone: a copy elsewhere, gzipped or at another size is the same data."""
        content = self._content(rows)
        state = hashlib.sha256(json.dumps([content.shape, self.classes]).encode())
        state.update(content.tobytes())
        state.update(self.labels[rows].astype("<i8").tobytes())
        if self.masks:
            state.update(self.masks.cache.fingerprints[rows].tobytes())
        return state.hexdigest()

    def _content(self, rows: np.ndarray | slice) -> np.ndarray:
        return np.asarray((self.images if self.fingerprints is None else self.fingerprints)[rows])

    def digests(self, rows: np.ndarray) -> np.ndarray:
        """A uint64 for each of the rows, by which a copy of its image is known."""
        return _digests(image.tobytes() for image in self._content(rows))

    def marks(self, rows: np.ndarray) -> np.ndarray:
        """(kinds, rows): digests of the files, and of what holds across data: pixels and groups."""
        marks = [self.digests(rows)]
        if self.cache:
            marks.append(self.cache.pixel_marks[rows])
        if self.groups:
            names = self.groups.names[rows]
            of_names = _digests(ascii(name).encode() for name in names.tolist())
            marks.append(np.where(names == "", marks[0], of_names))
        return np.stack(marks)

    def thumbnails_of(self, rows: np.ndarray) -> np.ndarray:
        if self.cache:
            return np.asarray(self.cache.thumbnails[rows])
        pictures = map(picture_of, np.moveaxis(self.images[rows], 1, 3))
        return np.frombuffer(b"".join(map(thumbnail, pictures)), THUMBNAIL)

    def with_masks(self, masks: Masks) -> "Dataset":
        notes = [*self.reader_notes, *masks.notes]
        return replace(self, masks=masks, classes=masks.classes, reader_notes=notes)

    def relabelled(self, places: np.ndarray, classes: list[str]) -> "Dataset":
        """`places` has the place in `classes` of each of its own."""
        if self.masks:
            return replace(self, masks=replace(self.masks, places=places), classes=classes)
        return replace(self, labels=places[self.labels], classes=classes)

    def with_classes(self, wanted: Sequence[str]) -> "Dataset":
        """Only the images of these classes, labelled in this order; all if none is given.

        This is for data that is in memory.
        """
        if not wanted:
            return self
        places = find_classes(wanted, self.classes, "data.classes")
        relabelled = np.full(len(self.classes), -1)
        relabelled[places] = np.arange(len(places))
        labels = relabelled[self.labels]
        rows = labels >= 0
        return replace(
            self,
            images=self.images[rows],
            labels=labels[rows],
            ids=self.ids[rows],
            classes=[self.classes[place] for place in places],
            is_test=None if self.is_test is None else self.is_test[rows],
            thumbnails=None if self.thumbnails is None else self.thumbnails[rows],
        )


def _digests(contents: Iterable[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(hashlib.sha256(one).digest()[:8] for one in contents), "<u8")


def find_classes(wanted: Sequence[str], classes: list[str], key: str) -> list[int]:
    """Their places. Unless it is ambiguous, case and underscores for spaces do not matter."""

    def plain(name: str) -> str:
        return re.sub(r"[_\s]+", " ", caseless(name))

    places = []
    for name in wanted:
        alike = [other for other in classes if plain(other) == plain(name)]
        if name not in classes and len(alike) != 1:
            raise InputError(f"{key}: the data has no class {name}. {suggest(name, classes)}")
        places.append(classes.index(name if name in classes else alike[0]))
    if len(set(places)) < len(places):
        raise InputError(f"{key}: a class is repeated. Name each once.")
    return places


def chosen_classes(wanted: Sequence[str], classes: list[str]) -> list[str]:
    """Those that `data.classes` names, in its order, or all if it names none."""
    return [classes[place] for place in find_classes(wanted, classes, "data.classes")] or classes


def caseless(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()  # macOS stores é as two characters


def printable(name: str) -> str:
    """A file's name need not be valid UTF-8, but a report must."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
