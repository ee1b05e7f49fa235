"""The published table that a packaged suite comes with, in which the user's pools are placed."""

from ..config import packaged_configs
from ..config.schema import Config
from ..results.spec import differences, flatten
from ..results.suite import Column, Suite
from .comparison import Comparison
from .suite import PublishedRows

# Where the data lies and how the arithmetic is done change no pool's standing against its baseline.
_FREE = ("data.source", "train.layout", "train.precision", "train.robustness", "train.target")


def published_table(config_name: str) -> Suite | None:
    """None unless this is a packaged suite with a table."""
    config = packaged_configs().get(config_name)
    if not config or not (path := config.with_suffix(".json")).exists():
        return None
    return Suite.read(path)


def place_among_published(
    table: Suite, packaged: dict[str, Config], comparisons: dict[str, Comparison]
) -> PublishedRows:
    """`packaged` has the recipes of the table's tasks."""
    columns = {column.task: column for column in table.columns}
    placed, not_placed, baseline_scores = {}, {}, {}
    for task, comparison in comparisons.items():
        if task not in columns:
            not_placed[task] = "there are none for this task"
        elif why := _why_not_comparable(columns[task], packaged[task], comparison):
            not_placed[task] = why
        else:
            cells = columns[task].cells
            others = [cell for cell in cells if cell.pool not in comparison.seeds_by_pool]
            placed[task] = columns[task].model_copy(update={"cells": others})
            baseline_scores[task] = next(c.accuracy.mean for c in cells if c.verdict == "baseline")
    in_placed_tasks = sum(len(columns[task].cells) - 1 for task in placed)
    other_contrasts = table.contrasts - in_placed_tasks if placed else 0
    return PublishedRows(placed, not_placed, baseline_scores, other_contrasts)


def _why_not_comparable(column: Column, packaged: Config, comparison: Comparison) -> str | None:
    recipes = (
        flatten(config.model_dump(include={"data", "model", "train", "tune"}))
        for config in (packaged, comparison.config)
    )
    if changed := [key for key in differences(*recipes) if key not in _FREE]:
        return f"the recipe differs in {', '.join(changed)}"
    if comparison.data_digest != column.data_digest:
        return "the data is not the same"
    [baseline] = [cell.pool for cell in column.cells if cell.verdict == "baseline"]
    if {against for _, against in comparison.contrasts} != {baseline}:
        return f"the pools are not judged against {baseline}. Put it first in --pool"
    return None
