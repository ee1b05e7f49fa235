"""Resizing a picture for the network, with or without a centre crop."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from PIL import Image

MAX_PIXELS = 120_000_000


@dataclass(frozen=True)
class Resizing:
    size: tuple[int, int] | None = None  # height and width; None keeps each picture's own
    interpolation: str = "bilinear"
    crop_pct: float | None = None  # None resizes the whole picture, whatever its aspect ratio
    crop_mode: str = "center"
    fill: int = 0

    def apply(self, picture: Image.Image) -> Image.Image:
        """With `crop_pct`, every length is rounded as in timm's evaluation transform."""
        if self.size is None:
            return picture
        (height, width), method = self.size, Image.Resampling[self.interpolation.upper()]
        if self.crop_pct is None:
            return picture.resize((width, height), method)
        target = [max(1, math.floor(side / self.crop_pct)) for side in (width, height)]
        wide, high = self._size_before_crop(picture, *target)
        left, top = _crop_start(wide, width), _crop_start(high, height)
        if wide * high > MAX_PIXELS:  # a thin strip would fill the memory, so it is cropped first
            x0, y0, x1, y1 = max(left, 0), max(top, 0), left + width, top + height
            x1, y1, across, down = min(x1, wide), min(y1, high), *picture.size
            part = x0 * across / wide, y0 * down / high, x1 * across / wide, y1 * down / high
            resized = picture.resize((x1 - x0, y1 - y0), method, part)
            left, top = left - x0, top - y0
        else:
            resized = picture.resize((wide, high), method)
        cropped = Image.new(picture.mode, (width, height), (self.fill,) * len(picture.getbands()))
        cropped.paste(resized, (-left, -top))
        return cropped

    def _size_before_crop(self, picture: Image.Image, width: int, height: int) -> list[int]:
        if self.crop_mode == "squash":
            return [width, height]
        if self.crop_mode == "center" and height == width:
            return [int(width * side / min(picture.size)) for side in picture.size]
        choose = min if self.crop_mode == "center" else max
        scale = choose(picture.width / width, picture.height / height)
        return [max(1, round(side / scale)) for side in picture.size]


def suitable_size(sizes: Sequence[tuple[int, int]], pixels: int) -> tuple[int, int]:
    """The median height and width, scaled down to about `pixels`, and at least 8 each."""
    height, width = (statistics.median_low(sides) for sides in zip(*sizes, strict=True))
    scale, step = math.sqrt(pixels / (height * width)), 8  # a side that three pools halve evenly
    if scale < 1:
        height, width = (step * round(scale * side / step) for side in (height, width))
    return min(max(step, height), 4096), min(max(step, width), 4096)


def _crop_start(side: int, cropped: int) -> int:
    """Negative where the crop is larger than the picture."""
    return round((side - cropped) / 2) if side >= cropped else -((cropped - side) // 2)
