"""`poolbench.compare`."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import cast

from ..config import DEFAULT_CONFIG, packaged_configs
from ..config.tasks import list_tasks
from ..errors import InputError, RunError
from ..gates.accuracy import AccuracyBaseline, installed_software
from ..report.comparison import SUMMARY, comparison_output
from ..results.run import Run
from ..study.comparison import Comparison
from ..study.grid import grid_settings, is_tuned
from ..study.judging import Rule
from ..study.placement import Placement, RunNeeds, place, share_machine
from ..study.variants import labels_and_groups
from . import plan
from .arguments import (
    RESULTS,
    PathLike,
    Paths,
    Settings,
    as_list,
    as_path,
    check_baseline_is_kept,
    no_stale_ci_files,
    read_overrides,
    request_of,
    split_repeated,
    start,
)
from .command import command
from .plan import Plan
from .progress import Reporter
from .results import Study
from .runs import describe_failures, locked_output, train_steps
from .studies import conclude, config_to_compare, read_margin, share_among, write_study
from .suite import SuiteCall

_ABOUT_THE_REPORT = ("profile", "report", "description", "train.target", "contrasts", "more_")


@command
def compare(
    config: PathLike | Run | Sequence[PathLike | Run] | None = None,
    *,
    pools: str | Sequence[str] | None = None,
    seeds: int | Sequence[int] | None = None,
    versus: str | None = None,
    data: Paths = None,
    model: str | Sequence[str] | None = None,
    epochs: int | None = None,
    settings: Settings = None,
    out: PathLike | None = None,
    device: str = "auto",
    threads: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    plugins: Paths = None,
    baseline: PathLike | Study | None = None,
    margin: float | None = None,
    fail_on: str | None = None,
    dry_run: bool = False,
    quiet: bool = False,
) -> Study | Plan:
    """Train every pool on every seed, time the layers, and judge which pool is better.

    Args:
        config: A YAML file or a packaged config's name, by default `quickstart`. Or a list of
            finished runs or their folders, which are judged without training.
        pools: Such as `["max", "regularized,window=5"]`. The first is the baseline.
        seeds: A number of seeds, or a list of them.
        versus: The pool to judge all others against.
        data: A data set's name, a path, or `plugin:NAME`. A list makes a suite.
        model: A built-in or registered network, `timm:NAME` or `torchvision:NAME`. A list
            makes a suite, with a task for each combination with `data`.
        epochs: The most epochs to train for.
        settings: Any config keys, such as `{"train.lr": 1e-3}`.
        out: The output folder. The default is `results/NAME`.
        device: `cpu`, `cuda`, `cuda:N` or `mps`. The default is `cuda` if there is one.
        threads: The number of CPU threads, which the runs share.
        jobs: The number of runs to train at once. The default on a CPU is one a core.
        scheduler: The address of a Dask scheduler whose workers train the runs.
        plugins: Python files that register pools, networks or data sets, for this call alone.
        baseline: A `Study`, or its `summary.json`, to gate each pool's accuracy against.
        margin: The difference in points within which a pool is the `same`, and with `baseline`
            the loss that fails. The default is 0.5.
        fail_on: With `baseline`, "unclear" also fails what stays undecided.
        dry_run: Return the `Plan`, and do nothing else.
        quiet: Print neither the plan nor the progress.

    Returns:
        The `Study`, whose `gate.passed` has a gate's outcome, or for several tasks the `Suite`. If
        a run, a task or the timing failed, `RunError` is raised instead, with that as its `result`.

    Example:
        >>> study = poolbench.compare(pools=["max", "regularized"], seeds=3, epochs=2)
        >>> study.table()
    """
    baseline = None if baseline is None else as_path(baseline, "--baseline")
    source, folders = _config_or_runs(config)
    reporter, suffix = Reporter(quiet), "-gate" if baseline else ""

    def folder_for(name: str) -> Path:
        return as_path(out or RESULTS / f"{'runs-compared' if folders else name}{suffix}", "--out")

    # Until the config is read, the default folder is known only for the config's own study.
    outputs = (
        []
        if dry_run or (not out and (data or model))
        else [comparison_output(folder_for(Path(source).stem))]
    )
    with no_stale_ci_files(outputs, is_gate=bool(baseline)), ExitStack() as cleanup:
        code = start(threads, plugins)
        single, repeated = split_repeated(data=data, model=model)
        overrides = read_overrides(settings, pool=pools, seeds=seeds, epochs=epochs, **single)
        margin = read_margin(margin)
        if folders:
            several = dict.fromkeys(repeated, True)
            keys = [override.key.lower() for override in overrides]
            _refuse_training_options(keys, jobs=jobs, scheduler=scheduler, **several)
        tasks = list_tasks(source, overrides, repeated)
        if len(tasks) > 1 or (tasks and not baseline):
            if baseline or fail_on:
                raise InputError(
                    f"--{'baseline' if baseline else 'fail-on'}: a gate judges one study, and this "
                    "is a suite. Gate each task apart against its own folder, and leave out the "
                    "others with --set tasks.NAME=null."
                )
            call = SuiteCall.of(source, tasks, versus, out, reporter)
            call.check_folders()
            with place(jobs, scheduler, device, "fp32", threads, reporter.say) as where:
                # Only the config tells which it is, and most callers expect a study's fields.
                return cast(Study, call.run(where, code, versus, margin, jobs, threads, dry_run))

        request = request_of(source, list(tasks[0].overrides) if tasks else overrides, *tasks)
        output = comparison_output(folder_for(request.folder_name))
        outputs += [] if dry_run else [output]
        gate = _read_gate(baseline, margin, fail_on)
        check_baseline_is_kept(baseline, output.folder / SUMMARY)
        output.check()
        chosen, code = config_to_compare(request, versus), code.including(request.config)

        with place(jobs, scheduler, device, chosen.train.precision, threads, reporter.say) as where:
            if dry_run and not folders:
                tried = grid_settings(chosen)
                if lines := plan.describe_before_download(chosen, where.own_device, len(tried)):
                    count = len(tried) * len(chosen.seeds) * len(chosen.data.each_fold)
                    where = share_machine(where, jobs, threads, count, RunNeeds())
                    lines |= plan.describe_tuning(chosen, tried) | plan.describe_placement(where)
                    return reporter.show_plan(lines, chosen)
            if folders:
                comparison = Comparison.of_runs(
                    folders, chosen, versus, where.own_device, code, output.folder
                )
            else:
                software = installed_software() if gate else None
                comparison = Comparison.of_config(
                    chosen, versus, where, code, output.folder, software
                )
            if gate:
                gate.check(comparison)
            lines, steps = {}, comparison.steps
            if experiment := comparison.experiment:
                where = share_among(where, jobs, threads, [comparison])
                if not where.scheduler:
                    cleanup.callback(where.executor.stop)
                lines = plan.describe_time(experiment, steps, where)
            shown = reporter.show_plan(_describe(comparison, where) | lines, chosen)
            if dry_run:
                return shown
            name = "runs-compared" if folders else request.name
            study, failure = _carry_out(name, comparison, where, margin, gate, reporter)
    if failure:
        raise RunError(failure, study)
    return study


def _carry_out(
    name: str,
    comparison: Comparison,
    placement: Placement,
    margin: float,
    gate: AccuracyBaseline | None,
    reporter: Reporter,
) -> tuple[Study, str | None]:
    """Train, time, judge and report. Returns the study, and what failed in it."""
    with locked_output(comparison.out, reporter):
        runs = train_steps(comparison.steps, placement, reporter, is_tuned(comparison.config))
        outcome = conclude(name, comparison, runs, Rule(margin), reporter)
        study, variants = outcome.study, outcome.variants
        if gate:
            judged = gate.judge(study, *labels_and_groups(variants))
            study = study.model_copy(update={"gate": judged})
        write_study(comparison, study, variants)
    failure = describe_failures(runs) or outcome.timing_error
    return Study.of(study, path=comparison.out / SUMMARY), failure


def _config_or_runs(
    given: PathLike | Run | Sequence[PathLike | Run] | None,
) -> tuple[str, list[Path]]:
    listed = (one.folder if isinstance(one, Run) else one for one in as_list(given))
    names = [one if isinstance(one, str) else str(as_path(one, "config")) for one in listed]
    if len(names) == 1 and (names[0] in packaged_configs() or not Path(names[0]).is_dir()):
        return names[0], []
    if given is not None and not names:
        raise InputError("The list of runs to compare is empty. Give some, or a config.")
    return DEFAULT_CONFIG, [*map(Path, names)]


def _refuse_training_options(keys: list[str], **options: object) -> None:
    given = sorted(key for key in keys if not key.startswith(_ABOUT_THE_REPORT))
    given += [f"--{option}" for option, value in options.items() if value is not None]
    if given:
        raise InputError(
            f"{given[0]} cannot change runs that are already made. Drop it, or give a config."
        )


def _read_gate(
    baseline: PathLike | None, margin: float, fail_on: str | None
) -> AccuracyBaseline | None:
    if baseline is not None:
        path = Path(baseline)
        return AccuracyBaseline.read(path / SUMMARY if path.is_dir() else path, margin, fail_on)
    if fail_on is not None:
        raise InputError("--fail-on does nothing without --baseline. Add that.")
    return None


def _describe(comparison: Comparison, placement: Placement) -> plan.Lines:
    config, stored = comparison.config, comparison.stored
    if experiment := comparison.experiment:
        lines = plan.describe_training(experiment, comparison.steps, comparison.device)
        lines |= plan.describe_tuning(config, experiment.settings)
    else:
        lines = {
            "runs": ", ".join(f"{v.name} ({len(v.runs)} to reuse)" for v in stored),
            "data": stored[0].runs[0].data.name,
            "device": plan.describe_device(comparison.device),
        }
    timing = plan.describe_timing(comparison.cases, config.profile.processes)
    timing = "reused" if comparison.profile_path.exists() else timing
    return (
        lines | plan.describe_placement(placement) | {"timing": timing, "out": str(comparison.out)}
    )
