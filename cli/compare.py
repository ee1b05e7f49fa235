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
        f"{options.TRAINING_CONFIG_HELP} Or finished run folders.",
    ),
    options.POOLS,
    option("seeds", "--seeds N", str, "The seeds 0 to N-1, or auto: until there are verdicts."),
    option("budget", "--budget TIME", str, "With auto, start no round that ends after 90s or 2h."),
    option("versus", "--versus POOL", str, "The baseline. Default: the first pool."),
    option("data", "--data DATA", list[str], f"{options.DATA_HELP} Repeat it for a suite."),
    option("model", "--model MODEL", list[str], f"{options.MODEL_HELP} Repeat it for a suite."),
    options.EPOCHS,
    options.SETTINGS,
    option("no_timing", "--no-timing", bool, "Do not time the layers and the networks."),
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
