"""Masks, from the values in their files to classes. Each is decoded once into the cache."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from PIL import Image

from ..errors import InputError
from ..results.rendering import Rendering
from ..results.run import IGNORED
from .cache import CacheFile, Decoded, DecodedImage, cached_images
from .copies import THUMBNAIL
from .rendering import upright
from .resizing import Resizing

# A value is an index or a grey level, or else this bit with the colour's 24 bits.
_COLOUR = 1 << 24
_WHITE = 255

OpenMasks = Callable[[], Iterator[tuple[str, Image.Image]]]  # each with its name, for messages


@dataclass(frozen=True, eq=False)
class Masks:
    cache: CacheFile
    classes: list[str]
    values: list[str]  # of each class, in the files
    notes: list[str]
    places: np.ndarray | None = None  # of its classes among those of a stored run

    def read(self, rows: np.ndarray) -> np.ndarray:
        """(rows, H, W) uint8 places in the classes, or IGNORED."""
        masks = self.cache.read(rows)[:, 0]
        if self.places is None:
            return masks
        places = np.pad(self.places, (0, 256 - len(self.places)), constant_values=IGNORED)
        return np.asarray(places[masks], np.uint8)


@dataclass
class _Survey:
    """The values that all masks hold."""

    pixels: Counter[int] = field(default_factory=Counter)  # by value
    files: dict[int, str] = field(default_factory=dict)  # by value, the first mask that has it
    has_white_beside_others: bool = False
    jpeg: str | None = None

    def add(self, name: str, counts: Mapping[int, int]) -> None:
        self.pixels.update(counts)
        self.files = dict.fromkeys(counts, name) | self.files
        self.has_white_beside_others |= _WHITE in counts and bool(counts.keys() - {0, _WHITE})
        if len(self.files) > 4 * IGNORED:
            raise _too_many(name)

    def between(self, low: int, high: int) -> int:
        return sum(count for value, count in self.pixels.items() if low <= value <= high)

    @property
    def is_blurred(self) -> bool:
        """Whether they are black and white, but for what JPEG or smoothed edges have added."""
        has_many_greys = len(self.pixels) > 16 and self.between(200, 254) and self.pixels[_WHITE]
        has_soft_edges = has_many_greys and self.between(1, 254) < self.pixels.total() / 10
        was_jpeg = self.pixels.keys() >= {0, 1, 254, _WHITE} and not self.between(48, 207)
        return bool(self.jpeg or was_jpeg or has_soft_edges)


def cached_masks(
    origin: Path,
    name: str,
    version: str,
    masks: OpenMasks,
    count: int,
    resizing: Resizing,
    ignore: tuple[str, ...] | None,
    names: Mapping[int, str],
) -> Masks:
    """`names` has the names of the values, where they are known."""
    resizing = replace(resizing, interpolation="nearest", fill=IGNORED)

    def decode() -> Decoded:
        survey, palette = _survey(masks)
        is_blurred, listed = survey.is_blurred, ignore and _as_indices(ignore, palette)
        kept, notes = _read_blurred(survey) if is_blurred else _read_exact(survey, listed)
        if is_blurred and {*map(_value_of, ignore or ())} & {*kept}:
            raise InputError("data.ignore: the masks have only two values, and both are needed.")

        def decoded(mask: Image.Image) -> DecodedImage:
            values = _values(mask, bool(palette))
            if is_blurred:
                values = np.where(values > _WHITE // 2, _WHITE, 0)
            places = np.searchsorted(kept, values).clip(max=len(kept) - 1)
            places = np.where(np.take(kept, places) == values, places, IGNORED).astype(np.uint8)
            shown = upright(Image.fromarray(places), mask)
            fingerprint = hashlib.sha256(f"{shown.size}".encode() + shown.tobytes()).digest()
            pixels = np.asarray(resizing.apply(shown))[None]
            return DecodedImage(pixels, fingerprint, bytes(8), bytes(THUMBNAIL.itemsize))

        note = json.dumps([kept, notes]).encode()
        return Decoded(1, Rendering(), (decoded(mask) for _, mask in masks()), note)

    variant = repr((resizing, ignore))
    cache = cached_images(origin, f"{name} masks", version, variant, count, decode)
    kept, notes = json.loads(cache.note)
    texts = [_text(value, kept[-1] >= _COLOUR) for value in kept]
    if kept in ([0, 1], [0, _WHITE]) and not names.keys() >= {*kept}:
        names = dict(zip(kept, ("background", "foreground"), strict=True))
    classes = [names.get(value) or text for value, text in zip(kept, texts, strict=True)]
    return Masks(cache, classes, texts, notes)


def _survey(masks: OpenMasks) -> tuple[_Survey, dict[int, int]]:
    """And the colour of each index, if all masks share a palette. The values are then indices."""
    by_colour, by_index, palette = _Survey(), _Survey(), set[tuple[int, int]]()
    has_palettes = True
    for name, mask in masks():
        if mask.format == "JPEG":
            by_colour.jpeg = by_colour.jpeg or name
            if np.ptp(np.asarray(mask.convert("RGB").reduce(8)), axis=2).max() > 64:
                raise _not_black_and_white(name)
        if has_palettes := has_palettes and mask.mode == "P":
            indices = _counts(np.asarray(mask))
            by_index.add(name, indices)
            swatch = mask.resize((len(indices), 1))
            swatch.putdata([*indices])
            palette |= {*zip(indices, _values(swatch, False)[0].tolist(), strict=True)}
        by_colour.add(name, _counts(_values(mask, False)))
    # An optimiser gives each file a palette of its own, and a grey palette stands for grey levels.
    is_shared = has_palettes and len(palette) == len(by_index.pixels)
    is_grey = all(value < _COLOUR for _, value in palette) and len(by_colour.pixels) == len(palette)
    return (by_index, dict(palette)) if is_shared and not is_grey else (by_colour, {})


def _as_indices(ignore: tuple[str, ...], palette: dict[int, int]) -> tuple[str, ...]:
    """With a palette, a colour stands for its indices."""
    colours = {_value_of(text) for text in ignore if palette and text.startswith("#")}
    others = (text for text in ignore if not (palette and text.startswith("#")))
    return *others, *(str(index) for index, colour in palette.items() if colour in colours)


def _counts(values: np.ndarray) -> dict[int, int]:
    if values.dtype == np.uint8:
        counts = np.array(Image.fromarray(values).histogram())
        return {value: int(counts[value]) for value in np.flatnonzero(counts).tolist()}
    return dict(zip(*(one.tolist() for one in np.unique(values, return_counts=True)), strict=True))


def _values(mask: Image.Image, by_index: bool) -> np.ndarray:
    """(H, W). What is transparent is black."""
    if by_index or mask.mode == "L" or mask.mode.startswith("I"):
        return np.asarray(mask)
    if mask.mode == "1" or mask.format == "JPEG":
        return np.asarray(mask.convert("L"))
    red, green, blue, alpha = np.moveaxis(np.asarray(mask.convert("RGBA"), np.int32), 2, 0)
    colours = _COLOUR | red << 16 | green << 8 | blue
    return np.asarray(np.where((red == green) & (red == blue), red, colours) * (alpha > 127))


def _read_blurred(survey: _Survey) -> tuple[list[int], list[str]]:
    grey, white = survey.between(48, 207), survey.between(208, _WHITE)
    if 2 * grey >= white or max(survey.pixels) > _WHITE:
        raise _not_black_and_white(survey.jpeg or survey.files[max(survey.pixels)])
    return [0, _WHITE], ["The masks are black and white with grey edges, and are cut at half."]


def _read_exact(survey: _Survey, ignore: tuple[str, ...] | None) -> tuple[list[int], list[str]]:
    """The values that are classes, in order, and a note on the others."""
    values = sorted(survey.pixels)
    ignored = {*map(_value_of, ignore or ())}
    *others, last = values
    if (
        ignore is None
        and last == _WHITE
        and len(others) > 1
        and others[-1] < max(32, 4 * len(others))
    ):
        if not survey.has_white_beside_others:
            raise InputError(
                f"data.ignore: {survey.files[others[-1]]} has the value {others[-1]}, and "
                f"{survey.files[_WHITE]} has 255, but no mask has both. If 255 marks pixels that "
                "do not count, set data.ignore to [255], and if it is a class of its own, to []. "
                "If both mean the same, save all masks alike."
            )
        ignored = {_WHITE}
    kept = [value for value in values if value not in ignored]
    if len(kept) >= IGNORED:
        raise _too_many(survey.files[kept[-1]])
    if len(kept) < 2:
        raise InputError(
            f"data.masks: the masks, such as {survey.files[last]}, have {len(kept)} value(s) that "
            "count, and two are needed. Check that folder and data.ignore."
        )
    texts = [_text(value, last >= _COLOUR) for value in values if value in ignored]
    if not texts:
        return kept, ["Every mask value is a class. List any that does not count in data.ignore."]
    return kept, [f"Mask pixels of {', '.join(texts)} do not count, as data.ignore decides."]


def _value_of(text: str) -> int:
    if not text.startswith("#"):
        return int(text)
    return int(_values(Image.new("RGB", (1, 1), text), False)[0, 0])


def _text(value: int, is_coloured: bool) -> str:
    if not is_coloured:
        return str(value)
    return f"#{value - _COLOUR if value >= _COLOUR else value * 0x010101:06x}"


def _too_many(name: str) -> InputError:
    return InputError(
        f"data.masks: with {name}, the masks have over {IGNORED - 1} values. Save them as PNG "
        "files with one value a class, and resize them only by nearest neighbour. If these are no "
        "masks, name the masks' folder in data.masks, or the class folders in data.classes."
    )


def _not_black_and_white(name: str) -> InputError:
    return InputError(
        f"data.masks: {name} is not black and white, and JPEG or smoothing blends the values of "
        "other masks. Save them as PNG files with one value a class. If these are no masks, name "
        "the masks' folder in data.masks, or the class folders in data.classes."
    )
