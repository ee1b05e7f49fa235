"""What all figures share: the style, and a colour and marker for each pool."""

import io
import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from textwrap import fill
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from ...storage import write_atomically

# For Chinese, Japanese and Korean names, which Matplotlib's own font lacks. Noto comes last,
# since it is not TrueType, and strict PDF readers complain of how it is embedded.
_WIDE_FONTS = (
    "WenQuanYi Micro Hei",
    "Droid Sans Fallback",
    "Arial Unicode MS",
    "Microsoft YaHei",
    "Noto Sans CJK JP",
    "Noto Sans CJK SC",
)
_STYLE: Any = {
    "font.family": ["DejaVu Sans", *(name for name in _WIDE_FONTS if name in get_font_names())],
    "pdf.fonttype": 42,  # TrueType: publishers refuse the default, Type 3
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "text.parse_math": False,  # a $ in a name is a dollar
    "text.usetex": False,
}


class Look(NamedTuple):
    colour: str
    marker: str


# Okabe and Ito's colours, which stay apart for colour-blind readers; the markers serve in grey.
_BUILT_IN = {
    "max": Look("#404040", "o"),
    "avg": Look("#009E73", "s"),
    "regularized": Look("#0072B2", "D"),
    "seam": Look("#D55E00", "^"),
    "strided": Look("#CC79A7", "X"),
}
_OTHER_COLOURS = (
    "#E69F00",
    "#56B4E9",
    "#882255",
    "#999933",
    "#332288",
    "#44AA99",
    "#EE3377",
    "#117733",
    "#8B5A2B",
    "#AA33FF",
    "#999999",
)


def assign_looks(names: list[str]) -> dict[str, Look]:
    spare = map(Look, cycle(_OTHER_COLOURS), cycle("vP<>*phd"))
    return {name: _BUILT_IN.get(name) or next(spare) for name in dict.fromkeys(names)}


@contextmanager
def canvas(
    path: Path, rows: int, columns: int, panel: tuple[float, float], **options: Any
) -> Iterator[tuple[Figure, Any]]:
    """Writes the PNG at `path`, and a PDF beside it."""
    picture, document = io.BytesIO(), io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing|Matplotlib currently does not")
        size, layout = (panel[0] * columns + 0.4, panel[1] * rows + 0.5), ConstrainedLayoutEngine()
        figure = Figure(size, dpi=130, layout=layout)
        yield figure, figure.subplots(rows, columns, squeeze=False, **options)
        layout.execute(figure)
        figure.set_layout_engine(None)  # with one, each `savefig` would draw twice
        figure.savefig(picture, format="png", dpi="figure")
        figure.savefig(document, format="pdf", dpi=200, metadata={"CreationDate": None})
    write_atomically(path, picture.getvalue())
    write_atomically(path.with_suffix(".pdf"), document.getvalue())


@contextmanager
def titled_panels[Content](
    path: Path,
    contents: Mapping[str, Content],
    most_across: int,
    panel: tuple[float, float],
    **options: Any,
) -> Iterator[tuple[Figure, list[tuple[Axes, Content]]]]:
    """A canvas with a panel for each title of `contents`, in even rows."""
    rows = math.ceil(len(contents) / most_across)
    with canvas(path, rows, math.ceil(len(contents) / rows), panel, **options) as (figure, grid):
        for axes, title in zip(grid.flat, contents, strict=False):
            axes.set_title(fill(title, 40), weight="bold")
        for axes in grid.flat[len(contents) :]:
            axes.set_visible(False)
        yield figure, list(zip(grid.flat, contents.values(), strict=False))


def legend(figure: Figure, looks: dict[str, Look]) -> None:
    inches = 0.6 + 0.065 * min(max(map(len, looks)), 32)  # of the widest entry
    fitting = max(1, min(4, int(figure.get_figwidth() / inches)))
    columns = math.ceil(len(looks) / math.ceil(len(looks) / fitting))
    figure.legend(handles=_entries(looks), loc="outside lower center", ncols=columns)


def legend_beside(axes: Axes, looks: dict[str, Look]) -> None:
    axes.legend(handles=_entries(looks), loc="center left", bbox_to_anchor=(1, 0.5))


def _entries(looks: dict[str, Look]) -> list[Line2D]:
    # Without the space, Matplotlib would hide a name that starts with an underscore.
    return [
        Line2D([], [], color=look.colour, marker=look.marker, label=fill(f" {name}", 32))
        for name, look in looks.items()
    ]


def compress_outliers(axes: Axes, which: str, centre: float, values: np.ndarray) -> str:
    """Make an axis logarithmic far from `centre`, if a few rows of `values` would squeeze the rest.

    Returns what the axis's label then has to say.
    """
    distances = np.nan_to_num(abs(values - centre)).max(axis=1)
    if not 0 < 5 * (usual := float(np.median(distances))) < distances.max():
        return ""
    functions = (lambda v: np.arcsinh((v - centre) / usual), lambda s: usual * np.sinh(s) + centre)
    getattr(axes, f"set_{which}scale")("function", functions=functions)
    low, high = functions[0](np.array([np.nanmin(values), np.nanmax(values)]))
    # Round steps from the centre, each about three times the one before.
    steps = [step for power in range(-2, 3) for step in (10.0**power, 3 * 10.0**power)]
    steps = [step for step in steps if step > 0.6 * usual]
    middle = round(centre, max(0, -math.floor(math.log10(steps[0]))))
    ticks = [middle, *(middle + sign * step for step in steps for sign in (1, -1))]
    getattr(axes, f"set_{which}ticks")(ticks, [f"{tick:.5g}" for tick in ticks])
    getattr(axes, f"set_{which}lim")(*functions[1](np.array([low - 0.3, high + 0.3])))
    return ", compressed at the ends"


def log_axis(axis: Any, values: Any) -> None:
    wide = max(values) / min(values) > 100
    axis.set_major_locator(LogLocator(subs=(1,) if wide else (1, 2, 5)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axis.set_minor_formatter(NullFormatter())
