"""`poolbench.evaluate`."""

from collections.abc import Sequence
from typing import cast

import torch

from ..devices import choose_device
from ..errors import InputError
from ..executors import Executor
from ..measures import choose_measures
from ..measures.base import Measure
from ..models.source import check_same_code
from ..report import formats
from ..report.comparison import SUMMARY
from ..report.run import evaluation_output, write_evaluation
from ..report.study_evaluation import study_evaluation_output, write_study_evaluation
from ..report.suite import SUITE
from ..storage import locked, slug
from ..study.estimate import PROCESS_BYTES, WEIGHT_COPIES
from ..study.evaluation import StudyRuns, evaluate_study
from ..study.placement import Placement, RunNeeds, share_machine
from ..training import evaluation
from ..training.test_sets import TestSet, choose_test_set
from .arguments import PathLike, Paths, as_list, as_path, read_request, start
from .command import COMMAND, command
from .plan import Lines, Plan, describe_before_download, describe_device, describe_placement
from .progress import Reporter
from .results import Evaluation, Run, Study, StudyEvaluation, Suite, load
from .studies import read_margin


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
) -> Evaluation | Plan:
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
    given = _run_or_study(run)
    stored = StudyRuns.open(given) if isinstance(given, Study) else None
    if margin is not None and not stored:
        raise InputError("--margin: one run gets no verdict. Give a study's folder, or drop it.")
    runs = stored.every_run if stored else [cast(Run, given).require_finished()]
    first, chosen = runs[0], choose_measures(as_list(measures))
    margin = stored.study.margin if stored and margin is None else read_margin(margin)
    spec, device, reporter = first.spec, choose_device(device), Reporter(quiet)
    code = start(threads, [*getattr(given, "plugin_files", ()), *as_list(plugins)])
    for own in {own.spec.pool.label: own for own in runs}.values():
        check_same_code(own, code)
    source = None if data is None else read_request(None, None, data=data).config.data.source
    tested = spec.data.model_copy(update={"source": source or spec.data.source})
    config = spec.config.model_copy(update={"data": tested})
    if dry_run and (lines := describe_before_download(config, device, 1)):
        return reporter.show_plan(lines, config)

    test = choose_test_set(runs, source)
    # In the result's own folder, scores on different data sit side by side.
    suffix = "" if test.is_own or out else f"-{slug(test.dataset.name)}-{test.dataset.hash[:6]}"
    report = as_path(out or given.report.parent, "--out") / f"evaluation{suffix}.md"
    output = (study_evaluation_output if stored else evaluation_output)(report)
    output.check()
    where = Placement(Executor(), device, device, torch.get_num_threads())
    lines = {"run": f"{spec.title}, epoch {first.kept.epoch}"}
    if stored:
        memory = PROCESS_BYTES + WEIGHT_COPIES * 4 * (first.parameters or 0)
        needs = RunNeeds(memory + (first.peak_bytes or 0) + test.dataset.images.nbytes)
        where = share_machine(where, None, threads, len(runs), needs)
        lines = {"runs": f"{len(runs)} of {stored.study.name}"}
    lines |= {"network": f"{spec.model.name}, input {formats.size(first.data.image_shape)}"}
    lines |= _describe(test, chosen, where) | {"out": str(output.folder)}
    plan = reporter.show_plan(lines, config)
    if dry_run:
        return plan

    path = report.with_suffix(".json")
    if not stored:
        score = evaluation.evaluate(first, test, device, chosen, COMMAND.get())
        with locked(output.folder), output.replacing() as draft:
            write_evaluation(draft / report.name, score)
        return Evaluation.of(score, path=path)
    code = code.including(*(own.spec.config for own in runs))
    how = test, source, chosen, margin, device, code, where.executor, COMMAND.get()
    try:
        with reporter.progress("Scoring") as on_progress:
            found = evaluate_study(stored, *how, on_progress)
    finally:
        where.executor.stop()
    with locked(output.folder), output.replacing() as draft:
        write_study_evaluation(draft / report.name, found)
    # Only the folder tells which it is, and most callers expect the fields of one run's.
    return cast(Evaluation, StudyEvaluation.of(found, path=path))


def _run_or_study(given: Run | Study | PathLike) -> Run | Study:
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


def _describe(test: TestSet, measures: list[Measure], where: Placement) -> Lines:
    return {
        "data": f"{test.dataset.name}: {formats.count(len(test.rows), 'test image')}",
        **({"files": " ".join(test.dataset.notes)} if test.dataset.notes else {}),
        "measures": ", ".join(["accuracy", *(measure.name for measure in measures)]),
        "device": describe_device(where.device),
    } | describe_placement(where)
