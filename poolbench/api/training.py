"""`poolbench.train`."""

from dataclasses import replace

import torch

from ..config.data_names import PLUGIN_PREFIX
from ..devices import choose_device
from ..errors import InputError, RunError
from ..executors import Executor
from ..models.weights import pretrained_state
from ..report.run import run_output
from ..study.estimate import fit_to_machine, training_seconds
from ..study.placement import Placement
from ..study.plan import Experiment, plan_steps
from . import plan
from .arguments import PathLike, Paths, Settings, as_path, default_config, read_request, start
from .command import command
from .folders import RESULTS
from .plan import Plan
from .progress import Reporter
from .results import Run
from .runs import describe_failures, train_steps, write_report


@command
def train(
    config: PathLike | None = None,
    *,
    pool: str | list[str] | None = None,
    seed: int | None = None,
    fold: int | None = None,
    data: PathLike | None = None,
    model: str | None = None,
    epochs: int | None = None,
    settings: Settings = None,
    out: PathLike | None = None,
    device: str = "auto",
    threads: int | None = None,
    plugins: Paths = None,
    dry_run: bool = False,
    quiet: bool = False,
) -> Run | Plan:
    """Train one model, with one pool and one seed. A finished run is reused.

    Args:
        config: A YAML file or a packaged config's name. The default is as in `compare`.
        pool: Such as "seam" or "regularized,window=5". The default is the config's first.
        seed: The default is the config's first.
        fold: With `data.folds`, the fold to train, from 0.
        out: The run folder. The default is one under `results/NAME/runs`.
        data, model, epochs, settings, device, threads, plugins, dry_run, quiet: As in `compare`.

    Returns:
        The `Run`. If it failed, `RunError` is raised instead, with the run as its `result`.

    Example:
        >>> run = poolbench.train(pool="seam", seed=3, epochs=2)
        >>> run.accuracy, run.model()
    """
    code = start(threads, plugins)
    seeds = None if seed is None else [seed]
    request = read_request(
        config or default_config(data, model, settings),
        settings,
        dry_run,
        pool=pool,
        seed=seeds,
        data=data,
        model=model,
        epochs=epochs,
    )
    whole, reporter = request.config, Reporter(quiet)
    for key, values in (("pool", whole.pools), ("seed", whole.seeds)):
        if f"{key}s" in request.changed and len(values) > 1:
            raise InputError(
                f"--{key}: train takes one {key}. Use `poolbench compare` for several."
            )
    if fold is not None and fold not in whole.data.each_fold:
        raise InputError(f"--fold: there is no fold {fold}. Set data.folds, and count from 0.")
    first = {"pools": whole.pools[:1], "seeds": whole.seeds[:1], "max_seeds": None}
    one = whole.model_copy(update=first | {"contrasts": [], "more_contrasts": []})
    device = choose_device(device, one.train.precision)
    if one.data.source.startswith(PLUGIN_PREFIX):  # the only thing that a child process checks
        code = code.including(one)

    if dry_run and (lines := plan.describe_before_download(one, device, 1)):
        return reporter.show_plan(lines, one)
    experiment = Experiment.of(one, device, code)
    job = experiment.jobs(RESULTS / request.folder_name / "runs")[fold or 0]
    [step] = plan_steps(
        [replace(job, path=as_path(out, "--out")) if out else job], compare_with_others=not out
    )
    run_output(step.job.path).check()
    lines = plan.describe_training(experiment, [step], device) | {"out": str(step.job.path)}
    here = Placement(Executor(), device, device, torch.get_num_threads())
    here = fit_to_machine(here, None, threads, [(experiment, [step])])
    lines |= plan.describe_placement(here)
    lines |= plan.describe_seconds(training_seconds(experiment, [step], here))
    shown = reporter.show_plan(lines, one)
    if dry_run:
        return shown

    if one.model.pretrained and step.action != "reuse":
        pretrained_state(one.model)  # so that a failed download is an error, and not a failed run
    [stored] = train_steps([step], here, reporter)
    write_report(stored, figures=True, pictures=one.report.pictures)
    run = Run.of(stored).with_plugins(code.paths)
    if failure := describe_failures([run]):
        raise RunError(failure, run)
    return run
