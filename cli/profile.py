"""`poolbench profile`."""

from pathlib import Path
from typing import Annotated

import typer

from poolbench.errors import InputError

from . import options
from .options import option
from .output import Result, dry_run, progress, show_plan


def profile(
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="[CONFIG]", help=f"{options.CONFIG_HELP} Default: layers.", show_default=False
        ),
    ] = None,
    pool: options.Pools = None,
    shape: Annotated[
        list[str] | None,
        option("--shape", metavar="NxCxHxW", help="An input to time the layers on; repeatable."),
    ] = None,
    kernel: Annotated[
        int | None, option("--kernel", metavar="N", help="The kernel, for every input.")
    ] = None,
    stride: Annotated[
        int | None, option("--stride", metavar="N", help="Default: the kernel.")
    ] = None,
    dtype: Annotated[
        str | None,
        option("--dtype", metavar="DTYPE", help="float32 (default), float16, bfloat16 or float64."),
    ] = None,
    data: options.Data = None,
    settings: options.Settings = None,
    out: Annotated[
        Path | None, option("--out", metavar="DIR", help="Default: results/NAME-profile.")
    ] = None,
    device: options.Device = "auto",
    threads: options.Threads = None,
    plugin: options.PluginFiles = None,
    as_json: options.AsJson = False,
    only_plan: options.DryRun = False,
) -> Result:
    """Time the layers alone and, given a config, in its model."""
    shapes = [{"shape": text} for text in shape] if shape else None
    name, config = options.resolve(
        source or "layers",
        settings,
        pool=pool,
        shape=shapes,
        kernel=kernel,
        stride=stride,
        dtype=dtype,
        data=data,
    )
    if kernel or stride:
        sizes = {"stride": stride} | ({"kernel": kernel} if kernel else {})
        listed = [case.model_copy(update=sizes) for case in config.profile.cases]
        config = config.model_copy(
            update={"profile": config.profile.model_copy(update={"cases": listed})}
        )
    in_model = config.profile.model or not config.profile.cases
    if data and not in_model:
        raise InputError(
            "--data: only a network needs data. Add a config: poolbench profile quickstart"
        )
    device, plugins = options.start(device, config.train.precision, threads, plugin)

    from poolbench.profiling.cases import list_cases, listed_inputs, try_layouts
    from poolbench.profiling.profile import PROFILE_FORMAT, measure
    from poolbench.report import formats, timing
    from poolbench.study.plan import Study

    from .runs import describe_device, describe_network, describe_timing, plan_before_download

    inputs = listed_inputs(config, plugins, device)
    if only_plan and in_model and (early := plan_before_download(config, device, plugins)):
        return early
    study = Study.of(config, device, plugins) if in_model else None
    cases = list_cases(config.profile, inputs, study.subjects if study else [])
    try_layouts(cases, device)
    out = out or options.RESULTS / f"{name}-profile"
    timing.claim_folder(out)
    timed = [
        f"{formats.size(c.shape)} (kernel {c.pool.kernel}, stride {c.pool.stride})"
        for c in cases
        if c.kind == "copy"
    ]
    plan = (describe_network(study) if study else {"pools": ", ".join(config.pools)}) | {
        "inputs": f"{', '.join(dict.fromkeys(timed))}; {config.profile.dtype}",
        "device": describe_device(device),
        "timing": describe_timing(cases, config.profile.processes),
        "out": str(out),
    }
    show_plan(plan)
    if only_plan:
        return dry_run(plan, config)

    with progress("Timing", len(cases) * config.profile.processes) as advance:
        measured = measure(cases, config.profile, device, plugins, advance)
    document = PROFILE_FORMAT.stamp({"name": name, "command": options.command_line(), **measured})
    timing.write_profile(out, document)
    return Result(
        document, timing.headline(document), timing.main_table(document), out / "report.md"
    )
