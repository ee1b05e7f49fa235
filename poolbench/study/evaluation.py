"""All runs of a stored study, scored again and judged: on more measures, or on other data."""

from collections.abc import Callable
from concurrent.futures import as_completed
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Self

import numpy as np

from ..errors import InputError, RunError
from ..executors import Executor, Progress, WorkerDied
from ..measures import ACCURACY, BALANCED_ACCURACY
from ..measures.base import Answers, Measure
from ..plugins import Plugins, reload_plugins
from ..results.environment import Environment
from ..results.run import Run, is_run_folder
from ..results.study import Judged, MeasureResult, Study, StudyEvaluation
from ..training.evaluation import predict_test_set
from ..training.test_sets import TestSet, load_test_set
from .judging import Answered, Rule, correct_together, judge_measure


@dataclass(frozen=True)
class StudyRuns:
    study: Study
    runs: dict[str, dict[int, list[Run]]]  # by pool and finished seed, the runs of its folds

    @classmethod
    def open(cls, study: Study) -> Self:
        assert study.path
        folder = study.path.parent / "runs"

        def opened(name: str) -> Run:
            if Path(name).name != name or not is_run_folder(folder / name):
                raise InputError(
                    f"{folder / name} is missing, and with it the trained weights. A study needs "
                    "its runs in that folder: restore them, or copy them there."
                )
            return Run.open(folder / name).require_finished()

        runs = {
            pool.name: {
                seed.seed: [opened(run.folder) for run in seed.runs]
                for seed in pool.seeds
                if seed.accuracy is not None
            }
            for pool in study.pools
        }
        if not any(runs.values()):
            raise InputError(f"No run of {study.path.parent} finished. Repeat its command.")
        return cls(study, runs)

    @property
    def every_run(self) -> list[Run]:
        return [run for seeds in self.runs.values() for folds in seeds.values() for run in folds]


def evaluate_study(
    stored: StudyRuns,
    test: TestSet,
    source: str | None,
    measures: list[Measure],
    margin: float,
    device: str,
    plugins: Plugins,
    executor: Executor,
    command: str,
    on_progress: Callable[[int, int], None],
) -> StudyEvaluation:
    study, rows = stored.study, None if test.is_own else test.rows
    task = partial(_answer, source, rows, measures, device, plugins)
    futures = {}
    for run in stored.every_run:
        futures[run.folder] = executor.submit(partial(task, run.folder))
        on_progress(sum(future.done() for future in futures.values()), len(stored.every_run))
    for done, future in enumerate(as_completed(futures.values()), 1):
        if isinstance(how := future.exception(), WorkerDied):
            raise RunError(f"A worker {how} while it scored a run. Repeat with --threads 1.")
        future.result()
        on_progress(done, len(futures))
    answered: Answered = {
        pool: {seed: [futures[r.folder].result() for r in folds] for seed, folds in seeds.items()}
        for pool, seeds in stored.runs.items()
    }

    pairs = [(contrast.candidate, contrast.baseline) for contrast in study.contrasts]
    folds = next(folds for seeds in answered.values() for folds in seeds.values())
    # On other data, a seed's folds all answered the same images.
    grouped = [
        own.groups for own in (folds if test.is_own else folds[:1]) if own.groups is not None
    ]
    rule = Rule(margin, study.data.folds, groups=np.concatenate(grouped) if grouped else None)
    results: dict[str, MeasureResult] = {}
    for _, group in groupby([ACCURACY, BALANCED_ACCURACY, *measures], lambda m: m.family or m.name):
        family = list(group)
        # A suite's other tasks count too, as they do in the study's own correction.
        contrasts = (len(pairs) + study.other_contrasts) * len(family)
        shared = replace(rule, other_contrasts=contrasts - len(pairs))
        own = [judge_measure(m, answered, pairs, shared, not test.is_own) for m in family]
        corrected = correct_together([result.contrasts for result in own], margin, contrasts)
        for measure, result, judged in zip(family, own, corrected, strict=True):
            results[measure.name] = MeasureResult(pools=result.pools, contrasts=judged)
    if test.is_own and margin == study.margin:  # these stand as the study has judged them
        accuracy = [Judged(**dict(contrast)) for contrast in study.contrasts]
        results[ACCURACY.name] = results[ACCURACY.name].model_copy(update={"contrasts": accuracy})
        results |= {name: own for name, own in study.measures.items() if name in results}
    return StudyEvaluation(
        name=study.name,
        data=test.dataset.name,
        samples=study.data.test if test.is_own else len(test.rows),
        own_test_set=test.is_own,
        seen_in_training=test.seen,
        near_copies_checked=test.near_copies_checked,
        margin=margin,
        measures={name: result for name, result in results.items() if result.pools},
        command=command,
        environment=Environment.current(device),
    )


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
        return predict_test_set(run, replace(test, rows=rows), device, measures)[0]
    stored = Answers.of(run)
    missing = [measure for measure in measures if measure.scores(stored) is None]
    return replace(
        stored, arrays=stored.arrays | predict_test_set(run, test, device, missing)[0].arrays
    )
