"""The report of a suite, whose first table is pools by tasks."""

from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

from ..config.tasks import task_folder
from ..results.measures import PRIMARY_NAMES
from ..results.suite import Cell, Column, Suite, ranked_pools
from . import caveats, columns, exports, formats
from .figures.canvas import assign_looks
from .figures.cost import Point, accuracy_against_cost
from .figures.forest import forest
from .folder import Output, figure_patterns
from .headline import at_chance, tally
from .markdown import Table, write_report
from .measures import besides_primary

SUITE = "suite.json"
MOST_TASKS = 4  # in one table
MOST_NAMED = 4  # pools of one verdict
PUBLISHED = " †"


def suite_output(folder: Path) -> Output:
    files = [SUITE, exports.CSV, exports.LATEX, *figure_patterns("forest", "accuracy-cost")]
    return Output(folder / "report.md", "suite", files)


def write_suite(folder: Path, suite: Suite) -> None:
    score = " or ".join(dict.fromkeys(PRIMARY_NAMES[column.primary] for column in suite.columns))
    suite.write(folder / SUITE)
    exports.write_tables(folder, csv_rows(suite), suite.columns)
    if contrasts := {column.task: column.contrasts for column in suite.columns if column.contrasts}:
        forest(folder / "figures/forest.png", contrasts)
    if points := {c.task: timed for c in suite.columns if (timed := _points(c))}:
        cost = "the network's forward time, over its time with max pooling"
        looks = assign_looks(ranked_pools(suite.columns))
        accuracy_against_cost(folder / "figures/accuracy-cost.png", points, cost, looks, score)
    write_report(
        folder / "report.md",
        "suite",
        suite=suite,
        score=score,
        headline=headline(suite),
        warnings=warnings(suite),
        notes=notes(suite),
        tables=table(suite).in_parts(MOST_TASKS),
        judged=bool(contrasts),
        timed=bool(points),
        on_gpu=any(s.profile and s.profile.device == "cuda" for s in suite.tasks),
        unclear=_unclear_table(suite),
        costs=_cost_table(suite).in_parts(MOST_TASKS),
        measures=_measure_tables(suite),
        tasks=[(s, task_folder(s.name), tally(s), caveats.not_converged(s)) for s in suite.tasks],
    )


def csv_rows(suite: Suite) -> list[columns.Row]:
    return [
        {"task": study.name, **row}
        for study, column in zip(suite.tasks, suite.columns, strict=True)
        for row in columns.csv_rows(study, column)
    ]


def headline(suite: Suite) -> str:
    by_task = {column.task: column.contrasts for column in suite.columns}
    contrasts, tasks = [*chain(*by_task.values())], formats.count(len(by_task), "task")
    if not contrasts:
        return f"There is one pool in each of {tasks}, and nothing to judge it against."
    baselines = " or ".join(dict.fromkeys(judged.baseline for judged in contrasts))
    counts = formats.verdict_counts(contrasts)
    opening = f"Against {baselines} in {tasks}, the verdicts are: {counts}."
    trained_here = {
        pool: {c.task: cell for c in suite.columns if (cell := c.cell(pool)) and _is_new(cell)}
        for pool in ranked_pools(suite.columns)
    }
    placed = [column for column in suite.columns if any(cell.published for cell in column.cells)]
    findings = _ranks(trained_here, placed) if placed else _better_and_worse(trained_here)
    return " ".join([opening, *findings, formats.margins_by_task(by_task)])


def _is_new(cell: Cell) -> bool:
    return bool(cell.contrast) and not cell.published


def _ranks(cells: dict[str, dict[str, Cell]], placed: list[Column]) -> Iterator[str]:
    """Of the user's pools, among the published ones. `cells` are by pool and task."""
    ranks = ranked_pools(placed, baselines_first=False)
    for pool in [pool for pool in ranks if cells[pool]][:MOST_NAMED]:
        found = "; ".join(f"{task}, {_verdict(cell)}" for task, cell in cells[pool].items())
        rank = f"{ranks.index(pool) + 1} of {len(ranks)}"
        yield f"{pool} ranks {rank} in the published tasks ({found})."


def _better_and_worse(cells: dict[str, dict[str, Cell]]) -> Iterator[str]:
    for verdict, pools in ("better", [*cells]), ("worse", [*reversed(cells)]):
        named = []
        for pool in pools:
            tasks = [t for t, cell in cells[pool].items() if cell.verdict == verdict]
            if marked := [formats.marked(task, cells[pool][task].marked_runs) for task in tasks]:
                named.append(f"{pool} on {', '.join(marked)}")
        if named:
            yield f"{verdict.capitalize()}: {formats.first_few(named, MOST_NAMED, '; ')}."


def warnings(suite: Suite) -> list[str]:
    found = [f"The task {task} has no result: {why}" for task, why in suite.missing.items()]
    for study in suite.tasks:
        remarks = [at_chance(study), *caveats.warnings(study), *caveats.failures(study)]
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
    def text(cell: Cell) -> str:
        accuracy = cell.accuracy.mean
        return "failed" if accuracy is None else f"{formats.percent(accuracy)}, {_verdict(cell)}"

    return _pools_by_tasks(suite, text)


def _pools_by_tasks(suite: Suite, text: Callable[[Cell], str]) -> Table:
    def shown(cell: Cell | None) -> str:
        return text(cell) + (PUBLISHED if cell.published else "") if cell else ""

    rows = [[p, *(shown(c.cell(p)) for c in suite.columns)] for p in ranked_pools(suite.columns)]
    return Table(["Pool", *(column.task for column in suite.columns)], rows)


def _verdict(cell: Cell) -> str:
    texts = columns.texts_of(cell)
    return ": ".join(filter(None, [texts["Verdict"], texts["Difference, points"]]))


def _points(column: Column) -> list[Point]:
    timed = (cell for cell in column.cells if cell.time_ratio.mean and cell.seeds)
    return [Point(cell.pool, cell.time_ratio, cell.accuracy) for cell in timed]


def _cost_table(suite: Suite) -> Table:
    def text(cell: Cell) -> str:
        time = f"{formats.ratio(r)}x" if (r := cell.time_ratio.mean) else formats.MISSING
        return f"{time}, {cell.parameters:,}" if cell.parameters else ""

    return _pools_by_tasks(suite, text)


def _unclear_table(suite: Suite) -> Table:
    rows = [
        [study.name, judged.candidate, formats.points_interval(judged.difference), needed]
        for study in suite.tasks
        for judged in study.contrasts
        if (needed := formats.needs(judged))
    ]
    return Table(["Task", "Pool", "Difference, points", "To settle it"], rows, text_columns=2)


def _measure_tables(suite: Suite) -> dict[str, list[Table]]:
    """By the measure's title, its verdicts as pools by tasks."""
    found: dict[str, dict[str, dict[str, str]]] = {}
    for study in suite.tasks:
        for measure, result in besides_primary(study.measures, study.primary).items():
            for pool, judged in study.by_candidate(result.contrasts).items():
                text = formats.verdict_and_difference(judged)
                found.setdefault(measure.title, {}).setdefault(pool, {})[study.name] = text
    tasks, pools = [study.name for study in suite.tasks], ranked_pools(suite.columns)
    tables = {}
    for title, texts in found.items():
        rows = [[p, *(texts[p].get(task, "") for task in tasks)] for p in pools if p in texts]
        tables[title] = Table(["Pool", *tasks], rows).in_parts(MOST_TASKS)
    return tables
