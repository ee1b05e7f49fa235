"""`poolbench.evaluate`."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import torch

from ..devices import choose_device
from ..errors import InputError
from ..executors import Executor
from ..measures import ACCURACY, BALANCED_ACCURACY, choose_measures
from ..measures.base import Measure
from ..models.source import check_same_code
from ..report import formats
from ..report.comparison import SUMMARY
from ..report.run import evaluation_output, write_evaluation
from ..report.study_evaluation import study_evaluation_output, write_study_evaluation
from ..report.suite import SUITE
from ..results.environment import Environment
from ..results.measures import PRIMARY
from ..storage import digest, locked, slug
from ..study.estimate import PROCESS_BYTES, WEIGHT_COPIES
from ..study.evaluation import answer_runs, finished_variants, judge_answers
from ..study.placement import Placement, RunNeeds, share_machine
from ..training.evaluation import score_of
from ..training.test_sets import TestSet, choose_test_set
from ..verdicts.rule import read_margin
from .arguments import PathLike, Paths, as_list, as_path, read_source, start
from .command import COMMAND, command
from .plan import Lines, Plan, describe_before_download, describe_device, describe_placement
from .progress import Reporter
from .results import Evaluation, Run, Study, StudyEvaluation, Suite, load


@command
def evaluate(
    run: Run | Study | PathLike,
    *,
    data: PathLike | None = None,
    measures: str | Sequence[str] | None = None,
    margin: float | None = None,
    out: PathLike | None = None,
    device: str = "auto",
    threads: int | None = None,
    plugins: Paths = None,
    dry_run: bool = False,
    quiet: bool = False,
) -> Evaluation | StudyEvaluation | Plan:
    """Score a trained run, or score and judge all runs of a study. Nothing is trained.

    Args:
        run: A `Run` or a `Study`, or its folder.
        data: Other data with the same classes. Images that a run learnt from are left out.
        measures: Those to take beside accuracy, such as `["noise", "consistency"]` or
            `"corruptions"`. The default is all.
        margin: For a study, as in `compare`. The default is the study's own.
        out: The folder for the report. The default is the run's or the study's.
        device, threads, plugins, dry_run, quiet: As in `compare`.

    Returns:
        The `Evaluation`, or for a study the `StudyEvaluation`.

    Example:
        >>> poolbench.evaluate("my-run", data="photos/").accuracy
        >>> poolbench.evaluate("results/quickstart", measures="corruptions").table()
    """
    given = run_or_study(run)
    study = given if isinstance(given, Study) else None
    if margin is not None and not study:
        raise InputError("--margin: one run gets no verdict. Give a study's folder, or drop it.")
    variants = finished_variants(study) if study else []
    runs = [one for variant in variants for one in variant.runs]
    if isinstance(given, Run):
        runs.append(given.require_finished())
    first, chosen = runs[0], choose_measures(as_list(measures), runs[0].data.objective)
    margin = study.margin if study and margin is None else read_margin(margin)
    spec, device, reporter = first.spec, choose_device(device), Reporter(quiet)
    code = start(threads, [*getattr(given, "plugin_files", ()), *as_list(plugins)])
    for one in {one.spec.pool.label: one for one in runs}.values():
        check_same_code(one, code)
    source = read_source(data)
    tested = spec.data.model_copy(update={"source": source or spec.data.source})
    config = spec.config.model_copy(update={"data": tested})
    if dry_run and (lines := describe_before_download(config, device, 1)):
        return reporter.show_plan(lines, config)

    test = choose_test_set(runs, source)
    subject = digest([sorted(one.folder.name for one in runs), test.dataset.hash])
    folder = as_path(out or given.report.parent, "--out")
    report = _report_path(folder, folder == given.report.parent, test, subject, chosen)
    output = (study_evaluation_output if study else evaluation_output)(report)
    output.check()
    placement = Placement(Executor(), device, device, torch.get_num_threads())
    lines = {"run": f"{spec.title}, epoch {first.kept.epoch}"}
    if study:
        memory = PROCESS_BYTES + WEIGHT_COPIES * 4 * (first.parameters or 0)
        needs = RunNeeds(memory + (first.peak_bytes or 0) + test.dataset.images.nbytes)
        placement = share_machine(placement, None, threads, len(runs), needs)
        lines = {"runs": f"{len(runs)} of {study.name}"}
    lines |= {"network": f"{spec.model.name}, input {formats.size(first.data.image_shape)}"}
    lines |= _describe(test, chosen, placement) | {"out": str(output.folder)}
    plan = reporter.show_plan(lines, config)
    if dry_run:
        return plan

    code = code.including(*(one.spec.config for one in runs))
    with reporter.progress("Scoring") as on_progress:
        answers = answer_runs(runs, test, source, chosen, placement, code, on_progress)
    about = {
        "data": test.dataset.name,
        "own_test_set": test.is_own,
        "seen_in_training": test.seen,
        "near_copies_checked": test.near_copies_checked,
        "subject": subject,
        "command": COMMAND.get(),
        "environment": Environment.current(device),
        "path": report.with_suffix(".json"),
    }
    result: Evaluation | StudyEvaluation
    if study:
        judged = judge_answers(study, variants, answers, test.is_own, chosen, margin)
        samples = study.data.test if test.is_own else len(test.rows)
        about |= {"name": study.name, "samples": samples, "margin": margin}
        result = StudyEvaluation.model_validate(about | {"measures": judged})
    else:
        score = score_of(first, answers[first.folder], [BALANCED_ACCURACY, *chosen])
        about["test_hash"] = test.dataset.hash_of(test.rows)
        result = Evaluation.model_validate(dict(score) | about)
    with locked(output.folder), output.replacing() as draft:
        if isinstance(result, StudyEvaluation):
            write_study_evaluation(draft / report.name, result)
        else:
            write_evaluation(draft / report.name, result)
    return result


def _report_path(
    folder: Path, is_results_folder: bool, test: TestSet, subject: str, measures: list[Measure]
) -> Path:
    """An evaluation replaces only one of the same runs and data that has no other measures."""
    names = {measure.name for measure in (ACCURACY, BALANCED_ACCURACY, *measures)}
    stem = "evaluation"
    if is_results_folder and not test.is_own:
        stem += f"-{slug(test.dataset.name)}-{test.dataset.hash[:6]}"
    with suppress(InputError):  # there is none, or the folder's check reports it
        earlier = load(folder / f"{stem}.json")
        if isinstance(earlier, Evaluation | StudyEvaluation):
            is_same = earlier.subject == subject or (not earlier.subject and is_results_folder)
            if not is_same or not names >= earlier.measures.keys():
                what = "-".join(m.name for m in measures) if is_same else test.dataset.name
                stem += f"-{slug(what)[:32]}-{digest([subject, sorted(names)])[:6]}"
    return folder / f"{stem}.md"


def run_or_study(given: Run | Study | PathLike) -> Run | Study:
    if isinstance(given, Run | Study):
        return given
    path = as_path(given, "run")
    if not any((path / name).exists() for name in (SUMMARY, SUITE)) and not path.is_file():
        return Run.open(path)
    if isinstance(found := load(path), Suite):
        raise InputError(
            f"{path} holds a suite. Give one task's folder, such as {found.tasks[0].report.parent}."
        )
    if not isinstance(found, Run | Study):
        raise InputError(f"{path} is neither a run nor a study. Give the folder of one.")
    return found.model_copy(update={"path": path / SUMMARY}) if path.is_dir() else found


def _describe(test: TestSet, measures: list[Measure], placement: Placement) -> Lines:
    return {
        "data": f"{test.dataset.name}: {formats.count(len(test.rows), 'test image')}",
        **({"files": " ".join(test.dataset.notes)} if test.dataset.notes else {}),
        "measures": ", ".join([PRIMARY[test.dataset.objective], *(m.name for m in measures)]),
        "device": describe_device(placement.device),
    } | describe_placement(placement)
