"""Accuracy against speed."""

from dataclasses import dataclass
from pathlib import Path
from textwrap import shorten

import numpy as np
from matplotlib.axes import Axes

from ...results.base import Interval
from .canvas import Look, compress_outliers, log_axis, titled_panels

MOST_BARS = 8  # with more pools, their intervals would hide the points
MOST_ACROSS = 2  # panels
_LEADER = {"arrowstyle": "-", "lw": 0.5, "alpha": 0.5, "relpos": (0, 0.5)}  # a name's line


@dataclass(frozen=True)
class Point:
    pool: str
    cost: Interval  # in the axis's own unit
    accuracy: Interval


def accuracy_against_cost(
    path: Path, panels: dict[str, list[Point]], cost: str, looks: dict[str, Look], score: str
) -> None:
    size = (5.4, max(3.0, 1.0 + 0.17 * max(map(len, panels.values()))))
    with titled_panels(path, panels, MOST_ACROSS, size) as (_, drawn):
        for axes, points in drawn:
            _draw(axes, sorted(points, key=lambda point: point.accuracy.mean or 0), looks, score)
            axes.set_xlabel(cost)


def _draw(axes: Axes, points: list[Point], looks: dict[str, Look], score: str) -> None:
    """The names stand beside the panel in the points' order, so that none covers another."""
    x = np.array([[p.cost.low, p.cost.mean, p.cost.high] for p in points], float)
    y = 100 * np.array([[p.accuracy.low, p.accuracy.mean, p.accuracy.high] for p in points], float)
    if len(points) > MOST_BARS:
        x[:, ::2] = y[:, ::2] = np.nan
    for place, (point, across, upwards) in enumerate(zip(points, x, y, strict=True)):
        look, centre = looks[point.pool], (across[1], upwards[1])
        axes.plot([centre[0]] * 3, upwards, across, [centre[1]] * 3, color=look.colour, lw=1)
        axes.plot(*centre, color=look.colour, marker=look.marker, ms=6)
        axes.annotate(
            shorten(point.pool.replace(",", ", "), 40, placeholder="…"),
            centre,
            (1.02, (place + 0.5) / len(points)),
            textcoords="axes fraction",
            arrowprops=_LEADER | {"color": look.colour},
            color=look.colour,
            va="center",
            size=8.5,
        )
    if x[:, 1].max() > 4 * x[:, 1].min():  # or the fast pools would pile up at zero
        axes.set_xscale("log")
        log_axis(axes.xaxis, x[:, 1])
    note = compress_outliers(axes, "y", float(np.median(y[:, 1])), y)
    axes.set_ylabel(f"test {score} (%){note}")
    axes.grid()
