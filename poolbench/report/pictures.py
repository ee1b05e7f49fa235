"""The part of a report that shows images of the data, and their feature maps."""

from pathlib import Path

import numpy as np

from ..results.run import Run
from .figures import maps
from .figures.canvas import Look
from .markdown import render

FIGURES = ("feature-maps", "layers", "votes", "seams")


def draw_pictures(folder: Path, runs: dict[str, Run], looks: dict[str, Look]) -> str:
    """Draw from runs of one seed. Returns the report's section on the pictures."""
    runs = {name: run for name, run in runs.items() if "map_images" in run.arrays}
    if not runs:
        return ""
    by_pool = {name: run.arrays for name, run in runs.items()}
    maps.feature_maps(folder / "feature-maps.png", by_pool, looks)
    maps.layers(folder / "layers.png", by_pool, looks)

    def first_with(key: str) -> str | None:
        return next((name for name, run in runs.items() if key in run.arrays), None)

    if votes_of := first_with("votes"):
        arrays = runs[votes_of].arrays
        windows = arrays.get("vote_windows", np.array(runs[votes_of].spec.pool.windows[:3]))
        maps.votes(folder / "votes.png", arrays, *windows)
    if seams_of := first_with("seams_survived"):
        maps.seams(folder / "seams.png", runs[seams_of].arrays)
    seed = next(iter(runs.values())).spec.seed
    return render("pictures", seed=seed, votes_of=votes_of, seams_of=seams_of)
