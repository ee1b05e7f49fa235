"""What every reader of files is given."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Self

from ..results.rendering import Rendering
from .listing import Listing, list_files
from .resizing import Resizing, suitable_size

AUTO_PIXELS, AUTO_PIXELS_WITH_MASKS = 64 * 64, 96 * 128
SIZE_SAMPLE = 200


@dataclass(frozen=True)
class Options:
    resizing: Resizing
    classes: tuple[str, ...]  # those to keep; empty for all
    rendering: Rendering | None  # None lets the pictures decide
    file_column: str | None = None
    label_column: str | None = None
    group_by: str | None = None
    masks: str | None = None
    ignore: tuple[str, ...] | None = None
    chooses_size: bool = False  # whether the pictures decide the size in `resizing`

    def sized_for(self, sizes: Iterable[tuple[int, int]], pixels: int = AUTO_PIXELS) -> Self:
        """`sizes` are the heights and widths of training pictures. They are read only if needed."""
        if not self.chooses_size or not (sample := list(islice(sizes, SIZE_SAMPLE))):
            return self
        return replace(self, resizing=replace(self.resizing, size=suitable_size(sample, pixels)))

    @property
    def cache_variant(self) -> str:
        """All that decides the cached pixels, given the pictures and their labels."""
        return repr((self.resizing, self.classes, self.rendering))


@dataclass(frozen=True)
class Request:
    folder: Path
    options: Options
    file: Path | None = None  # where the source is one file in `folder`

    @cached_property
    def listing(self) -> Listing:
        return list_files(self.folder)
