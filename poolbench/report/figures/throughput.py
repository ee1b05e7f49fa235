"""Images a second against the batch size."""

import textwrap
from pathlib import Path

from ...results.profile import TimedCase
from .. import formats
from .canvas import Look, canvas, legend, log_axis

Sweep = dict[str, dict[str, list[TimedCase]]]  # by layout and pool, in the order of batch size


def draw(path: Path, sweeps: dict[str, Sweep], looks: dict[str, Look]) -> None:
    """A column of panels for each input, and a row for each layout."""
    layouts = len(next(iter(sweeps.values())))
    with canvas(path, layouts, len(sweeps), (3.5, 2.7), sharey="col") as (figure, grid):
        for panels, (title, sweep) in zip(grid.T, sweeps.items(), strict=True):
            lines = [cases for pools in sweep.values() for cases in pools.values()]
            for axes, (layout, pools) in zip(panels, sweep.items(), strict=True):
                for name, cases in pools.items():
                    batches = [case.shape[0] for case in cases]
                    rates, look = [case.images_per_second for case in cases], looks[name]
                    axes.loglog(batches, rates, color=look.colour, marker=look.marker, ms=4)
                axes.set_title(f"{textwrap.fill(title, 40)}\n{formats.LAYOUTS[layout]}")
                axes.set(xlabel="batch size", ylabel="images/s")
                axes.set_xticks(batches, map(str, batches))
                axes.set_xticks([], minor=True)
                log_axis(axes.yaxis, [case.images_per_second for line in lines for case in line])
                axes.grid()
        legend(figure, looks)
