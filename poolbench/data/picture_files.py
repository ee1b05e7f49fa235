"""A data set of picture files, each decoded once into the cache."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from .cache import Decoded, cached_images, stamp
from .dataset import Dataset, Part, chosen_classes, printable
from .decoding import decode_pictures, import_pillow_plugins, picture_sizes
from .groups import groups_of_paths
from .listing import Listing
from .request import AUTO_PIXELS, SIZE_SAMPLE, Options


@dataclass(frozen=True)
class PictureFiles:
    """The files of a data set, by their paths under `root`."""

    name: str
    root: Path
    files: dict[str, list[str]]  # by class
    parts: Mapping[Part, set[str]] = field(default_factory=dict)  # where it comes split
    credit: str | None = None
    whole: int | None = None
    notes: Sequence[str] = ()

    def decode(self, options: Options, auto_pixels: int = AUTO_PIXELS) -> Dataset:
        classes = chosen_classes(options.classes, list(self.files))
        ids = [file for name in classes for file in sorted(self.files[name], key=_file_order)]
        groups = groups_of_paths(ids, options.group_by)
        import_pillow_plugins(ids)
        training = sorted(self.parts.get("train", ids))
        spread = training[:: len(training) // SIZE_SAMPLE + 1]
        options = options.sized_for(picture_sizes(self.root / file for file in spread), auto_pixels)

        def decode() -> Decoded:
            paths = [self.root / file for file in ids]
            return decode_pictures(lambda: paths, len(paths), options.resizing, options.rendering)

        version, variant = self.version(), options.cache_variant
        cache = cached_images(self.root, self.name, version, variant, len(ids), decode)
        members = {
            part: np.array([file in listed for file in ids]) for part, listed in self.parts.items()
        }
        return Dataset(
            name=self.name,
            images=cache.images,
            labels=np.repeat(np.arange(len(classes)), [len(self.files[c]) for c in classes]),
            ids=np.array(ids),
            classes=[printable(name) for name in classes],
            is_test=members.get("test"),
            is_validation=members.get("validation"),
            credit=self.credit,
            whole=self.whole,
            fingerprints=cache.fingerprints,
            cache=cache,
            # Published sets keep the splits that others' results rest on.
            thumbnails=None if self.credit else cache.thumbnails,
            reader_notes=self.notes,
            groups=groups,
        )

    def version(self) -> str:
        """Changes when a file is added, removed, written to or put in another class."""
        state = hashlib.sha256()
        for name, files in self.files.items():
            for file in sorted(files):
                try:
                    status = stamp(os.stat(f"{self.root}/{file}"))  # noqa: PTH116 (thrice as fast)
                except OSError:  # which decoding will report
                    status = ()
                state.update(ascii((name, file, status)).encode())
        return state.hexdigest()


def left_out_notes(listing: Listing, files: dict[str, list[str]], reason: str) -> list[str]:
    """Sentences on the listed files that are not among `files`. `reason` is that for pictures."""
    notes, used = [], {file for listed in files.values() for file in listed}
    if unused := [file for file in listing.pictures if file not in used]:
        example = printable(unused[0])
        notes.append(f"Left out {len(unused):,} picture(s) {reason}, such as {example}.")
    if listing.others:
        count, kinds = len(listing.others), listing.describe_others()
        notes.append(f"Left out {count:,} file(s) without a picture's extension: {kinds}.")
    return notes


def _file_order(file: str) -> tuple[str, str]:
    return file.rpartition("/")[2], file
