"""What qualifies a comparison's result. Many notes of one kind are merged into one."""

import math
from collections.abc import Iterator
from statistics import fmean, pstdev

from ..results.base import MIN_IMAGES
from ..results.study import Contrast, RunOutcome, Study
from . import formats, tuning
from .grouping import grouped
from .measures import decided, further_measures

LEVEL_GAIN = 0.01  # of accuracy over the last quarter of the epochs
MOST_NAMED = 3  # leaks and errors
UNSTABLE = 0.03  # a spread or a late fall in accuracy, unless a small test set explains it


def warnings(study: Study) -> list[str]:
    """What a reader must know before trusting any figure."""
    notes = []
    if leaks := study.data.leaks:
        groups = [formats.first_few(ids, MOST_NAMED, " = ") for ids in leaks]
        notes.append(
            f"Leak: the data's own splits share {formats.count(len(leaks), 'image')}, as identical "
            f"or nearly identical copies ({formats.first_few(groups, MOST_NAMED, '; ')}). Those "
            "copies were left out of training. All are in summary.json, under data.leaks."
        )
    if untrained := study.data.untrained:
        notes.append(
            f"No training image is of {formats.first_few(untrained, MOST_NAMED)}, so no run can "
            "get those test images right. Check the spelling of the class folders."
        )
    if blocked := [pool.name for pool in study.pools if pool.passes_gradient is False]:
        notes.append(
            f"No gradient passes through {formats.names(blocked)}, so the layers before it do not "
            "learn through it, and its scores are not those of a fully trained network."
        )
    return notes


def qualifications(study: Study) -> list[str]:
    notes = []
    if groups := study.data.test_groups:
        notes.append(
            f"The test images are in {formats.count(groups, 'group')}, by {study.data.grouped_by}, "
            "and the intervals are over those."
            + (" Set data.folds=5 to test on every group." if groups < MIN_IMAGES else "")
        )
    if folds := study.data.folds:
        notes.append(
            f"Each seed's score is over {folds} folds. Their training sets overlap, so the "
            "intervals are widened by Nadeau and Bengio's correction."
        )
    for kind in (not_converged, _unequal_runs, _corrected, failures, _untimed, tuning.notes):
        notes += kind(study)
    notes += [*decided(further_measures(study)), *_unstable(study), *_advice(study)]
    if len(study.environments) > 1:
        notes.append("The runs were made with different software or hardware, listed at the end.")
    return list(dict.fromkeys(notes))


def not_converged(study: Study) -> Iterator[str]:
    return _still_recovering(study) if study.pretrained else _still_learning(study)


def _still_learning(study: Study) -> Iterator[str]:
    runs = [run for pool in study.pools for seed in pool.seeds for run in seed.runs]
    last = sum(run.status == "done" and run.kept_epoch == run.epochs > 1 for run in runs)
    if study.data.validation and last > len(runs) / 2:
        yield (
            f"In {last} of {formats.count(len(runs), 'run')} the last epoch was the best, so the "
            "networks may still be learning. More --epochs may change the verdicts."
        )


def _still_recovering(study: Study) -> Iterator[str]:
    span, gains = math.ceil(study.epochs / 4), []
    for pool in (pool for pool in study.pools if pool.per_class):
        accuracy = [study.chance, *pool.curves.test_accuracy.mean]  # a new head starts at chance
        if (gain := (accuracy[-1] or 0) - (accuracy[-1 - span] or 0)) > LEVEL_GAIN:
            gains.append(f"{formats.quoted(pool.name)} ({formats.points(gain)} points)")
    if gains:
        yield (
            f"Not yet levelled off, by the gain over the last {formats.count(span, 'epoch')}: "
            f"{', '.join(gains)}. More --epochs may change the verdicts."
        )


def _unequal_runs(study: Study) -> Iterator[str]:
    """How the two pools of a contrast differ in size, in other settings, and in their seeds."""
    unequal = (c for c in study.contrasts if all(c.parameters) and len(set(c.parameters)) > 1)
    for (name, size), group in grouped(unequal, lambda c: (c.baseline, c.parameters[1])).items():
        others = "; ".join(f"{c.candidate} has {c.parameters[0]:,}" for c in group)
        yield f"Some models differ in size. Where {name} has {size:,} parameters, {others}."
    tuned = {"train.lr"} if study.tuning else set()  # which the main table shows

    def settings(contrast: Contrast) -> str:
        differing = contrast.other_differences.items()
        return "; ".join(f"{key} ({a} and {b})" for key, (a, b) in differing if key not in tuned)

    for listed, contrasts in grouped(study.contrasts, settings).items():
        if listed:
            yield f"The runs of {formats.pairs(contrasts)} differ in {listed}."
    by_seeds = grouped(study.contrasts, lambda c: ", ".join(map(str, c.unpaired_seeds)))
    for seeds, contrasts in by_seeds.items():
        if seeds and not study.max_seeds:
            pairs = formats.pairs(contrasts)
            yield f"Judging {pairs} leaves out seeds that they did not both finish: {seeds}."


def _corrected(study: Study) -> Iterator[str]:
    if lost := [c for c in study.contrasts if c.verdict == "unclear" and c.p < study.alpha]:
        yield (
            f"For {formats.pairs(lost)}, the interval excludes zero, but does not survive the "
            f"correction for {len(study.contrasts) + study.other_contrasts} contrasts at once."
        )


def failures(study: Study) -> Iterator[str]:
    for pool in study.pools:
        runs: list[RunOutcome] = [run for seed in pool.seeds for run in seed.runs]
        if study.tuning:
            runs = [run for setting in study.tuning[pool.name].tried for run in setting.runs]
        if failed := [run for run in runs if run.error]:
            first = {run.error: run.folder for run in reversed(failed)}
            errors = [f"{error} (see runs/{folder}/report.md)" for error, folder in first.items()]
            yield (
                f"{formats.count(len(failed), 'run')} of {pool.name} failed: "
                f"{formats.first_few(errors, MOST_NAMED, '; ')}."
            )


def _untimed(study: Study) -> Iterator[str]:
    for reason, names in grouped(study.untimed, study.untimed.get).items():
        yield f"There is no timing of {formats.names(names)}: {reason}"


def _unstable(study: Study) -> Iterator[str]:
    """More seeds would only average what a steadier recipe removes."""
    unclear = [c for c in study.contrasts if c.verdict == "unclear"]
    involved = {name for c in unclear for name in (c.candidate, c.baseline)}
    unstable = []
    for pool in (pool for pool in study.pools if pool.name in involved and pool.accuracies):
        mean, spread = fmean(pool.accuracies), pstdev(pool.accuracies)
        if max(spread, pool.late_fall) > max(
            UNSTABLE, 2 * math.sqrt(mean * (1 - mean) / study.data.test)
        ):
            unstable.append(pool)
    if unstable:
        is_constant = unstable[0].settings.get("train.schedule", "constant") == "constant"
        remedy = "train.schedule=linear" if is_constant else "a lower train.lr or more --epochs"
        yield (
            f"Training is unstable with {formats.names(pool.name for pool in unstable)}: the score "
            f"swings between epochs or seeds. Try {remedy} before more seeds."
        )


def _advice(study: Study) -> Iterator[str]:
    """One sentence on all unclear verdicts. The report's Accuracy table has the figures of each."""
    unclear = [c for c in study.contrasts if c.verdict == "unclear" and c.needs]
    limited = [
        c
        for c in unclear
        if c.limited_by_test_set
        or (c.needs and c.needs.limit == "test set" and not study.max_seeds)
    ]
    remedies = []
    if others := [contrast for contrast in unclear if contrast not in limited]:
        if study.out_of_budget:
            remedy = "repeat the command with more --budget"
        elif study.max_seeds:
            remedy = f"a new study needs max_seeds above {study.max_seeds}"
        else:
            remedy = "use --seeds auto"
        remedies.append(f"{formats.names(c.candidate for c in others)}, {remedy}")
    if limited:
        remedy = "get more images" if study.data.folds else "test on every image with data.folds=5"
        names = formats.names(contrast.candidate for contrast in limited)
        remedies.append(f"{names}, for which the test set is too small, {remedy}")
    if remedies:
        yield f"To settle {'; to settle '.join(remedies)}."
