"""The section of a comparison's report on masks: IoU by class, and pictures to look at."""

import io
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.patches import Patch
from PIL import Image

from ..results.run import IGNORED, Run
from ..results.score import ClassScore
from ..results.study import Study
from . import formats
from .figures.canvas import canvas
from .markdown import MOST_COLUMNS, Markdown, Table, render

FIGURE = "masks"
PICTURES, MOST_IN_LEGEND = 4, 20


def section(figures: Path, study: Study, _: object, pictured: dict[str, Run]) -> Markdown:
    scored = {pool.name: pool.per_class for pool in study.pools if pool.per_class}
    return render(
        "segmentation",
        tables=class_table(scored).in_parts(MOST_COLUMNS),
        has_pictures=draw_masks(figures, pictured),
    )


def class_table(by_pool: dict[str, list[ClassScore]]) -> Table:
    pixels = sum(score.samples for score in next(iter(by_pool.values()))) or 1
    rows = [
        [
            row[0].name,
            formats.percent(row[0].samples / pixels),
            *(formats.percent(s.iou) for s in row),
        ]
        for row in zip(*by_pool.values(), strict=True)
    ]
    return Table(["Class", "Pixels", *(f"IoU, {pool}" for pool in by_pool)], rows, text_columns=2)


def draw_masks(figures: Path, runs: dict[str, Run]) -> bool:
    """The test pictures on which the runs disagree most, or where one run is most wrong."""
    runs = {pool: run for pool, run in runs.items() if "samples" in run.arrays}
    if not runs:
        return False
    first = next(iter(runs.values()))
    pictures, truth = _samples(first, "sample_pictures"), _samples(first, "sample_masks")
    # Runs that `compare` is given may have other image sizes.
    predicted = {pool: _samples(run, "sample_predictions") for pool, run in runs.items()}
    predicted = {pool: masks for pool, masks in predicted.items() if masks.shape == truth.shape}
    compared = np.stack([*predicted.values(), *([truth] if len(predicted) == 1 else [])])
    disputed = ((compared != compared[0]).any(0) & (truth != IGNORED)).sum((1, 2))
    chosen = np.argsort(-disputed, kind="stable")[:PICTURES]

    classes = first.data.classes
    usual = colormaps["tab20"](np.arange(IGNORED) * 2 % 20 + np.arange(IGNORED) // 10 % 2)[:, :3]
    colours = np.vstack([usual, [0, 0, 0]])
    columns = [("Picture", pictures[chosen]), ("True mask", colours[truth[chosen]])]
    columns += [(pool, colours[masks[chosen]]) for pool, masks in predicted.items()]
    panel = 1.8, 1.8 * np.clip(truth.shape[1] / truth.shape[2], 0.4, 2)
    with canvas(figures / f"{FIGURE}.png", len(chosen), len(columns), panel) as (figure, grid):
        for column, (title, images) in zip(grid.T, columns, strict=True):
            column[0].set_title(title)
            for axes, image in zip(column, images, strict=True):
                axes.imshow(image, cmap="gray", vmin=0, vmax=255, interpolation="nearest")
                axes.set_axis_off()
        if len(classes) <= MOST_IN_LEGEND:
            patches = [Patch(color=colours[n], label=f" {name}") for n, name in enumerate(classes)]
            figure.legend(handles=patches, loc="outside lower center", ncols=len(columns))
    return True


def _samples(run: Run, name: str) -> np.ndarray:
    strip = np.asarray(Image.open(io.BytesIO(run.arrays[name].tobytes()), formats=["PNG", "JPEG"]))
    return strip.reshape(len(run.arrays["samples"]), -1, *strip.shape[1:])
