"""`poolbench profile`."""

from pathlib import Path
from typing import Annotated

import typer

import poolbench

from . import options
from .options import option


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
    model: options.Model = None,
    settings: options.Settings = None,
    out: Annotated[
        Path | None, option("--out", metavar="DIR", help="Default: results/NAME-profile or -gate.")
    ] = None,
    device: options.Device = "auto",
    threads: options.Threads = None,
    plugin: options.PluginFiles = None,
    as_json: options.AsJson = False,
    dry_run: options.DryRun = False,
    against: options.AgainstPython = None,
    against_plugin: options.AgainstPlugins = None,
    baseline: options.Baseline = None,
    threshold: options.Threshold = None,
    memory_threshold: options.MemoryThreshold = None,
    fail_on: options.FailOn = None,
    history: options.HistoryFolder = None,
    commit: options.Commit = None,
) -> object:
    """Time the layers alone and, given a config, in its model. In CI, catch slowdowns."""
    return poolbench.profile(
        source,
        pools=pool,
        shapes=shape,
        kernel=kernel,
        stride=stride,
        dtype=dtype,
        data=data,
        model=model,
        settings=settings,
        against=against,
        against_plugins=against_plugin,
        baseline=baseline,
        threshold=threshold,
        memory_threshold=memory_threshold,
        fail_on=fail_on,
        history=history,
        commit=commit,
        out=out,
        device=device,
        threads=threads,
        plugins=plugin,
        dry_run=dry_run,
    )
