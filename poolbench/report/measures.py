"""The tables and sentences on measures, for a comparison and for the evaluation of a study."""

from collections.abc import Iterator, Mapping, Sequence

from ..results.base import Interval
from ..results.measures import BALANCED, MEASURE_TEXTS, PRIMARY_NAMES, MeasureText
from ..results.study import Judged, MeasureResult, Study
from . import formats
from .grouping import grouped
from .markdown import Table


def with_texts[Value](by_name: Mapping[str, Value], primary: str) -> dict[MeasureText, Value]:
    return {MEASURE_TEXTS[name].naming(primary): value for name, value in by_name.items()}


def besides_primary[Value](by_name: Mapping[str, Value], primary: str) -> dict[MeasureText, Value]:
    return with_texts({name: one for name, one in by_name.items() if name != primary}, primary)


def further_measures(study: Study) -> dict[MeasureText, MeasureResult]:
    """A study's own report shows the primary measure and balanced accuracy first instead."""
    others = {name: result for name, result in study.measures.items() if name != BALANCED}
    return besides_primary(others, study.primary)


def in_sentence(title: str) -> str:
    return title if title in ("Dice", "JPEG") else title[0].lower() + title[1:]


def level_table(
    accuracies: Mapping[str, Interval], measures: dict[MeasureText, MeasureResult], primary: str
) -> Table:
    """The measures stand beside plain accuracy, without which they mislead."""
    header = ["Pool", f"Test {PRIMARY_NAMES[primary]}"]
    rows = [[pool, formats.percent(accuracy.mean)] for pool, accuracy in accuracies.items()]
    for measure, result in measures.items():
        header += [measure.title, *(f"At {strength:g}" for strength in result.strengths)]
        for row in rows:
            if level := result.pools.get(row[0]):
                row.append(formats.percent_interval(level))
                row += [formats.percent(point.mean) for point in level.by_strength]
            else:
                row += ["not measured", *[""] * len(result.strengths)]
    if [*measures] == [MEASURE_TEXTS[primary]]:  # which need not stand beside itself
        header, *rows = ([name, *cells] for name, _, *cells in (header, *rows))
    return Table(header, rows)


def verdict_row(judged: Judged, difference: str = "Difference") -> dict[str, str]:
    return {
        "Candidate": judged.candidate,
        "Baseline": judged.baseline,
        "Verdict": formats.verdict(judged),
        f"{difference}, points": formats.points_interval(judged.difference),
        "p after Holm": formats.corrected_p(judged),
        "Margin": formats.margin([judged]),
        "To settle it": formats.needs(judged),
    }


def verdict_table(contrasts: Sequence[Judged], title: str) -> Table:
    rows = [verdict_row(judged, f"Difference in {in_sentence(title)}") for judged in contrasts]
    return Table.of(rows, text_columns=3)


def decided(measures: dict[MeasureText, MeasureResult]) -> Iterator[str]:
    """A sentence for each measure in which some pool is better or worse."""
    for measure, result in measures.items():
        by_verdict = grouped(result.contrasts, lambda judged: judged.verdict)
        if found := [verdict for verdict in by_verdict if verdict in ("better", "worse")]:
            listed = (f"{v} for {formats.pairs(by_verdict[v])}" for v in sorted(found))
            yield f"{measure.title}: {', and '.join(listed)}."
