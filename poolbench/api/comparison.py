"""`poolbench.compare`."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from ..config import AUTO_CONFIG, DEFAULT_CONFIG, packaged_configs
from ..config.loading import Override
from ..config.schema import ORIGINAL, Config
from ..config.spelling import match_name
from ..config.tasks import Task, list_tasks
from ..errors import InputError, RunError
from ..executors import Executor
from ..gates.accuracy import AccuracyBaseline
from ..report.comparison import SUMMARY, comparison_output
from ..report.suite import SUITE
from ..results.run import Run
from ..study.budget import Budget
from ..study.placement import place
from ..study.published import place_among_published, published_table
from ..study.suite import PublishedRows
from ..verdicts.rule import read_margin
from .arguments import (
    PathLike,
    Paths,
    Settings,
    StudyRequest,
    as_list,
    as_path,
    check_baseline_is_kept,
    default_config,
    no_stale_ci_files,
    read_overrides,
    request_of,
    split_repeated,
    start,
)
from .command import command
from .folders import RESULTS, RUNS_COMPARED, default_folder_name, runs_folder_name
from .plan import Plan
from .progress import Reporter
from .results import Study, Suite
from .tasks import Tasks

FIXED_SEEDS = 5  # in place of rounds
_ABOUT_THE_REPORT = ("profile", "report", "description", "train.target", "contrasts", "more_")


@command
def compare(
    config: PathLike | Run | Sequence[PathLike | Run] | None = None,
    *,
    pools: str | Sequence[str] | None = None,
    seeds: int | Sequence[int] | str | None = None,
    budget: str | float | None = None,
    versus: str | None = None,
    data: Paths = None,
    model: str | Sequence[str] | None = None,
    epochs: int | None = None,
    settings: Settings = None,
    no_timing: bool = False,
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
) -> Study | Suite | Plan:
    """Train every pool on every seed, time the layers, and judge which pool is better.

    Args:
        config: A YAML file or a packaged config's name. The default is `auto` with `data` and no
            `model`, and otherwise `quickstart`. Or a list of finished runs or their folders, which
            are judged without training.
        pools: Such as `["max", "regularized,window=5"]`. The first is the baseline.
        seeds: A number of seeds, a list of them, or "auto" to add seeds until there are verdicts.
        budget: With "auto", start no round that would end after "90s", "10m", "2h" or so many
            seconds. A repeated call with more time goes on from there.
        versus: The pool to judge all others against.
        data: A data set's name, a path, or `plugin:NAME`. A list makes a suite.
        model: A built-in or registered network, `timm:NAME` or `torchvision:NAME`. A list
            makes a suite, with a task for each combination with `data`.
        epochs: The most epochs to train for.
        settings: Any config keys, such as `{"train.lr": 1e-3}`.
        no_timing: Do not time the layers and the networks.
        out: The output folder. The default is `results/NAME`.
        device: `cpu`, `cuda`, `cuda:N` or `mps`. The default is `cuda` if there is one.
        threads: The number of CPU threads, which the runs share.
        jobs: The number of runs to train at once. The default on a CPU is one a core.
        scheduler: The address of a Dask scheduler whose workers train the runs.
        plugins: Python files that register pools, networks or data sets, for this call alone.
        baseline: A `Study`, or its `summary.json`, to gate each pool's accuracy against.
        margin: The difference in points within which a pool is the `same`, and with `baseline`
            the loss that fails. The default is a tenth of the baseline's error, and at most 0.5.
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
    deadline = Budget.read(budget)
    source, run_folders = _config_or_runs(
        default_config(data, model, settings) if config is None else config
    )
    reporter, suffix = Reporter(quiet), "-gate" if baseline else ""

    def folder_for(name: str) -> Path:
        name = runs_folder_name(run_folders[0]) if run_folders else name
        return as_path(out or RESULTS / f"{name}{suffix}", "--out")

    # Until the config is read, the default folder is known only for the config's own study.
    is_known = not dry_run and (out or not (data or model))
    outputs = [comparison_output(folder_for(Path(source).stem))] if is_known else []
    with no_stale_ci_files(outputs, is_gate=bool(baseline)), ExitStack() as cleanup:
        code = start(threads, plugins)
        single, repeated = split_repeated(data=data, model=model)
        overrides = read_overrides(settings, pool=pools, seeds=seeds, epochs=epochs, **single)
        overrides += read_overrides(None, **{"no-timing": False}) if no_timing else []
        margin = read_margin(margin)
        if run_folders:
            _refuse_training_options(
                overrides, jobs=jobs, scheduler=scheduler, budget=budget, **repeated
            )
        listed = list_tasks(source, overrides, repeated)
        is_suite = len(listed) > 1 or bool(listed and not baseline)
        if is_suite and (baseline or fail_on):
            raise InputError(
                f"--{'baseline' if baseline else 'fail-on'}: a gate judges one study, and this is "
                "a suite. Gate each task apart against its own folder, and leave out the others "
                "with --set tasks.NAME=null."
            )
        if is_suite:
            source = source if Path(source).is_file() else match_name(source, packaged_configs())
            name, configs, is_own = _read_suite(source, listed, versus, dry_run)
            folder_name = (
                ""
                if out
                else default_folder_name(name, name, [*configs.values()], is_own, is_suite)
            )
        else:
            task = listed[0] if listed else None
            request = request_of(source, [*task.overrides] if task else overrides, task, dry_run)
            name = RUNS_COMPARED if run_folders else request.name
            configs = {name: _config_to_compare(request, versus)}
            folder_name = "" if out or run_folders else request.folder_name
        if budget is not None and not any(config.max_seeds for config in configs.values()):
            raise InputError("--budget: it limits the rounds of --seeds auto. Add that.")
        gate = _read_gate(baseline, margin, fail_on)
        configs = {task: _without_idle_rounds(one, bool(gate)) for task, one in configs.items()}
        tasks = Tasks(name, configs, is_suite, folder_for(folder_name), reporter, gate)
        outputs += [] if dry_run else tasks.outputs[:1]
        check_baseline_is_kept(baseline, tasks.out / SUMMARY)
        for output in tasks.outputs:
            output.check()

        placement = cleanup.enter_context(place(jobs, scheduler, device, threads, reporter.say))
        tasks.prepare(placement, code, versus, run_folders, dry_run)
        published = _published_rows(source, tasks)
        placement = tasks.share_machine(placement, jobs, threads)
        if dry_run and not any(c.plugins.source for c in tasks.comparisons.values()):
            # Trial steps need workers only for a user's code, which might crash this process.
            placement = replace(placement, executor=Executor())
        if not placement.scheduler:
            cleanup.callback(placement.executor.stop)
        plan = reporter.show_plan(tasks.describe(placement), next(iter(configs.values())))
        if dry_run:
            return plan.model_copy(update={"tasks": configs if is_suite else None})
        stored, failures = tasks.carry_out(placement, margin, published, deadline)

    result: Study | Suite = Study.of(stored.tasks[0], path=tasks.out / SUMMARY)
    if is_suite:
        result = Suite.of(stored, path=tasks.out / SUITE).with_task_paths()
    if failures:
        raise RunError("\n".join(failures), result)
    return result


def _read_suite(
    source: str, tasks: list[Task], versus: str | None, dry_run: bool
) -> tuple[str, dict[str, Config], bool]:
    """Its name, each task's config, and whether all have the config's own data and networks."""
    configs, is_own = dict[str, Config](), True
    for task in tasks:
        try:
            request = request_of(source, list(task.overrides), task, dry_run)
            config = _config_to_compare(request, versus)
        except InputError as error:
            raise InputError(f"In the task {task.name}: {error}") from None
        if same := next((name for name in configs if configs[name] == config), None):
            raise InputError(
                f"The tasks {same} and {task.name} are the same, and would count twice. To "
                f"change one task alone, write --set tasks.NAME.KEY=VALUE."
            )
        configs[task.name], is_own = config, is_own and request.is_own
    name = "suite" if source in (DEFAULT_CONFIG, AUTO_CONFIG) else Path(source).stem
    return name, configs, is_own


def _config_to_compare(request: StudyRequest, versus: str | None) -> Config:
    """A timm or torchvision network as it is comes first, unless another baseline is named."""
    config = request.config
    if "train.lr" in request.changed and config.tune.lr:
        raise InputError(
            "train.lr would be ignored, since the config has tune.lr. Set that instead, "
            "or add --set 'tune.lr=[]'."
        )
    if not config.model.is_from_library or versus or config.contrasts:
        return config
    first = [text for text in config.pools if text.partition(",")[0].lower() == ORIGINAL]
    others = [text for text in config.pools if text not in first]
    return config.model_copy(update={"pools": [*(first or [ORIGINAL]), *others]})


def _without_idle_rounds(config: Config, is_gate: bool) -> Config:
    """Rounds follow the contrasts between pools, and would stop before a gate could fail."""
    if not config.max_seeds or (len(config.pools) > 1 and not is_gate):
        return config
    return config.model_copy(update={"seeds": config.seeds[:FIXED_SEEDS], "max_seeds": None})


def _published_rows(source: str, tasks: Tasks) -> PublishedRows:
    if not tasks.is_suite or not (table := published_table(source)):
        return PublishedRows()
    packaged = {
        task.name: request_of(source, [], task).config for task in list_tasks(source, [], {})
    }
    return place_among_published(table, packaged, tasks.comparisons)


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


def _refuse_training_options(overrides: list[Override], **options: object) -> None:
    keys = (override.key.lower() for override in overrides)
    given = sorted(key for key in keys if not key.startswith(_ABOUT_THE_REPORT))
    given += [f"--{option}" for option, value in options.items() if value is not None]
    if given:
        raise InputError(
            f"{given[0]} cannot change runs that are already made. Drop it, or give a config."
        )


def _read_gate(
    baseline: PathLike | None, margin: float | None, fail_on: str | None
) -> AccuracyBaseline | None:
    if baseline is not None:
        path = Path(baseline)
        return AccuracyBaseline.read(path / SUMMARY if path.is_dir() else path, margin, fail_on)
    if fail_on is not None:
        raise InputError("--fail-on does nothing without --baseline. Add that.")
    return None
