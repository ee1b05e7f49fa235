"""The report of a suite, whose first table is pools by tasks."""

from collections.abc import Callable
from pathlib import Path

from ..config.tasks import task_folder
from ..results.suite import Cell, Column, Suite, ranked_pools
from . import caveats, columns, exports, formats
from . import headline as study_headline
from .figures.canvas import assign_looks
from .figures.cost import Point, accuracy_against_cost
from .figures.forest import forest
from .folder import Output, figure_patterns
from .markdown import Table, write_report
from .measures import with_texts

SUITE = "suite.json"
MOST_TASKS = 4  # in one table
MOST_NAMED = 4  # pools of one verdict
PUBLISHED = " †"


def suite_output(folder: Path) -> Output:
    files = [SUITE, exports.CSV, exports.LATEX, *figure_patterns("forest", "accuracy-cost")]
    return Output(folder / "report.md", "suite", files)


def write_suite(folder: Path, suite: Suite) -> None:
    suite.write(folder / SUITE)
    exports.write_tables(folder, csv_rows(suite), suite.columns)
    if contrasts := {column.task: column.contrasts for column in suite.columns if column.contrasts}:
        forest(folder / "figures/forest.png", contrasts)
    if points := {c.task: timed for c in suite.columns if (timed := _points(c))}:
        cost = "the network's forward time, over its time with max pooling"
        looks = assign_looks(ranked_pools(suite.columns))
        accuracy_against_cost(folder / "figures/accuracy-cost.png", points, cost, looks)
    write_report(
        folder / "report.md",
        "suite",
        suite=suite,
        headline=headline(suite),
        warnings=warnings(suite),
        notes=notes(suite),
        tables=table(suite).in_parts(MOST_TASKS),
        judged=bool(contrasts),
        timed=bool(points),
        on_gpu=any(s.profile and s.profile.device == "cuda" for s in suite.tasks),
        unclear=_unclear_table(suite),
        costs=_cost_table(suite).in_parts(MOST_TASKS),
        measures={title: t.in_parts(MOST_TASKS) for title, t in _measure_tables(suite).items()},
        tasks=[
            (s, task_folder(s.name), study_headline.tally(s), caveats.not_converged(s))
            for s in suite.tasks
        ],
    )


def csv_rows(suite: Suite) -> list[columns.Row]:
    return [
        {"task": study.name, **row}
        for study, column in zip(suite.tasks, suite.columns, strict=True)
        for row in columns.csv_rows(study, column)
    ]


def headline(suite: Suite) -> str:
    cells = [(cell, column.task) for column in suite.columns for cell in column.cells]
    judged = [(cell, task) for cell, task in cells if cell.contrast]
    tasks = formats.count(len(suite.columns), "task")
    if not judged:
        return f"There is one pool in each of {tasks}, and nothing to judge it against."
    baselines = " or ".join({cell.contrast.baseline: None for cell, _ in judged if cell.contrast})
    tally = formats.verdict_counts(cell.contrast for cell, _ in judged if cell.contrast)
    sentences = [f"Against {baselines} in {tasks}, the verdicts are: {tally}."]
    trained_here = [(cell, task) for cell, task in judged if not cell.published]
    if len(trained_here) < len(judged):  # the user's pools, among the published ones
        placed = [c for c in suite.columns if any(cell.published for cell in c.cells)]
        ranks = ranked_pools(placed, baselines_first=False)
        for pool in [pool for pool in ranks if any(c.pool == pool for c, _ in trained_here)][
            :MOST_NAMED
        ]:
            found = "; ".join(
                f"{task}, {_verdict(c)}" for c, task in trained_here if c.pool == pool
            )
            sentences.append(
                f"{pool} ranks {ranks.index(pool) + 1} of {len(ranks)} in the published tasks "
                f"({found})."
            )
    else:
        for verdict in ("better", "worse"):
            by_pool: dict[str, list[str]] = {pool: [] for pool in ranked_pools(suite.columns)}
            for cell, task in judged:
                if cell.verdict == verdict:
                    by_pool[cell.pool].append(formats.marked(task, cell.marked_runs))
            named = [f"{pool} on {', '.join(on)}" for pool, on in by_pool.items() if on]
            if named := named if verdict == "better" else named[::-1]:
                listed = formats.first_few(named, MOST_NAMED, "; ")
                sentences.append(f"{verdict.capitalize()}: {listed}.")
    return " ".join(
        [*sentences, formats.margins_by_task({c.task: c.contrasts for c in suite.columns})]
    )


def warnings(suite: Suite) -> list[str]:
    found = [f"The task {task} has no result: {why}" for task, why in suite.missing.items()]
    for study in suite.tasks:
        remarks = [
            study_headline.at_chance(study),
            *caveats.warnings(study),
            *caveats.failures(study),
        ]
        remarks += [
            f"{formats.count(pool.broken_runs['diverged'], 'run')} of {pool.name} diverged."
            for pool in study.pools
            if "diverged" in pool.broken_runs
        ]
        found += [f"{study.name}: {text}" for text in remarks if text]
    return found


def notes(suite: Suite) -> list[str]:
    found = [
        f"The published rows of {task} are left out, since {why}."
        for task, why in suite.not_placed.items()
    ]
    if suite.published_on:
        machines = " and ".join({own.gpu or own.cpu: None for own in suite.published_on})
        found.append(
            f"{PUBLISHED.strip()} marks what comes with poolbench, and was measured elsewhere "
            f"({machines}). Each difference is from the baseline that was trained beside it."
        )
    return found


def table(suite: Suite) -> Table:
    def text(cell: Cell | None) -> str:
        if not cell or cell.accuracy.mean is None:
            return "failed" if cell else ""
        return f"{formats.percent(cell.accuracy.mean)}, {_verdict(cell)}" + (
            PUBLISHED if cell.published else ""
        )

    return _pools_by_tasks(suite, text)


def _pools_by_tasks(suite: Suite, text: Callable[[Cell | None], str]) -> Table:
    rows = [
        [pool, *(text(column.cell(pool)) for column in suite.columns)]
        for pool in ranked_pools(suite.columns)
    ]
    return Table(["Pool", *(column.task for column in suite.columns)], rows)


def _verdict(cell: Cell) -> str:
    texts = columns.texts_of(cell)
    return ": ".join(filter(None, [texts["Verdict"], texts["Difference, points"]]))


def _points(column: Column) -> list[Point]:
    timed = (cell for cell in column.cells if cell.time_ratio.mean and cell.seeds)
    return [Point(cell.pool, cell.time_ratio, cell.accuracy) for cell in timed]


def _cost_table(suite: Suite) -> Table:
    def text(cell: Cell | None) -> str:
        if not cell or not cell.parameters:
            return ""
        time = f"{formats.ratio(r)}x" if (r := cell.time_ratio.mean) else formats.MISSING
        return f"{time}, {cell.parameters:,}" + (PUBLISHED if cell.published else "")

    return _pools_by_tasks(suite, text)


def _unclear_table(suite: Suite) -> Table:
    rows = [
        [study.name, judged.candidate, formats.points_interval(judged.difference), needed]
        for study in suite.tasks
        for judged in study.contrasts
        if (needed := formats.needs(judged))
    ]
    return Table(["Task", "Pool", "Difference, points", "To settle it"], rows, text_columns=2)


def _measure_tables(suite: Suite) -> dict[str, Table]:
    """By the measure's title, its verdicts as pools by tasks."""
    found: dict[str, dict[str, dict[str, str]]] = {}
    for study in suite.tasks:
        for measure, result in with_texts(study.measures).items():
            for pool, judged in study.by_candidate(result.contrasts).items():
                text = formats.verdict_and_difference(judged)
                found.setdefault(measure.title, {}).setdefault(pool, {})[study.name] = text
    tasks, pools = [study.name for study in suite.tasks], ranked_pools(suite.columns)
    return {
        title: Table(
            ["Pool", *tasks],
            [
                [pool, *(entries[pool].get(task, "") for task in tasks)]
                for pool in pools
                if pool in entries
            ],
        )
        for title, entries in found.items()
    }
