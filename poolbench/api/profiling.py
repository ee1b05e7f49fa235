"""`poolbench.profile`."""

from collections.abc import Sequence
from contextlib import ExitStack

from ..config import DEFAULT_CONFIG
from ..config.schema import Config
from ..devices import choose_device
from ..errors import InputError
from ..gates.against import AgainstOldCode
from ..gates.baseline import AgainstStoredProfile
from ..gates.history import HistoryFolder
from ..gates.speed import SpeedCheck, SpeedGateOptions, select_pools
from ..report import formats
from ..report.folder import CI_FILES, Output, figure_patterns
from ..report.timing import write_profile
from ..storage import locked
from ..study.plan import Experiment
from ..timing.cases import Case, list_cases, listed_inputs, validate_layouts
from ..timing.profile import measure
from . import plan
from .arguments import (
    PathLike,
    Paths,
    Settings,
    as_list,
    as_path,
    check_baseline_is_kept,
    no_stale_ci_files,
    read_request,
    start,
)
from .command import COMMAND, command
from .folders import RESULTS
from .plan import Plan
from .progress import Reporter
from .results import Profile

PROFILE = "profile.json"


@command
def profile(
    config: PathLike | None = None,
    *,
    pools: str | Sequence[str] | None = None,
    shapes: str | Sequence[str | tuple[int, ...]] | None = None,
    kernel: int | None = None,
    stride: int | None = None,
    dtype: str | None = None,
    data: PathLike | None = None,
    model: str | None = None,
    settings: Settings = None,
    out: PathLike | None = None,
    device: str = "auto",
    threads: int | None = None,
    plugins: Paths = None,
    against: PathLike | None = None,
    against_plugins: Paths = None,
    baseline: PathLike | Profile | None = None,
    threshold: str | float | None = None,
    memory_threshold: str | float | None = None,
    fail_on: str | None = None,
    history: PathLike | None = None,
    commit: str | None = None,
    dry_run: bool = False,
    quiet: bool = False,
) -> Profile | Plan:
    """Time pooling layers alone and, given a config, in its network. Optionally gate their speed.

    Args:
        config: A YAML file or a packaged config's name. The default is `layers`, or with `model`,
            `quickstart`.
        shapes: The inputs to time the layers on, such as `["32x64x56x56"]`.
        kernel, stride: Those of every pool. The default stride is the kernel.
        dtype: `float32`, `float16`, `bfloat16` or `float64`.
        out: The output folder. The default is `results/NAME-profile`, or `-gate`.
        against: Another Python interpreter, whose poolbench is timed in turns with this one.
        against_plugins: The old versions of `plugins`, which are timed in turns with them.
        baseline: A `Profile`, or its `profile.json`, to gate against.
        threshold: The slowdown that fails a gate, such as "10%", which is the default.
        memory_threshold: The growth of peak memory that fails a gate. The default is "10%".
        fail_on: "unclear" also fails the cases that stay undecided.
        history: A folder to add the result to. The report plots all that it holds.
        commit: The commit to record in `history`. The default is git's HEAD.
        pools, data, model, settings, device, threads, plugins, dry_run, quiet: As in `compare`.

    Returns:
        The `Profile`. For a gate, `gate.passed` has the outcome, and `gate.too_noisy` says that
        a slowdown could neither be shown nor ruled out.

    Example:
        >>> poolbench.profile(pools=["max", "blur"], shapes=["32x64x56x56"], kernel=2).table()
    """
    source, reporter = config or (DEFAULT_CONFIG if model else "layers"), Reporter(quiet)
    is_gate = bool(against or against_plugins or baseline)

    def output_for(name: str) -> Output:
        folder = as_path(out or RESULTS / f"{name}-{'gate' if is_gate else 'profile'}", "--out")
        figures = figure_patterns("throughput", *(f"history-{'[0-9]' * n}" for n in (1, 2, 3)))
        return Output(folder / "report.md", "profile", [PROFILE, *CI_FILES, *figures])

    # Until the config is read, the default folder is known only for the config's own study.
    is_known = not dry_run and (out or not (data or model))
    outputs = [output_for(as_path(source, "config").stem)] if is_known else []
    with no_stale_ci_files(outputs, is_gate):
        code = start(threads, plugins)
        cases = [
            {"shape": formats.size(s) if isinstance(s, tuple | list) else s}
            for s in as_list(shapes)
        ]
        dtype = None if dtype is None else str(dtype).removeprefix("torch.")
        sizes = {"kernel": kernel, "stride": stride}
        request = read_request(
            source,
            settings,
            dry_run,
            pool=pools,
            shape=cases or None,
            dtype=dtype,
            data=data,
            model=model,
            **sizes,
        )
        output = output_for(request.folder_name)
        outputs += [] if dry_run else [output]
        stored = None if baseline is None else as_path(baseline, "--baseline")
        stored = stored / PROFILE if stored and stored.is_dir() else stored
        gate = SpeedGateOptions(
            against, as_list(against_plugins), stored, threshold, memory_threshold, fail_on
        )
        if commit is not None and history is None:
            raise InputError("--commit does nothing without --history. Add that.")
        record = HistoryFolder.of(as_path(history, "--history"), commit) if history else None
        chosen = _with_sizes(request.config, kernel, stride)
        in_network = chosen.profile.model or not chosen.profile.cases
        if data and not in_network:
            raise InputError(
                "--data: only a network needs data. Add a config: poolbench profile quickstart"
            )
        device = choose_device(device, chosen.train.precision)
        chosen = select_pools(gate, chosen) if gate.is_on else chosen
        code, inputs = code.including(chosen), listed_inputs(chosen, device)
        needs_data = dry_run and in_network
        if needs_data and (
            early := plan.describe_before_download(chosen, device, len(chosen.pools))
        ):
            return reporter.show_plan(early, chosen)

        experiment = Experiment.of(chosen, device, code) if in_network else None
        subjects = experiment.subjects if experiment else []
        timed = list_cases(chosen.profile, inputs, subjects, device)
        check: SpeedCheck | None = None
        if gate.is_paired:
            asked = [pool for pool, _ in inputs] + [subject.pool for subject in subjects]
            asked += [pool for subject in subjects for pool, _ in subject.layer_inputs]
            check = AgainstOldCode(gate, timed, chosen.profile, device, code, asked)
        elif gate.is_on:
            check = AgainstStoredProfile(gate, timed, chosen.profile, device, code)
        validate_layouts(timed := check.cases if check else timed, device)
        check_baseline_is_kept(stored, output.folder / PROFILE)
        output.check()
        lines = plan.describe_experiment(experiment) if experiment else {}
        lines |= {
            "pools": lines.get("pools") or ", ".join(chosen.pools),
            "inputs": f"{_describe_inputs(timed)}; {chosen.profile.dtype}",
            "device": plan.describe_device(device),
            "timing": check.describe()
            if check
            else plan.describe_timing(timed, chosen.profile.processes),
            "out": str(output.folder),
        }
        shown = reporter.show_plan(lines, chosen)
        if dry_run:
            return shown

        with reporter.progress("Timing") as on_progress:
            if check:
                measured = check.run(on_progress)
            else:
                measured = measure(timed, chosen.profile, device, code, on_progress)
        about = {"name": request.name, "command": COMMAND.get(), "path": output.folder / PROFILE}
        return _write(Profile.of(measured, **about), output, record)


def _write(result: Profile, output: Output, history: HistoryFolder | None) -> Profile:
    with ExitStack() as undo:
        if history:  # first, since the report plots it
            undo.callback(history.add(result).unlink)
        with locked(output.folder), output.replacing() as draft:
            write_profile(draft, result, history.read() if history else None)
        undo.pop_all()
    return result


def _with_sizes(config: Config, kernel: int | None, stride: int | None) -> Config:
    """The options override the sizes of each listed case too."""
    if not kernel and not stride:
        return config
    sizes = {"stride": config.model.stride if stride else None}
    sizes |= {"kernel": config.model.kernel} if kernel else {}
    cases = [case.model_copy(update=sizes) for case in config.profile.cases]
    return config.model_copy(update={"profile": config.profile.model_copy(update={"cases": cases})})


def _describe_inputs(cases: list[Case]) -> str:
    layers = (case for case in cases if case.kind == "layer" and not case.sweep)
    sizes = (
        f"{formats.size(c.shape)} (kernel {c.pool.kernel}, stride {c.pool.stride})" for c in layers
    )
    return ", ".join(dict.fromkeys(sizes))
