"""From an opened picture to 8-bit grey or RGB, and the choice of one `Rendering` for them all."""

import io
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageStat

from ..results.rendering import Rendering

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# Pillow keeps the high bytes of 16-bit colour. Decoding in the other byte order gives the low ones.
_OTHER_BYTE_ORDER = {
    f"{mode};16{order}": f"{mode};16{other}"
    for mode in ("RGB", "RGBA")
    for order, other in ("BL", "LB", "NB" if sys.byteorder == "little" else "NL")
}
_DEEP_COLOUR = (0, 0)  # a key in `info` that no file can set, for values that fit no Pillow mode
_HIDDEN_CONTRAST = 0.2  # a background hides a picture that keeps less of its contrast than this
_HIDDEN_SHARE = 0.01  # a background may hide so many of the pictures


@dataclass(frozen=True, slots=True)
class RenderingNeeds:
    """What one picture asks of the rendering."""

    value_range: tuple[int, int] | None = None  # where it has over 8 bits
    hidden_on: int | None = None  # the background, 0 or 255, on which it would look blank


def picture_of(values: np.ndarray) -> Image.Image:
    """From (H, W) or (H, W, C) whole numbers of up to 32 bits."""
    values = values[:, :, 0] if values.shape[2:] == (1,) else values
    if values.dtype == np.uint8:
        return Image.fromarray(values)
    if values.ndim == 2:
        return Image.fromarray(values.astype(np.int32))
    picture = Image.fromarray((values.astype(np.int32) >> 8).astype(np.uint8))  # for its alpha
    picture.info[_DEEP_COLOUR] = values[:, :, :3]
    return picture


def channels_first(picture: Image.Image) -> np.ndarray:
    return np.atleast_3d(np.asarray(picture)).transpose(2, 0, 1)


def channels_of(picture: Image.Image) -> int:
    return 1 if picture.mode in ("1", "L", "LA") or picture.mode.startswith("I") else 3


def depends_on_rendering(picture: Image.Image) -> bool:
    """Whether it has over 8 bits or transparency, which its header tells."""
    is_deep = picture.mode.startswith("I") or _DEEP_COLOUR in picture.info
    return is_deep or picture.has_transparency_data or _is_deep_colour(picture)


def needs_of(picture: Image.Image) -> RenderingNeeds:
    if (values := _deep_values(picture)) is not None:
        return RenderingNeeds(value_range=(int(values.min()), int(values.max())))
    if not picture.has_transparency_data:
        return RenderingNeeds()
    black, white = (max(ImageStat.Stat(_over(picture, level)).stddev[:3]) for level in (0, 255))
    if min(black, white) >= _HIDDEN_CONTRAST * max(black, white):
        return RenderingNeeds()
    return RenderingNeeds(hidden_on=0 if black < white else 255)


def choose_rendering(needs: Iterable[RenderingNeeds], pictures: int) -> Rendering:
    """The least even bit depth that holds all values, and a background that hides no pictures."""
    needs, chosen = list(needs), {}
    if ranges := [need.value_range for need in needs if need.value_range]:
        black = min(0, *(low for low, _ in ranges))
        bits = max(8, (max(high for _, high in ranges) - black).bit_length())
        chosen = {"black_level": black, "white_level": black + 2 ** (bits + bits % 2) - 1}
    hidden = [need.hidden_on for need in needs]
    if hidden.count(255) > _HIDDEN_SHARE * pictures:
        chosen["background"] = 128 if 0 in hidden else 0
    return Rendering(**chosen)


def render(picture: Image.Image, rendering: Rendering) -> Image.Image:
    """The picture as a viewer shows it: upright and opaque, in 8-bit grey or RGB."""
    if picture.mode == "F":
        raise ValueError("floating-point pixels have no fixed range")
    shown, span = picture, rendering.white_level - rendering.black_level
    is_scaled_by_pillow = span == 65535 and _is_deep_colour(picture)
    if not is_scaled_by_pillow and (values := _deep_values(picture)) is not None:
        scaled = (values.astype(np.float64) - rendering.black_level) / (span / 255)
        shown = Image.fromarray(scaled.round().clip(0, 255).astype(np.uint8))
        if picture.mode == "RGBA":
            shown.putalpha(picture.getchannel("A"))
    picture.load()  # which already turns a TIFF upright
    if shown.has_transparency_data:
        shown = _over(shown, rendering.background)
    return upright(shown.convert("L" if channels_of(picture) == 1 else "RGB"), picture)


def upright(shown: Image.Image, picture: Image.Image) -> Image.Image:
    """`shown`, turned as the EXIF orientation of the loaded `picture` says."""
    # Not ImageOps.exif_transpose, which writes the other tags back and fails on a malformed one.
    with suppress(Exception):  # no orientation, or metadata that cannot be parsed at all
        return shown.transpose(_TURNS[picture.getexif()[ExifTags.Base.Orientation]])
    return shown


def _over(picture: Image.Image, level: int) -> Image.Image:
    background = Image.new("RGBA", picture.size, (level, level, level, 255))
    return Image.alpha_composite(background, picture.convert("RGBA"))


def _is_deep_colour(picture: Image.Image) -> bool:
    """Whether it is a 16-bit colour PNG or TIFF that is not yet decoded."""
    tiles = getattr(picture, "tile", None) if picture.format in ("PNG", "TIFF") else None
    return bool(tiles and np.array(tiles[0].args, object).item(0) in _OTHER_BYTE_ORDER)


def _deep_values(picture: Image.Image) -> np.ndarray | None:
    """The (H, W) or (H, W, 3) values of a picture with over 8 bits."""
    if picture.mode.startswith("I"):
        return np.asarray(picture)
    if not _is_deep_colour(picture):
        return picture.info.get(_DEEP_COLOUR)
    assert isinstance(picture, ImageFile.ImageFile) and picture.fp
    picture.fp.seek(0)
    low = Image.open(io.BytesIO(picture.fp.read()))
    for place, tile in enumerate(low.tile):
        raw_mode, *others = tile.args if isinstance(tile.args, tuple) else [tile.args]
        low.tile[place] = tile._replace(args=(_OTHER_BYTE_ORDER[str(raw_mode)], *others))
    return np.asarray(np.asarray(picture).astype(np.uint16) << 8 | np.asarray(low))[:, :, :3]
