"""The report of `evaluate` on a whole study."""

from pathlib import Path

from ..results.study import MeasureResult, StudyEvaluation
from . import exports, formats
from .figures.forest import forest
from .folder import Output, figure_patterns
from .markdown import Table, write_report
from .measures import verdict_table, with_texts

MOST_MEASURES = 4  # in one table
MOST_NAMED = 6  # pools of one verdict


def study_evaluation_output(report: Path) -> Output:
    files = [f"{report.stem}.json", f"{report.stem}.csv", *figure_patterns(report.stem)]
    return Output(report, "evaluation", files)


def write_study_evaluation(report: Path, found: StudyEvaluation) -> None:
    found.write(report.with_suffix(".json"))
    exports.write_csv(report.with_suffix(".csv"), rows(found))
    measures = with_texts(found.measures)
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
            (measure, _level_table(measured), verdict_table(measured.contrasts, "this measure"))
            for measure, measured in measures.items()
        ],
    )


def headline(found: StudyEvaluation) -> list[str]:
    tally = formats.verdict_counts(
        j for result in found.measures.values() for j in result.contrasts
    )
    lines = [
        f"On {formats.count(found.samples, 'test image')} of {found.data}, the verdicts over "
        f"{formats.count(len(found.measures), 'measure')} are: {tally}. "
        + formats.margins_by_task(
            {m.title.lower(): r.contrasts for m, r in with_texts(found.measures).items()}
        )
    ]
    lines += formats.left_out(found.seen_in_training, found.near_copies_checked)
    for measure, result in with_texts(found.measures).items():
        decided = [
            f"{verdict} for {formats.first_few(pools, MOST_NAMED)}"
            for verdict in ("better", "worse")
            if (
                pools := [
                    formats.marked(j.candidate, j.broken_runs)
                    for j in result.contrasts
                    if j.verdict == verdict
                ]
            )
        ]
        lines += [f"{measure.title}: {'; '.join(decided)}."] if decided else []
    return lines


def table(found: StudyEvaluation) -> Table:
    def text(result: MeasureResult, pool: str) -> str:
        level = formats.percent(result.pools[pool].mean)
        if not (judged := result.contrast_of(pool)):
            return level
        return f"{level}, {formats.verdict(judged)}: {formats.points(judged.difference.mean or 0)}"

    measures = with_texts(found.measures)
    pools = found.measures["accuracy"].pools
    cells = [[pool, *(text(result, pool) for result in measures.values())] for pool in pools]
    return Table(["Pool", *(measure.title for measure in measures)], cells)


def rows(found: StudyEvaluation) -> list[dict[str, object]]:
    return [
        {"measure": name, **row} for name, result in found.measures.items() for row in result.rows()
    ]


def _level_table(result: MeasureResult) -> Table:
    cells = [
        [
            pool,
            formats.percent_interval(level),
            *(formats.percent(p.mean) for p in level.by_strength),
        ]
        for pool, level in result.pools.items()
    ]
    return Table(["Pool", "Value", *(f"At {strength:g}" for strength in result.strengths)], cells)
