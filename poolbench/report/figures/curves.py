"""Figures with a line for each pool."""

import math
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ...results.base import Interval
from ...results.study import Band, ClassPair, Curves
from .canvas import Look, canvas, legend, legend_beside, titled_panels


def convergence(
    path: Path,
    rows: dict[str, dict[str, Curves]],
    looks: dict[str, Look],
    target: float | None,
    score: str,
) -> None:
    """`rows[title][pool]` holds a pool's curves."""
    everyone = {name: curves for pools in rows.values() for name, curves in pools.items()}
    validated = any(curves.validation_loss.mean[0] is not None for curves in everyone.values())
    panels = {"test_accuracy": f"Test {score} (%)", "train_loss": "Training loss"}
    panels |= {"validation_loss": "Validation loss"} if validated else {"test_loss": "Test loss"}
    panel = (3.3 if len(rows) == 1 else 3.8, 2.8)
    with canvas(path, len(rows), 3, panel, sharey="col") as (figure, grid):
        for row, (heading, pools) in zip(grid, rows.items(), strict=True):
            for axes, (measure, title) in zip(row, panels.items(), strict=True):
                bands = {name: getattr(curves, measure) for name, curves in pools.items()}
                _draw_bands(axes, bands, looks, in_percent=measure == "test_accuracy")
                axes.set_title(title)
            if target:
                row[0].axhline(100 * target, color="grey", ls=":", lw=1)
            row[0].set_ylabel(heading, weight="bold")
            if len(rows) > 1:
                legend_beside(row[-1], {name: looks[name] for name in pools})
        if len(rows) == 1:
            legend(figure, {name: looks[name] for name in everyone})


def by_strength(
    path: Path,
    strengths: list[float],
    groups: dict[str, dict[str, list[Interval]]],
    looks: dict[str, Look],
    score: str,
) -> None:
    """A panel for each group, which holds its pools' plain accuracy and then each strength's."""
    strengths = [0, *strengths]
    with titled_panels(path, groups, 2, (5.4, 3.0), sharey=True) as (_, panels):
        for axes, pools in panels:
            bands = {
                name: Band(**{key: [getattr(p, key) for p in points] for key in Band.model_fields})
                for name, points in pools.items()
            }
            _draw_bands(axes, bands, looks, in_percent=True, steps=strengths)
            axes.set(xlabel="strength", ylabel=f"test {score} (%)")
            axes.set_xticks(strengths, [f"{strength:g}" for strength in strengths])
            legend_beside(axes, {name: looks[name] for name in pools})


def pair_confusions(path: Path, pairs: list[ClassPair], looks: dict[str, Look]) -> None:
    titled = {" and ".join(pair.classes): pair for pair in pairs}
    with titled_panels(path, titled, 3, (4.2, 3.0)) as (figure, panels):
        for axes, pair in panels:
            _draw_bands(axes, pair.confusions, looks, in_percent=False)
            axes.set(ylabel=f"confused, of {pair.images:,} images", ylim=(0, None))
        legend(figure, {name: looks[name] for name in pairs[0].confusions})


def _draw_bands(
    axes: Axes,
    bands: dict[str, Band],
    looks: dict[str, Look],
    in_percent: bool,
    steps: list[float] | None = None,
) -> None:
    scale, ceiling = (100, 100) if in_percent else (1, None)
    for name, band in bands.items():
        mean, low, high = (scale * np.array(v, float) for v in (band.mean, band.low, band.high))
        x, (colour, marker) = steps or np.arange(1, len(mean) + 1), looks[name]
        axes.fill_between(x, low.clip(0), high.clip(0, ceiling), color=colour, alpha=0.15, lw=0)
        every = math.ceil(len(mean) / 12)
        axes.plot(x, mean, color=colour, marker=marker, ms=3.5, markevery=every)
    axes.set_xlabel("epoch")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.grid()
