"""Pictures of feature maps, and of what the pools did with them."""

import math
from pathlib import Path
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from .canvas import Look, canvas

Arrays = dict[str, np.ndarray]  # a run's

FIRST_SEAMS = 3
_MOST_ACROSS, _MOST_POOLS, _MOST_COLUMNS, _MOST_WINDOWS = 4, 8, 16, 16
_VERTICAL, _HORIZONTAL = "#D55E00", "#56B4E9"


def _blank(axes: Axes) -> None:
    axes.set(xticks=[], yticks=[], frame_on=False)


def _rgb(image: np.ndarray) -> np.ndarray:
    return np.broadcast_to(image / 255, (3, *image.shape[1:])).transpose(1, 2, 0).copy()


def _show_map(axes: Axes, values: np.ndarray, **scale: Any) -> None:
    axes.imshow(_finite(values), cmap="magma", interpolation="nearest", **scale)


def _finite(values: np.ndarray) -> np.ndarray:
    return np.nan_to_num(values, posinf=0, neginf=0)


def _title(name: str, width: int) -> str:
    return fill(name.replace(", ", ",").replace(",", ", "), width)


def feature_maps(path: Path, runs: dict[str, Arrays], looks: dict[str, Look]) -> None:
    """A row for each image, each with another channel, and a pair of maps for each pool.

    Many pools are split into bands, with fewer images.
    """
    names, bands = list(runs), math.ceil(len(runs) / _MOST_ACROSS)
    across = math.ceil(len(runs) / bands)
    shown = min(3 if bands == 1 else 2, *(len(arrays["map_images"]) for arrays in runs.values()))
    with canvas(path, bands * shown, 1 + 2 * across, (1.1, 1.4)) as (_, grid):
        for row, panels in enumerate(grid):
            band, image = divmod(row, shown)
            panels[0].imshow(_rgb(runs[names[0]]["map_images"][image]))
            in_band = names[band * across :][:across]
            for name, left, right in zip(in_band, panels[1::2], panels[2::2], strict=False):
                channels = runs[name]["trained_channels"]
                channel = image % len(channels)
                pair = [runs[name][f"trained_{key}"][image, channel] for key in ("before", "after")]
                both = _finite(np.concatenate([values.ravel() for values in pair]))
                for axes, values in zip((left, right), pair, strict=True):
                    _show_map(axes, values, vmin=both.min(), vmax=both.max())
                left.set_xlabel(f"channel {channels[channel]}", size=7)
                if image == 0:
                    title = _title(f"after {name}", 13)
                    left.set_title("before", color=looks[name].colour)
                    right.set_title(title, color=looks[name].colour, weight="bold")
        for axes in grid.flat:
            _blank(axes)


def layers(path: Path, runs: dict[str, Arrays], looks: dict[str, Look]) -> None:
    """A row for each layer, and a block of channels for each pool. Each map has its own scale."""
    runs = dict(list(runs.items())[:_MOST_POOLS])
    stacks = {
        name: {key: maps for key, maps in arrays.items() if key.startswith("layer ")}
        for name, arrays in runs.items()
    }
    rows, columns = max(map(len, stacks.values())), min(8, _MOST_COLUMNS // len(runs))
    with canvas(path, rows, 1, (0.68 * columns * len(runs) + 0.5, 0.68)) as (figure, _):
        figure.clear()
        blocks = figure.subfigures(1, len(runs), squeeze=False, wspace=0.03)[0]
        for block, (name, stack) in zip(blocks, stacks.items(), strict=True):
            title = _title(name, 8 * columns)
            block.suptitle(title, color=looks[name].colour, weight="bold", size=9.5)
            grid = block.subplots(rows, columns, squeeze=False)
            for axes in grid.flat:
                _blank(axes)
            for panels, (key, maps) in zip(grid, stack.items(), strict=False):
                panels[0].set_ylabel(key.split(maxsplit=2)[2], size=7)
                for axes, values in zip(panels, maps, strict=False):
                    _show_map(axes, values)


def votes(
    path: Path, arrays: Arrays, kernel: np.ndarray, stride: np.ndarray, padding: np.ndarray
) -> None:
    """Arrows from each window's centre, over the middle of the map where it has many windows."""
    before, after = arrays["trained_before"], arrays["trained_after"]
    rows, columns = (
        np.arange(side)[max(0, (side - _MOST_WINDOWS) // 2) :][:_MOST_WINDOWS]
        for side in after.shape[2:]
    )
    tops, lefts = (n * stride[axis] - padding[axis] for axis, n in enumerate((rows, columns)))
    centre_x, centre_y = np.meshgrid(lefts + (kernel[1] - 1) / 2, tops + (kernel[0] - 1) / 2)
    is_even = (kernel % 2 == 0)[:, None, None]  # whose offsets count from a centre between two
    with canvas(path, len(before), 3, (3.0, 3.0)) as (_, grid):
        for image, panels in enumerate(grid):
            channel = image % before.shape[1]
            for axes, field in zip(panels, arrays["votes"], strict=False):
                offsets = field[:, image, channel][:, rows][:, :, columns]
                dy, dx = offsets - is_even * np.sign(offsets) / 2
                axes.imshow(_finite(before[image, channel]), cmap="gray_r", alpha=0.45)
                in_pixels = {"angles": "xy", "scale_units": "xy", "scale": 1, "width": 0.007}
                axes.quiver(centre_x, centre_y, dx, dy, color="#0050A0", **in_pixels)
                axes.set_xlim(lefts[0] - 0.5, lefts[-1] + kernel[1] - 0.5)
                axes.set_ylim(tops[-1] + kernel[0] - 0.5, tops[0] - 0.5)
            panels[2].imshow(_finite(after[image, channel][rows][:, columns]), cmap="gray_r")
        for axes in grid.flat:
            axes.set(xticks=[], yticks=[])
            axes.spines[:].set(visible=True, color="lightgrey")
        for axes, title in zip(grid[0], ("votes", "after smoothing", "selected"), strict=True):
            axes.set_title(title)


def seams(path: Path, arrays: Arrays) -> None:
    images, (height, width) = arrays["map_images"], arrays["trained_after"].shape[2:]
    verticals, horizontals = images.shape[3] - width, images.shape[2] - height
    with canvas(path, len(images), 4, (2.0, 2.0)) as (_, grid):
        for image, survived, panels in zip(images, arrays["seams_survived"], grid, strict=True):
            picture, across = _rgb(image), survived - verticals  # the horizontal seams survived
            first, every = picture.copy(), picture.copy()
            for colour, number, count in (
                (_VERTICAL, survived, verticals),
                (_HORIZONTAL, across, horizontals),
            ):
                removed = (number >= 0) & (number < count)
                first[removed & (number < FIRST_SEAMS)] = to_rgb(colour)
                every[removed] = 0.45 * every[removed] + 0.55 * np.array(to_rgb(colour))
            narrow = picture[across >= 0].reshape(-1, width, 3)
            kept = across[across >= 0].reshape(-1, width) == horizontals
            carved = narrow.swapaxes(0, 1)[kept.T].reshape(width, height, 3).swapaxes(0, 1)
            for axes, shown in zip(panels, (picture, first, every, carved), strict=True):
                axes.imshow(shown, interpolation="nearest")
                _blank(axes)
        titles = ("image", f"the first {FIRST_SEAMS} each way", "all seams", "what is left")
        for axes, title in zip(grid[0], titles, strict=True):
            axes.set_title(title)
