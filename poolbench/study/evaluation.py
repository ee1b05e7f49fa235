"""Stored runs, scored again and judged: on more measures, or on other data."""

from collections.abc import Callable
from concurrent.futures import as_completed
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np

from ..errors import InputError, RunError
from ..executors import Progress, WorkerDied
from ..measures import ACCURACY, BALANCED_ACCURACY
from ..measures.base import Answers, Measure
from ..measures.scoring import Answered
from ..plugins import Plugins, reload_plugins
from ..results.run import Run, is_run_folder
from ..results.study import MeasureResult, Study
from ..training.evaluation import predict_test_set
from ..training.test_sets import TestSet, load_test_set
from ..verdicts.rule import Difference, judge_together
from .placement import Placement
from .variants import Variant


def finished_variants(study: Study) -> list[Variant]:
    """Each pool with the runs of its finished seeds, from the study's folder."""
    if not any(pool.accuracies for pool in study.pools):
        raise InputError("No run of the study finished. Repeat its command.")
    variants = []
    for pool in study.pools:
        seeds = (seed for seed in pool.seeds if seed.accuracy is not None)
        runs = [open_run(study, run.folder) for seed in seeds for run in seed.runs]
        variants.append(Variant(pool.name, runs))
    return variants


def open_run(study: Study, name: str) -> Run:
    assert study.path
    folder = study.path.parent / "runs" / name
    if Path(name).name != name or not is_run_folder(folder):
        raise InputError(
            f"{folder} is missing, and with it the trained weights. A study needs "
            "its runs in that folder: restore them, or copy them there."
        )
    return Run.open(folder).require_finished()


def answer_runs(
    runs: list[Run],
    test: TestSet,
    source: str | None,
    measures: list[Measure],
    placement: Placement,
    plugins: Plugins,
    on_progress: Callable[[int, int], None],
) -> dict[Path, Answers]:
    """By run folder."""
    rows = None if test.is_own else test.rows
    task = partial(_answer, source, rows, measures, placement.device, plugins)
    futures = {}
    try:
        for run in runs:
            futures[run.folder] = placement.executor.submit(partial(task, run.folder))
            on_progress(sum(future.done() for future in futures.values()), len(runs))
        for done, future in enumerate(as_completed(futures.values()), 1):
            if isinstance(death := future.exception(), WorkerDied):
                raise RunError(f"A worker {death} while it scored a run. Repeat with --threads 1.")
            future.result()
            on_progress(done, len(futures))
    finally:
        placement.executor.stop()
    return {folder: future.result() for folder, future in futures.items()}


def judge_answers(
    study: Study,
    variants: list[Variant],
    answers: dict[Path, Answers],
    is_own_test_set: bool,
    measures: list[Measure],
    margin: float | None,
) -> dict[str, MeasureResult]:
    broken = {pool.name: pool.broken_runs for pool in study.pools}
    by_pool = {v.name: v.answers(lambda run: answers[run.folder]) for v in variants}
    answered = Answered(by_pool, broken, study.data.folds, not is_own_test_set, study.max_seeds)
    contrasts = [(contrast.candidate, contrast.baseline) for contrast in study.contrasts]
    results: dict[str, MeasureResult] = {}
    for _, family in groupby(
        [ACCURACY, BALANCED_ACCURACY, *measures], lambda m: m.family or m.name
    ):
        scores = {measure.name: answered.scores(measure) for measure in family}
        tables = {name: table.differences(contrasts) for name, table in scores.items()}
        # A suite's other tasks count too: as they were judged, or else as undecided contrasts.
        known = [
            p for name in scores if is_own_test_set for p in study.other_p_values.get(name, [])
        ]
        tables["other tasks"] = [Difference("", "", None, p=p) for p in known]
        verdicts = judge_together(tables, margin, study.other_contrasts * len(scores) - len(known))
        results |= {name: scores[name].result(verdicts[name]) for name in scores}
    named = {study.primary: results.pop(ACCURACY.name)} | results
    return {name: result for name, result in named.items() if result.pools}


def _answer(
    source: str | None,
    rows: np.ndarray | None,
    measures: list[Measure],
    device: str,
    plugins: Plugins,
    folder: Path,
    _: Progress,
) -> Answers:
    """On `rows` of other data, or else on the run's own test set, where stored arrays serve."""
    reload_plugins(plugins)
    run = Run.open(folder)
    test = load_test_set(run, source)
    if rows is not None:
        return predict_test_set(run, replace(test, rows=rows), device, measures)
    stored = Answers.of(run)
    missing = [measure for measure in measures if measure.scores(stored) is None]
    fresh = predict_test_set(run, test, device, missing)
    return replace(stored, arrays=fresh.arrays | stored.arrays)
