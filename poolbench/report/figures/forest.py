"""A forest plot: each pool's difference from its baseline, with its interval."""

from pathlib import Path
from textwrap import fill

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ...results.study import Judged
from .. import formats
from .canvas import compress_outliers, titled_panels

MOST_ACROSS = 4  # panels
# The markers tell the verdicts apart in grey too.
_STYLES = {
    "better": {"color": "#0072B2", "marker": ">"},
    "same": {"color": "#009E73", "marker": "o"},
    "worse": {"color": "#D55E00", "marker": "<"},
    "unclear": {"color": "#707070", "marker": "o", "markerfacecolor": "white"},
}


def forest(path: Path, panels: dict[str, list[Judged]]) -> None:
    """A panel for each title, and in all of them a row for each contrast, the best at the top."""
    everything = [judged for own in panels.values() for judged in own]
    baselines = list(dict.fromkeys(judged.baseline for judged in everything))

    def label(judged: Judged) -> str:
        name = f"{judged.candidate} against {judged.baseline}"
        return name if len(baselines) > 1 else judged.candidate

    means: dict[str, list[float]] = {}
    for judged in everything:
        mean = judged.difference.mean
        means.setdefault(label(judged), []).extend([] if mean is None else [mean])
    rows = sorted(means, key=lambda name: -np.mean(means[name] or [-2]))
    names = [fill(name.replace(",", ", "), 34) for name in rows]
    lines = max(name.count("\n") for name in names) + 1
    across = min(len(panels), MOST_ACROSS)
    width = (5.0 if across == 1 else 2.7) + 0.065 * min(34, max(map(len, names))) / across
    size = (width, 0.8 + (0.07 + 0.14 * lines) * len(rows))
    with titled_panels(path, panels, MOST_ACROSS, size, sharey=True) as (figure, drawn):
        for axes, contrasts in drawn:
            _draw(axes, {rows.index(label(judged)): judged for judged in contrasts})
        axes.set_yticks(range(len(rows)), names)
        axes.set_ylim(len(rows) - 0.4, -0.6)
        handles = [Line2D([], [], label=name, **style) for name, style in _STYLES.items()]  # type: ignore[arg-type]
        band = Line2D([], [], color="#E6E6E6", lw=9, label=f"within {formats.margin(everything)}")
        figure.legend(handles=[*handles, band], loc="outside lower center", ncols=5)
        against = fill(baselines[0], 60) if len(baselines) == 1 else "the baseline"
        figure.suptitle(f"Difference from {against}, with its 95% interval", size=10)


def _draw(axes: Axes, by_row: dict[int, Judged]) -> None:
    axes.axvline(0, color="black", lw=0.8)
    ends = []
    for row, judged in by_row.items():
        margin = 100 * judged.margin
        axes.barh(row, 2 * margin, 1, -margin, color="#E6E6E6", lw=0, zorder=0)
        ends.append([-margin, 0, margin])
        found, style = judged.difference, _STYLES[judged.verdict]
        low, mean, high = 100 * np.array([found.low, found.mean, found.high], float)
        axes.plot([low, high], [row, row], color=style["color"], lw=1.6)
        axes.plot(mean, row, ms=5.5, **style)  # type: ignore[arg-type]
        if judged.broken_runs:
            note = f" {formats.broken_runs(judged.broken_runs)}"
            axes.annotate(note, (0, row), xycoords=axes.get_yaxis_transform(), size=7, va="bottom")
        ends.append([low, mean, high])
    note = compress_outliers(axes, "x", 0.0, np.array(ends))
    axes.set_xlabel(f"points{note}")
    axes.grid(axis="y")
    axes.tick_params(axis="y", length=0)
