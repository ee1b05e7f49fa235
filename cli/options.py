"""The options that subcommands share. Each has the name of the Python keyword that it fills."""

from inspect import Parameter
from pathlib import Path
from typing import Any

import typer

from poolbench.config import packaged_configs
from poolbench.config.data_names import NAMED_DATA

CONFIG_HELP = f"A YAML file, or a packaged config: {', '.join(packaged_configs())}."
TRAINING_CONFIG_HELP = f"{CONFIG_HELP} Default: auto with --data alone, or else quickstart."
DATA_HELP = f"A path, or one of: {', '.join(NAMED_DATA)}."
MODEL_HELP = "A network: resnet, timm:resnet18, torchvision:vgg11."


def argument(keyword: str, usage: str, kind: Any, help: str) -> Parameter:
    """It is optional if `usage` is in brackets."""
    default = None if usage.startswith("[") else ...
    declared = typer.Argument(default, metavar=usage, help=help, show_default=False)
    return Parameter(keyword, Parameter.KEYWORD_ONLY, default=declared, annotation=kind)


def option(
    keyword: str, usage: str, kind: Any, help: str, default: Any = None, **limits: Any
) -> Parameter:
    """`usage` is as the help shows it, such as `--out DIR`."""
    flag, _, value = usage.partition(" ")
    declared = typer.Option(default, flag, metavar=value or None, help=help, **limits)
    return Parameter(keyword, Parameter.KEYWORD_ONLY, default=declared, annotation=kind)


POOLS = option(
    "pools",
    "--pool POOLS",
    list[str],
    "A word starts a pool, key=value tunes it: max,regularized,window=5.",
)
DATA = option("data", "--data DATA", str, DATA_HELP)
MODEL = option("model", "--model MODEL", str, MODEL_HELP)
EPOCHS = option("epochs", "--epochs N", int, "The most epochs to train for.")
SETTINGS = option(
    "settings", "--set KEY=VALUE", list[str], "Any config key, such as train.lr=1e-4."
)
MARGIN = option(
    "margin",
    "--margin POINTS",
    float,
    "The difference that still counts as same. Default: a tenth of the baseline's error, at most "
    "0.5.",
)
BASELINE = option("baseline", "--baseline FILE", Path, "Judge against this stored result.")
FAIL_ON = option("fail_on", "--fail-on VERDICT", str, "unclear: also fail what stays undecided.")

OF_EVERY_COMMAND = [
    option("device", "--device DEVICE", str, "cpu, cuda, cuda:N or mps. Default: cuda, or cpu."),
    option("threads", "--threads N", int, "CPU threads. Default: PyTorch's.", min=1, max=1024),
    option(
        "plugins",
        "--plugin FILE",
        list[Path],
        "A Python file that registers pools, networks or data.",
    ),
    option("as_json", "--json", bool, "Print one JSON object, and nothing else, on stdout."),
    option("dry_run", "--dry-run", bool, "Show the plan and the whole config, and stop."),
]
