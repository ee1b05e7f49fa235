"""Judge stored studies by today's rule and default margin, and write their reports again.

Usage: python scripts/judge_again.py FOLDER...

It needs no runs, and takes classification with fixed seeds. Only accuracy gets new intervals,
since a summary stores no other measure by image. Pictures of feature maps are left out.
"""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from publish import shrink

from poolbench.report.comparison import SUMMARY, write_comparison
from poolbench.report.study_evaluation import write_study_evaluation
from poolbench.results.study import (
    Cost,
    ForwardTime,
    Judged,
    MeasureResult,
    Snapshot,
    Study,
    StudyEvaluation,
)
from poolbench.study.summary import pool_verdict
from poolbench.time_ratios import in_faster_layouts
from poolbench.verdicts.rule import Difference, judge_together
from poolbench.verdicts.scores import Sampling, Scores

Table = tuple[Sequence[Judged], Callable[[Any], float | None]]  # and each baseline's score


def judge_stored(tables: Sequence[Table], undecided: int = 0) -> list[list[Any]]:
    """From their stored intervals and p values."""
    differences = {
        place: [
            Difference(c.candidate, c.baseline, score(c), c.difference, c.p, None, c.broken_runs)
            for c in contrasts
        ]
        for place, (contrasts, score) in enumerate(tables)
    }

    def updated(old: Judged, new: Judged) -> Judged:
        holds = (old.verdict, old.margin) == (new.verdict, new.margin)
        return old.model_copy(update=dict(new) | {"needs": old.needs if holds else None})

    verdicts = judge_together(differences, None, undecided).values()
    return [[*map(updated, old, new)] for (old, _), new in zip(tables, verdicts, strict=True)]


def judge_measures(results: Sequence[MeasureResult], undecided: int = 0) -> None:
    def table(result: MeasureResult) -> Table:
        return result.contrasts, lambda judged: result.pools[judged.baseline].mean

    for result, judged in zip(
        results, judge_stored([*map(table, results)], undecided), strict=True
    ):
        result.contrasts[:] = judged


def judge_classes(study: Study) -> None:
    def of_pair(pair: Any) -> Table:
        return pair.contrasts, lambda c: 1 - np.mean(pair.confusions[c.baseline].mean) / pair.images

    def of_groups(snapshot: Snapshot) -> Table:
        def recall(judged: Any) -> float:
            counts = np.array(snapshot.confusions[judged.baseline])
            rows = [study.data.classes.index(name) for name in judged.classes]
            return float(counts.diagonal()[rows].sum() / counts[rows].sum())

        return snapshot.groups, recall

    for tables in [*map(of_pair, study.pairs)], [*map(of_groups, study.snapshots)]:
        for (stored, _), judged in zip(tables, judge_stored(tables), strict=True):
            stored[:] = judged  # type: ignore[index]


def judge_studies(studies: list[Study], undecided: int = 0) -> list[Study]:
    """Under one correction, as the tasks of a suite. Accuracy is judged from the stored answers."""

    def accuracy(study: Study) -> list[Difference]:
        by_pool = {
            pool.name: {s.seed: s.correctness(study.data.test) for s in pool.seeds if s.correct}
            for pool in study.pools
        }
        broken = {pool.name: pool.broken_runs for pool in study.pools}
        scores = Scores(by_pool, Sampling(study.data.folds), broken)
        return scores.differences([(c.candidate, c.baseline) for c in study.contrasts])

    def area(study: Study) -> Table:
        levels = {pool.name: pool.area_under_curve.mean for pool in study.pools}
        return [c.convergence for c in study.contrasts], lambda judged: levels[judged.baseline]

    if any(study.data.test_groups for study in studies):
        sys.exit("A summary does not store its groups. Repeat the study's command.")
    verdicts = judge_together(dict(enumerate(map(accuracy, studies))), None, undecided).values()
    areas, total = judge_stored([*map(area, studies)], undecided), sum(map(len, verdicts))
    for name in {name for study in studies for name in study.measures}:
        judge_measures([s.measures[name] for s in studies if name in s.measures], undecided)
    judged_studies = []
    for study, on_accuracy, on_area in zip(studies, verdicts, areas, strict=True):
        judge_classes(study)
        contrasts = [
            old.model_copy(update=dict(new) | {"convergence": convergence})
            for old, new, convergence in zip(study.contrasts, on_accuracy, on_area, strict=True)
        ]
        changes = {
            "format_version": Study.model_fields["format_version"].default,
            "power": study.power or 0.8,
            "margin": None,
            "contrasts": contrasts,
            "other_contrasts": total + undecided - len(contrasts),
            "pools": [
                pool.model_copy(update={"verdict": pool_verdict(pool.name, contrasts)})
                for pool in study.pools
            ],
        }
        judged_studies.append(study.model_copy(update=changes))
    return judged_studies


def use_faster_layouts(study: Study) -> None:
    """Before 0.3.0, a pool's cost was its time in the training layout."""
    if not study.profile or study.profile.environment.poolbench not in ("0.1.0", "0.2.0"):
        return
    groups = {case.id: case.group for case in study.profile.cases}
    for place, pool in enumerate(study.pools):
        times = {}
        for part, case in filter(lambda item: item[1], pool.cost):
            if found := in_faster_layouts(study.profile, case.id, groups[case.id]):
                values = dict(found.case) | {"ratio_to_max": found.ratio}
                times[part] = ForwardTime.model_validate(values)
        study.pools[place] = pool.model_copy(update={"cost": Cost(**times)})


def main(folder: Path) -> None:
    [study] = judge_studies([Study.read(folder / SUMMARY)])
    use_faster_layouts(study)
    write_comparison(folder, study, {})
    for path in folder.glob("evaluation*.json"):
        found = StudyEvaluation.read(path)
        apart = ("accuracy", "balanced_accuracy", "consistency", "deformed_accuracy")
        judge_measures([result for name, result in found.measures.items() if name not in apart])
        for name in found.measures.keys() & apart:
            judge_measures([found.measures[name]])
        changes = {"margin": None, "format_version": study.format_version}
        write_study_evaluation(path.with_suffix(".md"), found.model_copy(update=changes))
    shrink(folder)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for argument in sys.argv[1:]:
        main(Path(argument))
