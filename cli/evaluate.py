"""`poolbench evaluate`."""

from pathlib import Path

from . import options
from .options import argument, option

HELP = "Score a run, or judge all runs of a study, under corruptions or on other data."
PARAMETERS = [
    argument("run", "RUN | STUDY", Path, "A run folder, or the folder of a comparison."),
    options.DATA,
    option(
        "measures", "--measure NAMES", list[str], "Such as noise,jpeg or corruptions. Default: all."
    ),
    options.MARGIN,
    option("out", "--out DIR", Path, "Default: that folder."),
    *options.OF_EVERY_COMMAND,
]
