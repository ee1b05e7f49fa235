"""From picture files to pixels, straight at the size that is asked for."""

import hashlib
import io
import math
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from itertools import compress, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin

from ..errors import InputError
from ..results.rendering import Rendering
from .cache import Decoded, DecodedImage
from .copies import thumbnail
from .rendering import (
    channels_first,
    channels_of,
    choose_rendering,
    depends_on_rendering,
    needs_of,
    picture_of,
    render,
)
from .resizing import MAX_PIXELS, Resizing

# By extension: the package that lets Pillow read it, and the module that registers the format.
PILLOW_PLUGINS = {
    **dict.fromkeys([".heic", ".heif", ".hif"], ("pillow-heif", "pillow_heif.HeifImagePlugin")),
    ".avif": ("pillow-avif-plugin", "pillow_avif"),
    ".jxl": ("pillow-jxl-plugin", "pillow_jxl"),
}
_OVERSIZED = f"too large, at over {MAX_PIXELS:,} pixels"
_THREADS = 8  # each may hold a whole photograph
_AT_ONCE = 64  # pictures, since a StoredPicture holds its whole file
_BYTES_AT_ONCE = 2**24
_MANY_FILES = 2000


@dataclass(frozen=True)
class StoredPicture:
    """One of many in a file: the bytes of a picture file, or an array for `picture_of`."""

    name: str
    content: bytes | np.ndarray

    def __str__(self) -> str:
        return self.name


class _Header(NamedTuple):
    channels: int
    size: tuple[int, int]
    depends_on_rendering: bool


Source = Path | StoredPicture


def decoded_image(shown: Image.Image, resizing: Resizing, fingerprint: bytes) -> DecodedImage:
    """What the cache keeps of a rendered picture."""
    # The mark is what `Dataset.digests` gives for the same image in an IDX or CIFAR file.
    mark = hashlib.sha256(channels_first(shown).tobytes()).digest()[:8]
    return DecodedImage(channels_first(resizing.apply(shown)), fingerprint, mark, thumbnail(shown))


def pixel_fingerprint(shown: Image.Image) -> bytes:
    """For a picture that has no file of its own."""
    return hashlib.sha256(f"{shown.mode}{shown.size}".encode() + shown.tobytes()).digest()


@contextmanager
def tolerant_pillow() -> Iterator[None]:
    """Let Pillow read large colour profiles, and silence its warnings about sizes and metadata."""
    limit, PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_CHUNK, 2**26
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"PIL\.")
            yield
    finally:
        PngImagePlugin.MAX_TEXT_CHUNK = limit


def decode_pictures(
    sources: Callable[[], Iterable[Source]],
    count: int,
    resizing: Resizing,
    rendering: Rendering | None,
) -> Decoded:
    """All headers are read first, so that an oversized picture is refused with none decoded.

    `sources` is called for each pass over the pictures, so that they are never all in memory.
    """
    if count >= _MANY_FILES:
        print(f"Decoding {count:,} pictures", file=sys.stderr, flush=True)
    headers = [_attempt(_read_header, source) for source in sources()]
    problems = [header for header in headers if isinstance(header, str)]
    if any(problem.endswith(_OVERSIZED) for problem in problems) or len(problems) == count:
        raise _unreadable(problems)
    if rendering is None:
        depends = [
            not isinstance(header, str) and header.depends_on_rendering for header in headers
        ]
        dependent = compress(sources(), depends) if any(depends) else ()
        needs = _attempt_all(lambda source: needs_of(open_picture(source)[0]), dependent, _AT_ONCE)
        rendering = choose_rendering((n for n in needs if not isinstance(n, str)), count)

    def decode(source: Source) -> DecodedImage:
        picture, content = open_picture(source)
        shown = render(picture, rendering)
        fingerprint = hashlib.sha256(content).digest() if content else pixel_fingerprint(shown)
        return decoded_image(shown, resizing, fingerprint)

    def images(step: int) -> Iterator[DecodedImage]:
        problems = []
        for outcome in _attempt_all(decode, sources(), step):
            if isinstance(outcome, str):
                problems.append(outcome)
            elif not problems:
                yield outcome
        if problems:
            raise _unreadable(problems)

    readable = [header for header in headers if not isinstance(header, str)]
    channels = max(header.channels for header in readable)
    fitting = _BYTES_AT_ONCE // (channels * math.prod(resizing.size or readable[0].size))
    return Decoded(channels, rendering, images(min(_AT_ONCE, max(_THREADS, fitting))))


def picture_sizes(sources: Iterable[Source]) -> Iterator[tuple[int, int]]:
    """The height and width of each one that can be read."""
    headers = (_attempt(_read_header, source) for source in sources)
    return (header.size[::-1] for header in headers if not isinstance(header, str))


def upright_size(picture: Image.Image) -> tuple[int, int]:
    """Its width and height as a viewer shows it, without decoding it."""
    with suppress(Exception):  # no orientation, or metadata that cannot be parsed
        if "exif" in picture.info and picture.getexif()[ExifTags.Base.Orientation] in range(5, 9):
            return picture.size[::-1]
    return picture.size


def import_pillow_plugins(files: Iterable[str]) -> None:
    extensions = {file[file.rfind(".") :].lower() for file in files}
    for extension in sorted(extensions & PILLOW_PLUGINS.keys()):
        with suppress(ImportError):  # `_attempt` then names the package, unless Pillow needs none
            import_module(PILLOW_PLUGINS[extension][1])


def _read_header(source: Source) -> _Header:
    if isinstance(source, Path) and not source.is_file():
        raise ValueError("missing, or not a plain file")
    with _picture_in(source if isinstance(source, Path) else source.content) as picture:
        return _Header(channels_of(picture), upright_size(picture), depends_on_rendering(picture))


def open_picture(source: Source) -> tuple[Image.Image, bytes | None]:
    """The picture, and the bytes of its file if it has one."""
    if isinstance(source, Path):
        _read_header(source)
    content = source.read_bytes() if isinstance(source, Path) else source.content
    return _picture_in(content), content if isinstance(content, bytes) else None


def _picture_in(content: Path | bytes | np.ndarray) -> Image.Image:
    if isinstance(content, np.ndarray):
        return picture_of(content)
    picture = Image.open(content if isinstance(content, Path) else io.BytesIO(content))
    if picture.width * picture.height > MAX_PIXELS:
        picture.close()
        raise Image.DecompressionBombError
    if picture.format == "EPS":  # which Pillow would have Ghostscript run
        picture.close()
        raise ValueError("PostScript is a program, not a picture")
    return picture


def _attempt_all[Outcome](
    read: Callable[[Source], Outcome], sources: Iterable[Source], step: int
) -> Iterator[Outcome | str]:
    remaining = iter(sources)
    with ThreadPoolExecutor(_THREADS) as threads:
        while some := list(islice(remaining, step)):
            yield from threads.map(lambda source: _attempt(read, source), some)


def _attempt[Outcome](read: Callable[[Source], Outcome], source: Source) -> Outcome | str:
    """What `read` returns, or a line that says why it failed."""
    try:
        return read(source)
    except Image.DecompressionBombError:
        return f"{source}: {_OVERSIZED}"
    except Image.UnidentifiedImageError:
        extension = Path(str(source)).suffix.lower()
        if extension in PILLOW_PLUGINS and extension not in Image.registered_extensions():
            return f"{source}: its format needs `pip install {PILLOW_PLUGINS[extension][0]}`"
        return f"{source}: not a picture"
    except Exception as error:  # a damaged picture raises nearly anything
        return f"{source}: {getattr(error, 'strerror', None) or error}"


def _unreadable(problems: list[str]) -> InputError:
    heading = f"data.source: {len(problems):,} file(s) cannot be read. Fix or remove them."
    return InputError("\n  ".join([heading, *problems]))
