"""`poolbench export`."""

from pathlib import Path

from . import options
from .options import argument, option

HELP = "Write a run, or a study's recommended one, as a checked ONNX or .pt2 file."
PARAMETERS = [
    argument("run", "RUN | STUDY", Path, "A run folder, or the folder of a comparison."),
    option("out", "--out FILE", Path, "Such as model.onnx or model.pt2.", default=...),
    option("pool", "--pool POOL", str, "One of the study's pools. Default: the recommended."),
    option("seed", "--seed N", int, "Default: the best on validation data."),
    option("fold", "--fold N", int, "With data.folds. Default: the best on validation data."),
    option("data", "--data DATA", str, "A copy of the run's data, if that has moved."),
    option("device", "--device DEVICE", str, "Only cpu.", hidden=True),
    *(shared for shared in options.OF_EVERY_COMMAND if shared.name != "device"),
]
