"""What every reader of files is given."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..results.rendering import Rendering
from .listing import Listing, list_files
from .resizing import Resizing


@dataclass(frozen=True)
class Options:
    resizing: Resizing
    classes: tuple[str, ...]  # those to keep; empty for all
    rendering: Rendering | None  # None lets the pictures decide
    file_column: str | None = None
    label_column: str | None = None
    group_by: str | None = None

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
