"""The figures. Drawn without pyplot, so that no display is needed and no global state changes."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from textwrap import fill
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from ..storage import Document, write_atomically
from . import formats

_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "text.parse_math": False,  # a $ in a name is a dollar
    "text.usetex": False,
}
_MOST_LABELLED_CLASSES, _MOST_COUNTED_CLASSES = 40, 12


@dataclass(frozen=True)
class Look:
    colour: str
    marker: str


# Okabe and Ito's colours, which stay apart for colour-blind readers; the markers serve in grey.
_BUILT_IN = {
    "max": Look("#404040", "o"),
    "avg": Look("#009E73", "s"),
    "regularized": Look("#0072B2", "D"),
    "seam": Look("#D55E00", "^"),
}
_OTHER_COLOURS = ("#CC79A7", "#E69F00", "#56B4E9", "#882255", "#999933", "#332288", "#44AA99")


def assign_looks(names: list[str]) -> dict[str, Look]:
    spare = map(Look, cycle(_OTHER_COLOURS), cycle("vPX<>*"))
    return {name: _BUILT_IN.get(name) or next(spare) for name in dict.fromkeys(names)}


@contextmanager
def _figure(
    path: Path, rows: int, columns: int, panel: tuple[float, float], **options: Any
) -> Iterator[tuple[Figure, Any]]:
    with matplotlib.rc_context(_STYLE):
        figure = Figure((panel[0] * columns + 0.4, panel[1] * rows + 0.5), layout="constrained")
        yield figure, figure.subplots(rows, columns, squeeze=False, **options)
        picture = io.BytesIO()
        figure.savefig(picture, format="png", dpi=130)
    write_atomically(path, picture.getvalue())


def _legend(figure: Figure, looks: dict[str, Look]) -> None:
    handles = [Line2D([], [], color=look.colour, marker=look.marker) for look in looks.values()]
    legend = figure.legend(
        handles, ["pool"] * len(looks), loc="outside lower center", ncols=min(len(looks), 4)
    )
    for text, name in zip(legend.get_texts(), looks, strict=True):
        text.set_text(fill(name, 32))  # given as a label, a name that starts with _ is hidden


def _log_axis(axis: Any, values: Any) -> None:
    wide = max(values) / min(values) > 100
    axis.set_major_locator(LogLocator(subs=(1,) if wide else (1, 2, 5)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axis.set_minor_formatter(NullFormatter())


def convergence(
    path: Path, curves: dict[str, Document], looks: dict[str, Look], target: float
) -> None:
    panels = {
        "test_accuracy": "Test accuracy (%)",
        "train_loss": "Training loss",
        "validation_loss": "Validation loss",
    }
    if not any(pool["validation_loss"]["mean"][0] is not None for pool in curves.values()):
        del panels["validation_loss"]
        panels["test_loss"] = "Test loss"
    with _figure(path, 1, 3, (3.3, 3.0)) as (figure, grid):
        for axes, (measure, title) in zip(grid[0], panels.items(), strict=True):
            scale, ceiling = (100, 100) if measure == "test_accuracy" else (1, None)
            for name, pool in curves.items():
                mean, low, high = (
                    scale * np.array(pool[measure][k], float) for k in ("mean", "low", "high")
                )
                epochs, look = np.arange(1, len(mean) + 1), looks[name]
                axes.fill_between(
                    epochs, low.clip(0), high.clip(0, ceiling), color=look.colour, alpha=0.15, lw=0
                )
                every = math.ceil(len(mean) / 12)
                axes.plot(
                    epochs, mean, color=look.colour, marker=look.marker, ms=3.5, markevery=every
                )
            axes.set(title=title, xlabel="epoch")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            axes.grid()
        grid[0, 0].axhline(100 * target, color="grey", ls=":", lw=1)
        _legend(figure, {name: looks[name] for name in curves})


def accuracy_against_latency(path: Path, pools: list[Document], looks: dict[str, Look]) -> None:
    titles = {"layer": "The pooling layer alone", "network": "The whole network"}
    parts = [part for part in titles if any(pool["cost"][part] for pool in pools)]
    with _figure(path, 1, len(parts), (4.2, 3.2), sharey=True) as (figure, grid):
        for axes, part in zip(grid[0], parts, strict=True):
            for pool in (pool for pool in pools if pool["cost"][part]):
                look, timing, accuracy = looks[pool["name"]], pool["cost"][part], pool["accuracy"]
                x, y = 1000 * timing["median"], 100 * accuracy["mean"]
                axes.plot(
                    [x, x], [100 * accuracy["low"], 100 * accuracy["high"]], color=look.colour, lw=1
                )
                if timing["low"] is not None:
                    axes.plot(
                        [1000 * timing["low"], 1000 * timing["high"]],
                        [y, y],
                        color=look.colour,
                        lw=1,
                    )
                axes.plot(x, y, color=look.colour, marker=look.marker, ms=7)
            axes.set(
                title=titles[part],
                xlabel=f"forward time of a batch, {formats.LAYOUTS[timing['layout']]} (ms)",
            )
            axes.set_xlim(0, 1.05 * axes.get_xlim()[1])
            axes.grid()
        grid[0, 0].set_ylabel("test accuracy (%)")
        _legend(figure, {pool["name"]: looks[pool["name"]] for pool in pools})


def confusions(
    path: Path, matrices: dict[str, Any], classes: list[str], looks: dict[str, Look]
) -> None:
    """Shaded by the errors, on one scale: beside the diagonal they would all look white."""
    counts = {name: np.array(matrix) for name, matrix in matrices.items()}
    diagonal = np.eye(len(classes), dtype=bool)
    worst = max(1, *(int(matrix[~diagonal].max()) for matrix in counts.values()))
    columns = min(len(counts), 2 if len(counts) <= 4 else 3)
    with _figure(path, math.ceil(len(counts) / columns), columns, (4.2, 3.9)) as (figure, grid):
        for axes in grid.flat[len(counts) :]:
            axes.set_visible(False)
        for axes, (name, matrix) in zip(grid.flat, counts.items(), strict=False):
            shades = matplotlib.colormaps["Purples"].with_extremes(bad="#E4E4E4")
            image = axes.imshow(
                np.ma.masked_array(matrix, diagonal), cmap=shades, vmin=0, vmax=worst
            )
            axes.set_title(fill(name, 40), color=looks[name].colour, weight="bold")
            axes.set(xlabel="predicted", ylabel="true")
            _label_cells(axes, matrix, classes, worst)
        figure.colorbar(image, ax=grid, shrink=0.6, label="errors", ticks=MaxNLocator(integer=True))


def _label_cells(axes: Axes, matrix: np.ndarray, classes: list[str], worst: int) -> None:
    if len(classes) <= _MOST_LABELLED_CLASSES:
        size = 9 if len(classes) <= 20 else 5.5
        axes.set_xticks(
            range(len(classes)), classes, rotation=90 * (max(map(len, classes)) > 2), size=size
        )
        axes.set_yticks(range(len(classes)), classes, size=size)
    if len(classes) <= _MOST_COUNTED_CLASSES:
        for true, predicted in np.argwhere(matrix):
            value = matrix[true, predicted]
            ink = "white" if true != predicted and value > 0.6 * worst else "black"
            axes.text(predicted, true, str(value), ha="center", va="center", size=7, color=ink)


def feature_maps(
    path: Path, runs: dict[str, dict[str, np.ndarray]], stage: str, looks: dict[str, Look]
) -> None:
    """A row for each image, each with another channel. A row's maps share one scale.

    `runs` holds the arrays of runs whose pools saw the same maps at `stage`: initial or trained.
    """
    first = next(iter(runs.values()))
    images = first["map_images"]
    before, channels = first[f"{stage}_before"], first[f"{stage}_channels"]
    after = {name: arrays[f"{stage}_after"] for name, arrays in runs.items()}
    with _figure(path, len(images), 2 + len(after), (1.45, 1.45)) as (_, grid):
        for row, (image, panels) in enumerate(zip(images, grid, strict=True)):
            channel = row % len(channels)
            maps = [
                np.nan_to_num(m[row, channel], posinf=0, neginf=0)
                for m in (before, *after.values())
            ]
            lowest, highest = min(m.min() for m in maps), max(m.max() for m in maps)
            panels[0].imshow(
                image[0] if len(image) == 1 else image.transpose(1, 2, 0),
                cmap="gray",
                vmin=0,
                vmax=255,
            )
            for axes, values in zip(panels[1:], maps, strict=True):
                axes.imshow(
                    values, cmap="magma", vmin=lowest, vmax=highest, interpolation="nearest"
                )
            for axes in panels:
                axes.set(xticks=[], yticks=[], frame_on=False)
            panels[1].set_ylabel(f"channel {channels[channel]}")
        grid[0, 0].set_title("image")
        grid[0, 1].set_title("before the pool")
        for axes, name in zip(grid[0, 2:], after, strict=True):
            axes.set_title(fill(name, 16), color=looks[name].colour, weight="bold")


def throughput(
    path: Path, sweeps: dict[str, dict[str, dict[str, list[Document]]]], looks: dict[str, Look]
) -> None:
    """`sweeps[input][layout][pool]` lists cases by batch size."""
    layouts = len(next(iter(sweeps.values())))
    with _figure(path, layouts, len(sweeps), (3.5, 2.7), sharey="col") as (figure, grid):
        for panels, (title, by_layout) in zip(grid.T, sweeps.items(), strict=True):
            everything = [
                case for pools in by_layout.values() for cases in pools.values() for case in cases
            ]
            for axes, (layout, pools) in zip(panels, by_layout.items(), strict=True):
                for name, cases in pools.items():
                    batches, rates = zip(
                        *[(c["shape"][0], c["images_per_second"]) for c in cases], strict=True
                    )
                    axes.loglog(
                        batches, rates, color=looks[name].colour, marker=looks[name].marker, ms=4
                    )
                axes.set(
                    title=f"{title}\n{formats.LAYOUTS[layout]}",
                    xlabel="batch size",
                    ylabel="images/s",
                )
                axes.set_xticks(batches, map(str, batches))
                axes.set_xticks([], minor=True)
                _log_axis(axes.yaxis, [case["images_per_second"] for case in everything])
                axes.grid()
        _legend(figure, looks)
