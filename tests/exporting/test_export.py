"""An exported file gives its run's predictions, or is not written."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from samples import bars, blobs, save, write_idx

import poolbench
from poolbench.api import exporting
from poolbench.exporting import check, formats
from poolbench.models import Normalize
from poolbench.models.wrapped import WrappedNetwork

ROOT = Path(__file__).parents[2]
_, PREPARE, USE_ONNX, USE_PT2 = re.findall(
    r"(?s)```python\n(.*?)```", (ROOT / "docs/export.md").read_text()
)
NORMALIZED = {"model.mean": [0.4], "model.std": [0.1]}
PLUGIN = """
import poolbench, torch

class Halved(torch.nn.MaxPool2d):
    def forward(self, x):
        return super().forward(x) / 2

class Branching(torch.nn.MaxPool2d):
    def forward(self, x):
        return super().forward(x if x.sum() > 0 else -x)

poolbench.register("halved")(lambda channels, kernel, stride: Halved(kernel, stride))
poolbench.register("branching")(lambda channels, kernel, stride: Branching(kernel, stride))

@poolbench.register_network("mine")
def build(pool, image_shape, classes):
    nn = torch.nn
    return nn.Sequential(nn.Conv2d(1, 2, 3), pool(2, 2), nn.Flatten(), nn.Linear(50, classes))
"""


@pytest.fixture(autouse=True)
def without_figures(monkeypatch):
    monkeypatch.setattr("poolbench.report.comparison._draw", lambda *_: None)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


@pytest.fixture
def train(tiny, monkeypatch):
    monkeypatch.setattr("poolbench.api.training.write_report", lambda *_, **__: None)
    monkeypatch.setattr("poolbench.api.training.training_seconds", lambda *_: None)

    def run(pool="max", settings=None, **options):
        settings = {"train.robustness": False, **(settings or {})}
        return poolbench.train("tiny.yaml", pool=pool, settings=settings, out="run", **options)

    return run


def load(file):
    extra = {"poolbench": ""}
    return torch.export.load(file, extra_files=extra).module(), json.loads(extra["poolbench"])


def write_photos():
    for number in range(20):
        save(blobs(number).resize((40, 27)), f"photos/{'ab'[number % 2]}/{number}.png")


@pytest.mark.parametrize(("file", "use"), [("model.onnx", USE_ONNX), ("model.pt2", USE_PT2)])
def test_the_docs_get_the_runs_scores_from_the_file_and_a_picture(train, file, use):
    pytest.importorskip("onnxruntime")
    write_photos()
    settings = {"data.size": 12, "data.crop_pct": 0.8, "model.mean": [0.4] * 3}
    run = train("blur", settings | {"model.std": [0.1] * 3}, data="photos")
    exported = run.export(file)
    assert (exported.checked, exported.changed, exported.classes) == (4, 0, ["a", "b"])
    assert str(ROOT).encode() not in Path(file).read_bytes()
    shutil.copy(Path("photos", run.arrays["ids"][0]), "picture.jpg")
    exec(PREPARE + use, names := {})
    scores, label = torch.as_tensor(names["scores"]), torch.as_tensor(run.labels[:1]).long()
    loss = torch.nn.functional.cross_entropy(scores, label)
    assert float(loss) == pytest.approx(run.arrays["losses"][0], abs=1e-5)
    torch.testing.assert_close(scores, run.model()(run.read_pictures("picture.jpg")))


def test_the_docs_prepare_a_picture_as_the_run_does(train):
    run = train(epochs=1)
    exec(PREPARE, names := {})
    picture, exif = blobs(0).resize((41, 23)), Image.Exif()
    exif[274] = 6  # turned by a quarter
    save(picture, "turned.jpg", exif=exif)
    picture.putalpha(blobs(1).resize((41, 23)).convert("L"))
    save(picture, "clear.png")
    crops = [(None, "center"), (0.8, "center"), (0.9, "squash"), (0.9, "border"), (1.3, "center")]
    for crop_pct, crop_mode in crops:
        resizing = {
            "interpolation": "bicubic",
            "crop_pct": crop_pct,
            "crop_mode": crop_mode,
            "fill": 9,
        }
        spec = run.spec.model_copy(update={"data": run.spec.data.model_copy(update=resizing)})
        for shape in (3, 12, 12), (3, 9, 14), (1, 12, 12):
            data = run.data.model_copy(update={"image_shape": shape})
            other = run.model_copy(update={"spec": spec, "data": data})
            about = {"image_shape": shape, "resizing": resizing, "rendering": dict(spec.rendering)}
            for file in "turned.jpg", "clear.png":
                levels = 255 * (names["prepare"](file, about) - other.read_pictures(file).numpy())
                assert abs(levels).max() < (1.01 if shape[0] == 1 else 0.01), (about, file)
    with pytest.raises(poolbench.InputError, match=r"(?s)^files: .*tiny.yaml: not a picture"):
        run.read_pictures(["clear.png", "tiny.yaml"])


def test_a_pt2_of_a_bf16_run_takes_any_batch_and_calls_no_operator_of_poolbench(train):
    run = train("regularized", NORMALIZED | {"train.precision": "bf16"})
    assert run.export("model.pt2").imports == []
    model, _ = load("model.pt2")
    assert "ops.poolbench" not in model.code
    for x in torch.rand(1, 1, 12, 12), torch.rand(5, 1, 12, 12):
        torch.testing.assert_close(model(x), run.model()(x))


def test_seam_is_refused_as_onnx_and_its_pt2_names_its_import(train, cli):
    pytest.importorskip("onnxruntime")
    train("seam")
    assert "ONNX cannot hold the pool seam" in cli("export run --out m.onnx", status=2).stderr
    assert not Path("m.onnx").exists()
    assert "import poolbench.pooling" in cli("export run --out m.pt2").stdout
    model, about = load("m.pt2")
    assert "ops.poolbench" in model.code and about["imports"] == ["poolbench.pooling"]


@pytest.mark.parametrize(
    ("lost", "where"),
    [("pool", "in the file"), ("pool", "on loading"), ("normalisation", "on loading")],
)
def test_a_lost_part_fails_the_check_and_keeps_the_earlier_file(train, monkeypatch, lost, where):
    run = train("avg", NORMALIZED | {"train.precision": "bf16"})
    Path("model.pt2").write_text("earlier")

    def without_it(network):
        if lost == "normalisation":
            network.normalize = torch.nn.Identity()
        for pool in network.pools if lost == "pool" else []:
            pool.forward = torch.nn.MaxPool2d(3).forward
        return network

    trained = check.trained_network
    for module in [exporting] if where == "in the file" else [exporting, check]:
        monkeypatch.setattr(module, "trained_network", lambda *given: without_it(trained(*given)))
    expected = "network in PyTorch" if where == "in the file" else "stored predictions"
    with pytest.raises(poolbench.RunError, match=expected):
        run.export("model.pt2")
    assert [path.read_text() for path in Path().glob("*model.pt2*")] == ["earlier"]


def test_a_study_gives_its_recommended_pool_and_its_best_run_on_validation_data(cli):
    line = "compare tiny.yaml --pool max,avg,label=Ours --set train.robustness=false"
    cli(f"{line} --seeds 3 --epochs 1 --out study")
    study = poolbench.load("study")
    runs = [study.best_run("Ours", seed) for seed in range(3)]
    best = max(runs, key=lambda run: (run.kept.validation_accuracy, -run.kept.validation_loss))
    assert study.best_run("avg").folder == best.folder
    assert study.best_run().spec.pool.label == study.recommended
    found = cli("export study --pool Ours --seed 2 --out new/m.pt2 --json").json
    assert (found["pool"], found["seed"], found["checked"], found["changed"]) == ("Ours", 2, 30, 0)
    assert load(found["file"])[1]["classes"] == study.data.classes

    save(bars(1)[0][0], "picture.jpg")
    for folder in Path("study"), best.folder:
        report = (folder / "report.md").read_text()
        assert "\npoolbench export . --out model.onnx\n```" in report and "weights.pt" in report
        [lines] = re.findall(r"(?s)```python\n(.*?)```", report)
        exec(lines.replace('"."', repr(str(folder))), names := {})
        assert names["scores"].shape == (1, 3)

    for options, message in {
        "study --out m.pt": "is not a .onnx or .pt2 file",
        "study --out m.pt2 --pool Our": "Did you mean Ours?",
        "study --out m.pt2 --seed 7": "has no seed 7. Choose from: 0, 1, 2",
        "study --out m.pt2 --fold 0": "there is no fold 0",
        "study --out m.pt2 --device mps": "on the CPU",
        "study --out tiny.yaml/m.pt2": "not a folder that can be written",
        f"{best.folder} --out m.pt2 --seed 1": "This is one run",
    }.items():
        assert message in cli(f"export {options}", status=2).stderr
    cli("export study --out m.pt2 --dry-run")
    shutil.rmtree("study/runs")
    assert "is missing, and with it the trained" in cli("export study --out m.pt2", status=2).stderr
    assert not Path("m.pt2").exists()


def test_folds_without_validation_data_and_a_failed_pool(tiny):
    class Failing(torch.nn.MaxPool2d):
        def forward(self, x):
            assert len(x) != 16, "no such batch"
            return super().forward(x)

    poolbench.register("failing")(lambda channels, kernel, stride: Failing(kernel, stride))
    settings = {"data.folds": 2, "data.validation": 0, "train.robustness": False}
    with pytest.raises(poolbench.RunError) as error:
        poolbench.compare("tiny.yaml", pools="failing,max", seeds=1, epochs=1, settings=settings)
    study = error.value.result
    assert "Using the model" not in study.report.read_text()
    with pytest.raises(poolbench.InputError, match="Name another pool"):
        study.best_run()
    with pytest.raises(poolbench.InputError, match="no such batch"):
        study.best_run("failing")
    assert [study.best_run("max", fold=fold).spec.fold for fold in (None, 1)] == [0, 1]
    assert poolbench.export(study, "m.pt2", pool="max", fold=1).own_test_set


def test_moved_data_needs_a_copy_or_other_data(train):
    run = train()
    Path("bars").rename("moved")
    with pytest.raises(poolbench.InputError, match="has moved or changed"):
        run.export("model.pt2")
    assert "stored predictions on 30 of 30" in str(run.export("model.pt2", data="moved"))
    other = write_idx(Path("other"), bars(9, seed=2), bars(9, seed=3))
    assert "PyTorch's predictions on 9 of 9" in str(run.export("model.pt2", data=other))


def test_a_plugins_pool_and_network(train, cli):
    Path("plugin.py").write_text(PLUGIN)
    Path("tiny.yaml").write_text(Path("tiny.yaml").read_text().replace("widths: [4, 4]", ""))
    run = train("halved", NORMALIZED, model="mine", plugins="plugin.py")
    assert "Add --plugin" in cli("export run --out m.pt2", status=2).stderr
    cli("export run --out m.pt2 --plugin plugin.py")
    x = torch.rand(3, 1, 12, 12)
    torch.testing.assert_close(load("m.pt2")[0](x), run.model()(x))
    shutil.rmtree("run")
    with pytest.raises(poolbench.InputError, match=r"cannot export this network as \.pt2"):
        train("branching", plugins="plugin.py").export("other.pt2")


def test_a_torchvision_network_keeps_its_swapped_pool_and_its_normalisation(train):
    settings = NORMALIZED | {"data.size": 32, "data.train_limit": 30, "data.test_limit": 6}
    run = train("avg", settings, model="torchvision:squeezenet1_1", epochs=1)
    network = check.trained_network(run, torch.device("cpu"))
    assert isinstance(network, WrappedNetwork) and isinstance(network.normalize, Normalize)
    run.export("model.pt2")
    model, about = load("model.pt2")
    x = torch.rand(3, *about["image_shape"])
    assert "avg_pool2d" in model.code and "max_pool2d" not in model.code
    torch.testing.assert_close(model(x), network(x))


def test_a_run_of_an_earlier_release():
    exported = poolbench.export(ROOT / "tests/stored/0.3.0/run", "model.pt2")
    assert exported.own_test_set and exported.changed <= 1
    assert np.array_equal(load("model.pt2")[1]["image_shape"], exported.image_shape)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(formats, "find_spec", lambda name: name != "onnxscript")
    with pytest.raises(poolbench.InputError, match=r"needs onnxscript.*poolbench\[onnx\]"):
        poolbench.export("run", "model.onnx")
