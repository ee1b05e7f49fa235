"""`poolbench train`."""

from pathlib import Path

from . import options
from .options import argument, option

HELP = "Train one model, with one pool and one seed."
PARAMETERS = [
    argument("config", "[CONFIG]", str, options.TRAINING_CONFIG_HELP),
    options.POOLS.replace(name="pool"),
    option("seed", "--seed N", int, "Default: the config's first."),
    option("fold", "--fold N", int, "With data.folds. Default: 0.", min=0),
    options.DATA,
    options.MODEL,
    options.EPOCHS,
    options.SETTINGS,
    option("out", "--out DIR", Path, "The run folder. Default: one under results/NAME/runs."),
    *options.OF_EVERY_COMMAND,
]
