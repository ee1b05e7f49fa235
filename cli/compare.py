"""`poolbench compare`."""

from pathlib import Path

from . import options
from .options import argument, option

HELP = "Train every pool on every seed, time them, and judge which is better."
PARAMETERS = [
    argument(
        "config",
        "[CONFIG | RUN...]",
        list[str],
        f"{options.CONFIG_HELP} Default: quickstart. Or finished run folders.",
    ),
    options.POOLS,
    option("seeds", "--seeds N", int, "Train with the seeds 0 to N-1."),
    option("versus", "--versus POOL", str, "The baseline. Default: the first pool."),
    option("data", "--data DATA", list[str], f"{options.DATA_HELP} Repeat it for a suite."),
    option("model", "--model MODEL", list[str], f"{options.MODEL_HELP} Repeat it for a suite."),
    options.EPOCHS,
    options.SETTINGS,
    option("out", "--out DIR", Path, "Default: results/NAME, or NAME-gate."),
    option(
        "jobs",
        "--jobs N",
        int,
        "Train N runs at once. Default: one a core, as memory allows; on a GPU, one.",
        min=1,
        max=1024,
    ),
    option(
        "scheduler",
        "--scheduler ADDRESS",
        str,
        "Train on this Dask scheduler's workers, with --threads (default 1) for each run.",
    ),
    *options.OF_EVERY_COMMAND,
    options.BASELINE,
    options.MARGIN,
    options.FAIL_ON,
]
