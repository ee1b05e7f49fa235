"""The options that subcommands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from poolbench.config import packaged_configs
from poolbench.config.data_names import NAMED_DATA

CONFIG_HELP = f"A YAML file, or a packaged config: {', '.join(packaged_configs())}."
DATA_HELP = f"A path, or one of: {', '.join(NAMED_DATA)}."
MODEL_HELP = "A network: resnet, timm:resnet18, torchvision:vgg11."


def option(*names: str, help: str, metavar: str | None = None, **limits: Any) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False, **limits)


Pools = Annotated[
    list[str] | None,
    option(
        "--pool",
        metavar="POOLS",
        help="A word starts a pool, key=value tunes it: max,regularized,window=5.",
    ),
]
Data = Annotated[str | None, option("--data", metavar="DATA", help=DATA_HELP)]
Model = Annotated[str | None, option("--model", metavar="MODEL", help=MODEL_HELP)]
Epochs = Annotated[
    int | None, option("--epochs", metavar="N", help="The most epochs to train for.")
]
Settings = Annotated[
    list[str] | None,
    option("--set", metavar="KEY=VALUE", help="Any config key, such as train.lr=1e-4."),
]
Device = Annotated[
    str,
    option("--device", metavar="DEVICE", help="cpu, cuda, cuda:N or mps. Default: cuda, or cpu."),
]
Threads = Annotated[
    int | None,
    option("--threads", min=1, max=1024, metavar="N", help="CPU threads. Default: PyTorch's."),
]
Jobs = Annotated[
    int | None,
    option(
        "--jobs",
        min=1,
        max=1024,
        metavar="N",
        help="Train N runs at once. Default: one a core, as memory allows; on a GPU, one.",
    ),
]
Scheduler = Annotated[
    str | None,
    option(
        "--scheduler",
        metavar="ADDRESS",
        help="Train on this Dask scheduler's workers, with --threads (default 1) for each run.",
    ),
]
PluginFiles = Annotated[
    list[Path] | None,
    option(
        "--plugin", metavar="FILE", help="A Python file that registers pools, networks or data."
    ),
]
AsJson = Annotated[
    bool, option("--json", help="Print one JSON object, and nothing else, on stdout.")
]
DryRun = Annotated[bool, option("--dry-run", help="Show the plan and the whole config, and stop.")]

# The gates.
AgainstPython = Annotated[
    str | None,
    option("--against", metavar="PYTHON", help="Time in turns with that interpreter's poolbench."),
]
AgainstPlugins = Annotated[
    list[Path] | None,
    option("--against-plugin", metavar="FILE", help="Time in turns with this old plugin."),
]
Baseline = Annotated[
    Path | None, option("--baseline", metavar="FILE", help="Judge against this stored result.")
]
Threshold = Annotated[
    str | None, option("--threshold", metavar="N%", help="The slowdown that fails. Default: 10%.")
]
MemoryThreshold = Annotated[
    str | None,
    option("--memory-threshold", metavar="N%", help="The memory growth that fails. Default: 10%."),
]
Margin = Annotated[
    float | None,
    option(
        "--margin",
        metavar="POINTS",
        help="The difference that still counts as same. Default: a tenth of the baseline's "
        "error, at most 0.5.",
    ),
]
FailOn = Annotated[
    str | None,
    option("--fail-on", metavar="VERDICT", help="unclear: also fail what stays undecided."),
]
HistoryFolder = Annotated[
    Path | None, option("--history", metavar="DIR", help="Add the result there, and plot it all.")
]
Commit = Annotated[
    str | None, option("--commit", metavar="COMMIT", help="For --history. Default: git's HEAD.")
]
