"""The report of `evaluate` on a whole study."""

from pathlib import Path

from ..measures import evaluated
from ..measures.base import Measure
from ..results.study import Judged, MeasureResult, StudyEvaluation
from . import exports, formats
from .figures.forest import forest
from .folder import Output, figure_patterns
from .headline import meaning_of_same
from .markdown import Table, write_report
from .measures import verdict_table

MOST_MEASURES = 4  # in one table
MOST_NAMED = 6  # pools of one verdict


def study_evaluation_output(report: Path) -> Output:
    files = [f"{report.stem}.json", f"{report.stem}.csv", *figure_patterns(report.stem)]
    return Output(report, "evaluation", files)


def write_study_evaluation(report: Path, found: StudyEvaluation) -> None:
    found.write(report.with_suffix(".json"))
    exports.write_csv(report.with_suffix(".csv"), rows(found))
    measures = _measures(found)
    if panels := {m.title: own.contrasts for m, own in measures.items() if own.contrasts}:
        forest(report.parent / f"figures/{report.stem}.png", panels, found.margin)
    write_report(
        report,
        "study_evaluation",
        found=found,
        lines=headline(found),
        tables=table(found).in_parts(MOST_MEASURES),
        stem=report.stem,
        judged=bool(panels),
        measures=[
            (measure, _level_table(own), verdict_table(own.contrasts, "this measure"))
            for measure, own in measures.items()
        ],
    )


def headline(found: StudyEvaluation) -> list[str]:
    tally = formats.verdict_counts(j for own in found.measures.values() for j in own.contrasts)
    lines = [
        f"On {formats.count(found.samples, 'test image')} of {found.data}, the verdicts over "
        f"{formats.count(len(found.measures), 'measure')} are: {tally}. "
        + meaning_of_same(found.margin)
    ]
    lines += formats.left_out(found.seen_in_training, found.near_copies_checked)
    for measure, result in _measures(found).items():
        decided = [
            f"{verdict} for {formats.first_few(pools, MOST_NAMED)}"
            for verdict in ("better", "worse")
            if (pools := [j.candidate for j in result.contrasts if j.verdict == verdict])
        ]
        lines += [f"{measure.title}: {'; '.join(decided)}."] if decided else []
    return lines


def table(found: StudyEvaluation) -> Table:
    def text(result: MeasureResult, pool: str) -> str:
        level = formats.percent(result.pools[pool].mean)
        if not (judged := _contrast_of(pool, result)):
            return level
        return f"{level}, {judged.verdict}: {formats.points(judged.difference.mean or 0)}"

    measures = _measures(found)
    pools = found.measures["accuracy"].pools
    cells = [[pool, *(text(result, pool) for result in measures.values())] for pool in pools]
    return Table(["Pool", *(measure.title for measure in measures)], cells)


def rows(found: StudyEvaluation) -> list[exports.Row]:
    listed = []
    for name, result in found.measures.items():
        for pool, level in result.pools.items():
            judged = _contrast_of(pool, result)
            row = {"measure": name, "pool": pool, **exports.with_ends("value", level)}
            row |= {"verdict": judged and judged.verdict, "baseline": judged and judged.baseline}
            row |= exports.with_ends("difference", judged.difference if judged else None)
            listed.append(row | {"p_holm": judged and judged.p_holm})
    return listed


def _contrast_of(pool: str, result: MeasureResult) -> Judged | None:
    return next((judged for judged in result.contrasts if judged.candidate == pool), None)


def _measures(found: StudyEvaluation) -> dict[Measure, MeasureResult]:
    return {m: found.measures[m.name] for m in evaluated() if m.name in found.measures}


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
