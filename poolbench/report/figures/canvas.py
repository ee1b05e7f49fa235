"""What all figures share: the style, and a colour and marker for each pool."""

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
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ...storage import write_atomically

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
)


def assign_looks(names: list[str]) -> dict[str, Look]:
    spare = map(Look, cycle(_OTHER_COLOURS), cycle("vP<>*ph"))
    return {name: _BUILT_IN.get(name) or next(spare) for name in dict.fromkeys(names)}


@contextmanager
def canvas(
    path: Path, rows: int, columns: int, panel: tuple[float, float], **options: Any
) -> Iterator[tuple[Figure, Any]]:
    with matplotlib.rc_context(_STYLE):
        figure = Figure((panel[0] * columns + 0.4, panel[1] * rows + 0.5), layout="constrained")
        yield figure, figure.subplots(rows, columns, squeeze=False, **options)
        picture = io.BytesIO()
        figure.savefig(picture, format="png", dpi=130)
    write_atomically(path, picture.getvalue())


def legend(figure: Figure, looks: dict[str, Look]) -> None:
    handles = [Line2D([], [], color=look.colour, marker=look.marker) for look in looks.values()]
    columns = math.ceil(len(looks) / math.ceil(len(looks) / 4))
    box = figure.legend(handles, ["pool"] * len(looks), loc="outside lower center", ncols=columns)
    for text, name in zip(box.get_texts(), looks, strict=True):
        text.set_text(fill(name, 32))  # given as a label, a name that starts with _ is hidden
