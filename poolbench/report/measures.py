"""The tables of a comparison's further measures, such as consistency under shifts."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from ..results.measures import BALANCED, MEASURE_TEXTS, MeasureText
from ..results.study import Judged, MeasureResult, Study
from . import formats
from .markdown import Table

Value = TypeVar("Value")


def with_texts(by_name: Mapping[str, Value]) -> dict[MeasureText, Value]:
    return {MEASURE_TEXTS[name]: value for name, value in by_name.items()}


def further_measures(study: Study) -> dict[MeasureText, MeasureResult]:
    """A study's own report shows balanced accuracy beside accuracy instead."""
    return with_texts({name: result for name, result in study.measures.items() if name != BALANCED})


def level_table(study: Study) -> Table:
    """The measures stand beside plain accuracy, without which they mislead."""
    header = ["Pool", "Test accuracy"]
    rows = [[pool.name, formats.percent(pool.accuracy.mean)] for pool in study.pools]
    for measure, result in further_measures(study).items():
        header += [measure.title, *(f"At {strength:g}" for strength in result.strengths)]
        for row in rows:
            if level := result.pools.get(row[0]):
                row.append(formats.percent_interval(level))
                row += [formats.percent(point.mean) for point in level.by_strength]
            else:
                row += ["not measured", *[""] * len(result.strengths)]
    return Table(header, rows)


def verdict_table(contrasts: Sequence[Judged], title: str) -> Table:
    rows = [
        [*formats.verdict_cells(judged), formats.margin([judged]), formats.needs(judged)]
        for judged in contrasts
    ]
    header = ["Candidate", "Baseline", "Verdict", f"Difference in {title.lower()}, points"]
    return Table([*header, "p after Holm", "Margin", "To settle it"], rows, text_columns=3)
