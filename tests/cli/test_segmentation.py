"""Every command on pictures with masks."""

import io
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from mask_samples import boxes, write_pairs
from matplotlib.figure import Figure
from PIL import Image
from sklearn.metrics import jaccard_score
from torch import nn

import poolbench
from poolbench.report import masks as mask_report
from poolbench.training.loop import Training

SMALL = "--data d --epochs 3 --set model.widths=[8,8] --set train.precision=fp32"
QUICK = f"{SMALL} --set train.robustness=false --set report.pictures=false"
PAIR = "--pool max,avg --seeds 2 --no-timing"


@pytest.fixture(autouse=True)
def pairs(monkeypatch):
    """Also, figures are built but not rendered, which would take most of the time."""
    write_pairs("d", range(60))
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)


def test_a_run_scores_as_scikit_learn_does_and_is_evaluated_and_exported(cli):
    cli(f"train {QUICK} --out run")
    run = poolbench.load("run")
    files = run.arrays["ids"]
    pictures = run.read_pictures([Path("d", file) for file in files])
    masks = np.stack([boxes(int(Path(file).stem))[1] for file in files])
    predicted = run.model()(pictures).argmax(1)
    expected = jaccard_score(masks.ravel(), predicted.ravel(), average="macro")
    assert run.kept.test_accuracy == pytest.approx(expected, abs=1e-3) and expected > 0.4
    assert run.arrays["predictions"].shape == (3, 12, 3, 3) and run.spec.model.name == "unet"
    assert "| Mean IoU |" not in Path("run/report.md").read_text()

    score = cli("evaluate run --measure rotation --json").json
    assert score["primary"] == "miou" and not score["at_chance"]
    assert score["measures"]["miou"]["mean"] == pytest.approx(expected, abs=1e-3)
    assert "accuracy" not in Path(score["report"]).read_text().lower()
    write_pairs("fewer", range(100, 110), classes=2)
    other = cli("evaluate run --data fewer --measure miou --json").json
    assert [row["samples"] for row in other["per_class"]] == [3300, 540, 0]
    assert "is not for segmentation" in cli("evaluate run --data bars", 2).output

    assert "on 12 of 12 images, to within 1%" in cli("export run --out m.pt2").output
    assert torch.equal(torch.export.load("m.pt2").module()(pictures).argmax(1), predicted)


def test_the_figure_shows_the_pictures_on_which_the_pools_disagree_most(monkeypatch):
    pictures, truth = map(np.stack, zip(*map(boxes, range(6)), strict=True))
    other = truth.copy()
    for image, rows in enumerate([0, 5, 1, 9, 3, 7]):
        other[image, :rows] = (other[image, :rows] + 1) % 3

    def run_of(predictions):
        arrays = {"samples": np.arange(6)}
        for name, images in ("pictures", pictures), ("masks", truth), ("predictions", predictions):
            Image.fromarray(np.concatenate(images)).save(file := io.BytesIO(), "PNG")
            arrays[f"sample_{name}"] = np.frombuffer(file.getvalue(), np.uint8)
        return SimpleNamespace(arrays=arrays, data=SimpleNamespace(classes=[*"abc"]))

    drawn = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: drawn.append(figure))
    mask_report.draw_masks(Path(), {"max": run_of(truth), "avg": run_of(other)})
    shown = [axes.images[0].get_array() for axes in drawn[0].axes]
    assert np.array_equal(shown[::4], pictures[[3, 5, 1, 4]])
    assert np.array_equal(shown[1], shown[2]) and not np.array_equal(shown[1], shown[3])


def test_a_comparison_shows_masks_and_serves_as_a_gates_baseline(cli):
    study = cli(f"compare {SMALL} {PAIR} --out study --json").json
    assert study["primary"] == "miou" and study["contrasts"][0]["difference"]["low"] is not None
    assert [*study["measures"]] == [
        "miou",
        "dice",
        "boundary_accuracy",
        "consistency",
        "deformed_accuracy",
    ]
    report = Path("study/report.md").read_text()
    assert "Mean IoU when deformed" in report and "Accuracy when deformed" not in report
    assert "figures/masks.png" in report and Path("study/figures/masks.png").is_file()
    judged = cli("evaluate study --measure jpeg --json").json["measures"]
    assert [*judged] == ["miou", "jpeg"]
    assert judged["miou"]["pools"]["avg"] == study["measures"]["miou"]["pools"]["avg"]

    gate = f"compare {QUICK} {PAIR} --baseline study/summary.json --out gate"
    assert "2 same" in cli(gate).output
    assert "collapsed" in cli(f"{gate} --set train.lr=1e-9", 1).output
    assert not Path("gate/figures/masks.png").exists()


def test_a_suite_mixes_masks_and_classes_in_rounds_with_folds(cli):
    options = "--pool max,avg --no-timing --set data.folds=2 --set max_seeds=3"
    cli(f"compare {QUICK.replace('--epochs 3', '--epochs 1')} --data bars {options} --out suite")
    tasks = poolbench.load("suite").tasks
    assert [(task.primary, task.data.test) for task in tasks] == [("miou", 60), ("accuracy", 120)]
    assert "## Mean IoU" not in Path("suite/report.md").read_text()


def test_an_interrupted_segnet_resumes_exactly(cli, monkeypatch):
    line = f"train {QUICK} --model segnet --pool regularized --set train.flip=true --out"
    cli(f"{line} whole")
    run_epoch = Training.run_epoch

    def interrupted(self):
        if self.epochs:
            raise KeyboardInterrupt
        return run_epoch(self)

    with monkeypatch.context() as patched:
        patched.setattr(Training, "run_epoch", interrupted)
        cli(f"{line} resumed", 130)
    assert "1 to resume" in cli(f"{line} resumed").output
    whole, resumed = (poolbench.load(name).arrays for name in ("whole", "resumed"))
    assert all(np.array_equal(whole[name], resumed[name]) for name in ("predictions", "losses"))


def test_a_plugins_network_that_predicts_one_class_is_flagged(cli):
    class OneClass(nn.Module):
        def __init__(self, make_pool, shape, classes):
            super().__init__()
            self.layers = nn.Sequential(nn.Conv2d(shape[0], classes, 1), make_pool(classes))

        def forward(self, x):
            scores = nn.functional.interpolate(self.layers(x), x.shape[2:]).tanh()
            return scores - 9 * torch.arange(scores.shape[1])[:, None, None]

    poolbench.register_network("one-class")(OneClass)
    options = "--epochs 1 --set train.robustness=false --set report.pictures=false"
    output = cli(f"train --data d --model one-class {options}").output
    assert "no better than chance" in output and "input 3x16x24" in output


@pytest.mark.parametrize(
    "options, message",
    [
        ("--data d --pool seam", "It moves the sampling grid"),
        ("--data d --model segnet --pool avg", "avg cannot return indices"),
        ("--data d --model resnet", "the data is for segmentation, and resnet is not"),
        ("--data bars --model unet", "the data is for classification, and unet is not"),
        ("--data bars --set data.ignore=3", "data.ignore: bars has no masks"),
        ("--data d --set data.ignore=red", "data.ignore: 'red' is no mask value"),
    ],
)
def test_what_does_not_suit_is_refused_before_training(cli, options, message):
    assert message in cli(f"train {options} --out run", 2).output and not Path("run").exists()


def test_a_torchvision_network_gets_the_pool(cli):
    network = "--model torchvision:lraspp_mobilenet_v3_large --set model.sites=strides --pool avg"
    small = "--set data.size=32 --set data.train_limit=4 --set train.robustness=false"
    cli(f"train --data d {network} {small} --epochs 1 --set report.pictures=false --out run")
    model = poolbench.load("run").model()
    assert model(torch.rand(2, 3, 32, 32)).shape == (2, 3, 32, 32)
    assert sum(isinstance(module, nn.AvgPool2d) for module in model.modules()) == 3
