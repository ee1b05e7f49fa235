"""Confusion matrices."""

from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .canvas import Look, titled_panels

_MOST_LABELLED_CLASSES, _MOST_COUNTED_CLASSES = 40, 12
_LONGEST_LABEL = 22  # longer ones would squeeze the matrix to nothing


def confusions(
    path: Path, matrices: dict[str, list[list[int]]], classes: list[str], looks: dict[str, Look]
) -> None:
    """Shaded by the errors, on one scale: beside the diagonal they would all look white."""
    counts = {name: np.array(matrix) for name, matrix in matrices.items()}
    diagonal = np.eye(len(classes), dtype=bool)
    worst = max(1, *(int(matrix[~diagonal].max()) for matrix in counts.values()))
    shades = matplotlib.colormaps["Purples"].with_extremes(bad="#E4E4E4")
    with titled_panels(path, counts, 2 if len(counts) <= 4 else 3, (4.2, 3.9)) as (figure, panels):
        for name, (axes, matrix) in zip(counts, panels, strict=True):
            image = axes.imshow(np.ma.masked_array(matrix, diagonal), shades, vmin=0, vmax=worst)
            axes.title.set_color(looks[name].colour)
            axes.set(xlabel="predicted", ylabel="true")
            _label_cells(axes, matrix, classes, worst)
        whole_numbers = MaxNLocator(integer=True)
        figure.colorbar(image, ax=figure.axes, shrink=0.6, label="errors", ticks=whole_numbers)


def _label_cells(axes: Axes, matrix: np.ndarray, classes: list[str], worst: int) -> None:
    if len(classes) <= _MOST_LABELLED_CLASSES:
        half = _LONGEST_LABEL // 2
        classes = [
            c if len(c) <= _LONGEST_LABEL else f"{c[:half]}…{c[1 - half :]}" for c in classes
        ]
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
