"""`poolbench profile`."""

from pathlib import Path

from . import options
from .options import argument, option

HELP = "Time the layers alone and, given a config, in its model. In CI, catch slowdowns."
PARAMETERS = [
    argument("config", "[CONFIG]", str, f"{options.CONFIG_HELP} Default: layers."),
    options.POOLS,
    option("shapes", "--shape NxCxHxW", list[str], "An input to time the layers on; repeatable."),
    option("kernel", "--kernel N", int, "The kernel, for every input."),
    option("stride", "--stride N", int, "Default: the kernel."),
    option("dtype", "--dtype DTYPE", str, "float32 (default), float16, bfloat16 or float64."),
    options.DATA,
    options.MODEL,
    options.SETTINGS,
    option("out", "--out DIR", Path, "Default: results/NAME-profile or -gate."),
    *options.OF_EVERY_COMMAND,
    option("against", "--against PYTHON", str, "Time in turns with that interpreter's poolbench."),
    option(
        "against_plugins",
        "--against-plugin FILE",
        list[Path],
        "Time in turns with this old plugin.",
    ),
    options.BASELINE,
    option("threshold", "--threshold N%", str, "The slowdown that fails. Default: 10%."),
    option(
        "memory_threshold",
        "--memory-threshold N%",
        str,
        "The memory growth that fails. Default: 10%.",
    ),
    options.FAIL_ON,
    option("history", "--history DIR", Path, "Add the result there, and plot it all."),
    option("commit", "--commit COMMIT", str, "For --history. Default: git's HEAD."),
]
