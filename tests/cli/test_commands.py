"""`train`, `evaluate` and `profile`, and what all commands do with bad input."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from samples import bars, write_idx, write_picture

from poolbench.results.profile import Profile
from poolbench.results.run import Run
from poolbench.training.loop import Training

SCORE = ("accuracy", "loss", "samples", "classes", "confusion", "measures")
PLUGIN = """
import poolbench
from torch import nn

poolbench.register("small")(lambda channels, kernel, stride: nn.AdaptiveAvgPool2d(1))
poolbench.register("broken")(lambda channels, kernel, stride: 1 / 0)
poolbench.register("planar")(lambda channels, kernel, stride: Planar(kernel, stride))
poolbench.register("mine")(lambda channels, kernel, stride: nn.AvgPool2d(kernel, stride))
poolbench.register("liar", reference=lambda channels, kernel, stride: nn.MaxPool2d(kernel, stride))(
    lambda channels, kernel, stride: nn.AvgPool2d(kernel, stride)
)

class Planar(nn.MaxPool2d):
    def forward(self, x):
        return super().forward(x.view(-1).view(x.shape))

@poolbench.register("late")
def build(channels, kernel, stride):
    from late_helper import Layer
    return Layer(kernel, stride)
"""


@pytest.fixture(autouse=True)
def plugin(isolated):
    Path("mine.py").write_text(PLUGIN)


def test_train_then_evaluate(cli):
    line = "train tiny.yaml --pool seam --seed 3 --set report.pictures=true --out run --json"
    trained = cli(line).json
    scored = cli("evaluate run --measure consistency,deformed_accuracy --json").json
    assert [trained[key] for key in SCORE] == [scored[key] for key in SCORE]
    assert np.trace(scored["confusion"]) / scored["samples"] == scored["accuracy"]
    assert "| Class | Images | Precision | Recall | F1 |" in Path("run/evaluation.md").read_text()
    assert "(figures/seams.png)" in Path("run/report.md").read_text()

    assert "1 to reuse" in cli("train run/config.yaml --out run --dry-run").stderr
    refused = cli("train tiny.yaml --pool seam --seed 4 --out run", status=2)
    assert "holds a different run (seed was 3, is 4)" in refused.stderr


def test_a_run_without_the_newer_arrays_is_reused_and_evaluated(cli):
    line = "train tiny.yaml --set report.pictures=true --out run --json"
    whole, run = cli(line).json, Run.open(Path("run"))
    kept = ("ids", "labels", "predictions", "losses", "learnt")
    run.save_finished(run.weights(), {key: run.arrays[key] for key in kept})
    assert cli(line).json["measures"] == {}
    assert "deformation" not in Path("run/report.md").read_text()
    assert cli("evaluate run --json").json["measures"].items() >= whole["measures"].items()
    assert "| Consistency under shifts | " in Path("run/evaluation.md").read_text()
    assert Path("run/figures/evaluation-deformation.png").exists()


def test_evaluate_on_other_data_leaves_out_what_the_run_has_seen(cli):
    cli("train tiny.yaml --out run")
    seen, fresh = bars(90), bars(21, seed=5)
    write_idx(Path("other"), [np.concatenate([a[:9], b]) for a, b in zip(seen, fresh, strict=True)])
    score = cli("evaluate run --data other --json").json
    assert (score["samples"], score["seen_in_training"]) == (21, 9)
    assert not Path("run/evaluation.md").exists()


def test_a_run_needs_its_plugin_as_it_was(cli):
    cli("train tiny.yaml --plugin mine.py --pool mine --out run")
    assert "comes from a plugin" in cli("evaluate run", status=2).stderr
    Path("mine.py").write_text(PLUGIN + "changed = True")
    assert "other plugin code" in cli("evaluate run --plugin mine.py", status=2).stderr


@pytest.mark.parametrize("file", ["mine.py", "late_helper.py"])
def test_a_changed_plugin_or_helper_trains_again(cli, file):
    Path("late_helper.py").write_text("from torch.nn import MaxPool2d as Layer")
    line = "train tiny.yaml --plugin mine.py --pool late"
    cli(line)
    Path(file).write_text(Path(file).read_text() + "\nchanged = True")
    assert "because the plugin's source changed" in cli(f"{line} --dry-run").stderr


def test_what_a_run_has_seen_is_known_after_its_folder_changed(cli):
    for shade in range(20):
        write_picture(Path(f"photos/{shade % 2}/{shade}.png"), shade)
    cli("train tiny.yaml --data photos --out run")
    write_picture(Path("photos/0/new.png"), 99)
    assert "moved or changed" in cli("evaluate run", status=2).stderr
    score = cli("evaluate run --data photos --json").json
    assert (score["samples"], score["seen_in_training"]) == (5, 16)


def test_a_batch_is_timed_at_the_size_that_training_gives_it(cli):
    plan = cli("profile tiny.yaml --set train.batch_size=100000 --dry-run --json").json["plan"]
    assert plan["inputs"].startswith("81x4x12x12")


def test_an_interrupted_run_goes_on(cli, monkeypatch):
    run_epoch = Training.run_epoch

    def impatient(training):
        if training.epochs:
            raise KeyboardInterrupt
        return run_epoch(training)

    with monkeypatch.context() as patch:
        patch.setattr(Training, "run_epoch", impatient)
        cli("train tiny.yaml --out run", status=130)
    assert "is unfinished" in cli("evaluate run", status=2).stderr
    assert "1 to resume" in cli("train tiny.yaml --out run").stderr


def test_profile(cli):
    line = "profile --shape 4x2x12x12 --kernel 3 --pool regularized --set profile.processes=1"
    cases = cli(f"{line} --out speed --json").json["cases"]
    assert Profile.read(Path("speed/profile.json")).model_dump()["cases"] == cases
    assert {case["kind"] for case in cases} == {"layer", "reference", "copy", "read"}
    assert {case["layout"] for case in cases} == {"nchw", "channels_last"}
    report = Path("speed/report.md").read_text()
    assert "regularized (reference)" in report and "Batch 1" in report
    assert Path("speed/figures/throughput.png").exists()


def test_profile_in_a_model(cli):
    cases = cli("profile tiny.yaml --json").json["cases"]
    assert {case["pool"] for case in cases if case["kind"] == "network"} == {"max", "regularized"}


def test_a_wrong_kernel_is_not_timed(cli):
    result = cli("profile --shape 2x2x6x6 --plugin mine.py --pool liar", status=2)
    assert "liar differs from its reference" in result.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compare tiny.yaml --pool max,regularized,window=4", "window must be odd, not 4; use 3"),
        ("compare tiny.yaml --pool max,kernel=13", "kernel 13 is larger than the 12x12 map"),
        ("compare tiny.yaml --pool max,regularised", "Did you mean regularized?"),
        ("compare tiny.yaml --pool max,window=3", "max has no option window"),
        ("compare tiny.yaml --pool max,max,kernel=3", "are the same pool"),
        ("compare tiny.yaml --versus seam", "--versus: seam is not among"),
        ("compare tiny.yaml --device cuda:99", "Use --device cpu"),
        ("compare tiny.yaml --set train.precision=tf32", "only on an NVIDIA GPU"),
        ("compare tiny.yaml --set train.lr", "not key=value"),
        ("compare tiny.yaml --set report.pairs=[[0,7]]", "report.pairs: the data has no class 7"),
        ("compare tiny.yaml --set model.name=three-block", "takes 3 widths"),
        ("compare tiny.yaml --set model.name=resnett", "Did you mean resnet?"),
        ("compare resnet --set model.widths=[4]", "takes 2 to 8 widths"),
        ("compare resnet --set train.batch_size=1", "needs 2 images or more"),
        ("compare resnet --set train.crop=28", "Use at most 16"),
        ("compare tiny.yaml --data nowhere", "nowhere does not exist"),
        ("compare tiny.yaml --out tiny.yaml", "not a folder that can be written"),
        ("compare tiny.yaml --plugin mine.py --pool small", "Make it return (2, 4, 4, 4)"),
        ("compare tiny.yaml --plugin mine.py --pool broken", 'mine.py", line 6'),
        (
            "compare tiny.yaml --plugin mine.py --pool planar "
            "--set profile.layouts=[channels_last]",
            "The input was channels_last",
        ),
        ("compare tiny.yaml --set data.test=0.5", "bars's own test set decides"),
        ("compare tiny.yaml --plugin absent.py", "is not a file"),
        ("compare quikstart", "Did you mean quickstart?"),
        ("train tiny.yaml --pool max,avg", "takes one pool"),
        ("train tiny.yaml --set pools=[max,avg]", "takes one pool"),
        ("train tiny.yaml --set seeds=3", "takes one seed"),
        ("train --data a --data b", "--data takes one value, and is given a and b"),
        ("train --seed 1 --seed=2", "--seed takes one value"),
        ("evaluate run --out a --out b", "--out takes one value"),
        ("profile --baseline a --baseline b", "--baseline takes one value"),
        ("compare tiny.yaml --set tune.lr=[1,2] --set train.lr=3", "train.lr would be ignored"),
        ("train tiny.yaml --fold 1", "no fold 1"),
        ("train tiny.yaml --epochs 0", "--epochs: train.epochs is 0"),
        ("evaluate bars", "not a run folder"),
        ("profile --shape 3x3", "not NxCxHxW"),
        ("profile --shape 9999x9999x99x99", "Use a smaller one"),
        ("profile --dtype int8", "--dtype: profile.dtype is 'int8'"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(cli, line, message):
    before = set(Path().rglob("*"))
    result = cli(line, status=2)
    assert message in result.stderr and result.stdout == ""
    assert set(Path().rglob("*")) == before


def test_a_dry_run_shows_a_whole_config_that_loads_again(cli):
    shown = cli("compare tiny.yaml --dry-run").stdout
    Path("again.yaml").write_text(shown)
    assert cli("compare again.yaml --dry-run").stdout == shown
    assert "weight_decay" in shown and not Path("results").exists()


def test_help_lists_the_configs_without_importing_torch():
    command = [sys.executable, "-X", "importtime", "-m", "poolbench", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "quickstart" in result.stdout and "birds" in result.stdout
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported and not imported & {"torch", "numpy", "pydantic"}
