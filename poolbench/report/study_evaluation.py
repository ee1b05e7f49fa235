"""The report of `evaluate` on a whole study."""

from itertools import chain
from pathlib import Path

from ..results.study import MeasureResult, StudyEvaluation
from . import exports, formats
from .figures.forest import forest
from .folder import Output, figure_patterns
from .markdown import Table, write_report
from .measures import decided, in_sentence, level_table, verdict_table, with_texts

MOST_MEASURES = 4  # in one table


def study_evaluation_output(report: Path) -> Output:
    files = [f"{report.stem}.json", f"{report.stem}.csv", *figure_patterns(report.stem)]
    return Output(report, "evaluation", files)


def write_study_evaluation(report: Path, found: StudyEvaluation) -> None:
    found.write(report.with_suffix(".json"))
    exports.write_csv(report.with_suffix(".csv"), rows(found))
    measures = with_texts(found.measures, found.primary)
    accuracies = found.measures[found.primary].pools
    if panels := {
        m.title: measured.contrasts for m, measured in measures.items() if measured.contrasts
    }:
        forest(report.parent / f"figures/{report.stem}.png", panels)
    write_report(
        report,
        "study_evaluation",
        found=found,
        lines=headline(found),
        tables=table(found).in_parts(MOST_MEASURES),
        stem=report.stem,
        judged=bool(panels),
        measures=[
            (
                m,
                level_table(accuracies, {m: result}, found.primary),
                verdict_table(result.contrasts, m.title),
            )
            for m, result in measures.items()
        ],
    )


def headline(found: StudyEvaluation) -> list[str]:
    measures = with_texts(found.measures, found.primary)
    contrasts = {in_sentence(m.title): result.contrasts for m, result in measures.items()}
    tally = formats.verdict_counts(chain(*contrasts.values()))
    return [
        f"On {formats.count(found.samples, 'test image')} of {found.data}, the verdicts over "
        f"{formats.count(len(measures), 'measure')} are: {tally}. "
        + formats.margins_by_task(contrasts),
        *formats.left_out(found.seen_in_training, found.near_copies_checked),
        *decided(measures),
    ]


def table(found: StudyEvaluation) -> Table:
    def text(result: MeasureResult, pool: str) -> str:
        level = formats.percent(result.levels[pool].mean)
        if not (judged := result.contrast_of(pool)):
            return level
        mean = judged.difference.mean
        difference = formats.MISSING if mean is None else formats.points(mean)
        return f"{level}, {formats.verdict(judged)}: {difference}"

    measures = with_texts(found.measures, found.primary)
    pools = found.measures[found.primary].levels
    cells = [[pool, *(text(result, pool) for result in measures.values())] for pool in pools]
    return Table(["Pool", *(measure.title for measure in measures)], cells)


def rows(found: StudyEvaluation) -> list[dict[str, object]]:
    return [
        {"measure": name, **row} for name, result in found.measures.items() for row in result.rows()
    ]
