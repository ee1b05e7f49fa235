"""The Python API, as the manual gives it."""

import csv
import logging
import random
import subprocess
import sys
from pathlib import Path

import matplotlib
import nbformat
import numpy as np
import pytest
import torch
from nbclient import NotebookClient
from samples import bars

import poolbench
from poolbench.measures import MEASURES
from poolbench.measures.base import Measure
from poolbench.results.measures import MEASURE_TEXTS, MeasureText

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
pytestmark = pytest.mark.usefixtures("tiny")


def test_compare_gives_typed_fields_a_table_and_what_load_gives(capsys):
    pools, settings = ["max", "regularized,window=5"], {"train.lr": 1e-3}
    study = poolbench.compare(
        "tiny.yaml", pools=pools, seeds=2, settings=settings, out="try", quiet=True
    )
    assert capsys.readouterr() == ("", "")
    assert study.pools[1].settings["train.lr"] == 1e-3 and study.report.exists()
    assert study.command.startswith("poolbench.compare('tiny.yaml', pools=['max', ")
    with Path("try/table.csv").open(encoding="utf-8-sig") as file:
        assert list(study.table().columns) == next(csv.reader(file))
    assert study.table().accuracy.tolist() == [pool.accuracy.mean for pool in study.pools]
    assert "| regularized,window=5 | unclear |" in study._repr_markdown_()
    assert poolbench.load("try").model_dump() == study.model_dump()

    runs = [poolbench.load(folder) for folder in sorted(Path("try/runs").iterdir())]
    assert poolbench.compare(runs, settings={"profile.processes": 1}).contrasts == study.contrasts


def test_a_runs_model_is_the_users_own_module_with_its_predictions():
    plugins = [EXAMPLES / "mynet.py", EXAMPLES / "mypool.py"]
    settings = {"model.name": "mynet", "model.widths": [], "model.kernel": 2}
    run = poolbench.train("tiny.yaml", pool="mixed", seed=3, settings=settings, plugins=plugins)
    images = torch.from_numpy(bars(30, seed=1)[0])[:, None] / 255
    for model in (run.model(), poolbench.load(run.folder, plugins).model()):
        assert type(model) is torch.nn.Sequential and not model.training
        assert model(images).argmax(1).tolist() == run.predictions().tolist()
        assert list(model.state_dict()) == list(torch.load(run.folder / "weights.pt"))
    assert poolbench.evaluate(run).accuracy == run.accuracy == run.score.accuracy
    with pytest.raises(poolbench.InputError, match="comes from a plugin"):
        poolbench.load(run.folder).model()
    with pytest.raises(poolbench.InputError, match="mine is not a pool"):
        poolbench.train("tiny.yaml", pool="mine")  # an earlier call's plugin is gone


def test_profile_gives_a_table_and_a_dry_run_a_plan():
    options = {"pools": ["max", "blur"], "shapes": ["2x2x8x8"], "kernel": 2}
    assert "2x2x8x8 (kernel 2" in poolbench.profile(**options, dry_run=True).plan["inputs"]
    assert not Path("results").exists()
    profile = poolbench.profile(**options, settings={"profile.processes": 1, "profile.rounds": 1})
    assert {"max", "blur"} <= set(profile.table().pool)
    assert poolbench.load("results/layers-profile").cases == profile.cases


def test_a_call_leaves_the_callers_state_and_does_not_depend_on_it():
    def state():
        generators = (
            torch.get_rng_state().tolist(),
            np.random.get_state()[1].tolist(),
            random.getstate(),
        )
        logs = logging.root.level, logging.root.handlers[:], dict.items(matplotlib.rcParams)
        return generators, torch.get_num_threads(), torch.is_grad_enabled(), [*map(str, logs)]

    plain = poolbench.train("tiny.yaml", pool="seam", threads=1, out="plain")
    with torch.no_grad():
        before = state()
        study = poolbench.compare("tiny.yaml", pools="seam", seeds=1, threads=3)
        run = poolbench.train("tiny.yaml", pool="seam", threads=1, out="other")
        run.model()
        assert state() == before
    assert study.environments[0].threads == 3 and run.kept.test_loss == plain.kept.test_loss


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: poolbench.compare("tiny.yaml", jobs=0), "^jobs is 0"),
        (lambda: poolbench.compare([]), "is empty"),
        (lambda: poolbench.train(threads="two"), "^threads is"),
        (lambda: poolbench.train(pool="mine"), r"add plugins='FILE'\.$"),
        (lambda: poolbench.train(pool=["max", "avg"]), "^pool: train takes one"),
        (lambda: poolbench.train(settings={"train.rate": 1}), "not a setting"),
        (lambda: poolbench.compare({"seeds": 2}), "dict is not a path"),
        (lambda: poolbench.train("tiny.yaml", out=3), "^out: int is not a path"),
        (lambda: poolbench.load("bars"), "holds no result"),
        (lambda: poolbench.load("tiny.yaml"), "is not JSON"),
    ],
)
def test_bad_input_raises(call, message):
    with pytest.raises(poolbench.InputError, match=message):
        call()


def test_a_failed_run_raises_with_the_study():
    class Failing(torch.nn.MaxPool2d):
        def forward(self, x):
            return 1 / 0 if len(x) == 16 else super().forward(x)

    poolbench.register("failing")(lambda channels, kernel, stride: Failing(kernel, stride))
    with pytest.raises(poolbench.RunError, match="ZeroDivisionError") as raised:
        poolbench.compare("tiny.yaml", pools=["max", "failing"], seeds=1)
    assert [pool.seeds[0].status for pool in raised.value.result.pools] == ["done", "failed"]


def test_a_new_measure_is_stored_judged_and_reported_by_shared_code(monkeypatch):
    monkeypatch.setitem(
        MEASURE_TEXTS, "mirrored", MeasureText("Accuracy when mirrored", "Mirrored.")
    )

    class Mirrored(Measure):
        name = "mirrored"

        def predict(self, predictor):
            return {"mirrored": predictor.predict(lambda x, rows: x.flip(3)).records}

        def scores(self, answers):
            return answers.arrays["mirrored"] == answers.labels

    MEASURES.append(Mirrored())
    try:
        study = poolbench.compare("tiny.yaml")
        score = poolbench.evaluate(next(Path("results/tiny/runs").iterdir()))
    finally:
        MEASURES.pop()
    assert study.measures["mirrored"].contrasts[0].candidate == "regularized"
    assert study.table().mirrored[0] == study.measures["mirrored"].pools["max"].mean
    assert all("| Accuracy when mirrored |" in one.report.read_text() for one in (study, score))


SCRIPT = """
import poolbench, torch
print("once")
POWER = 2

class Mine(torch.nn.AvgPool2d):
    def forward(self, x):
        return super().forward(x**POWER)

poolbench.register("mine")(lambda channels, kernel, stride: Mine(kernel, stride))
poolbench.register_dataset("noise")(lambda: [(image, n % 2) for n, image in enumerate(IMAGES)])
IMAGES = torch.rand(40, 1, 12, 12, generator=torch.Generator().manual_seed(0))

@poolbench.register_network("net")
def build(make_pool, shape, classes):
    return torch.nn.Sequential(make_pool(1), torch.nn.Flatten(), torch.nn.LazyLinear(classes))

options = dict(pools=["mine"], seeds=1, data="plugin:noise", out="out", device="cpu")
options["settings"] = {"model.name": "net", "model.widths": []}
assert poolbench.compare("tiny.yaml", jobs=2, **options).pools[0].cost.network

def plan():
    return poolbench.compare("tiny.yaml", dry_run=True, **options).plan["runs"]

assert plan().endswith("1 to reuse")
POWER = 3
assert plan().startswith("1 to train")
"""


def test_what_a_script_registers_works_in_workers_with_no_main_guard():
    Path("script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "once\n"), done.stderr
    [record] = Path("out/runs").glob("*/source/__main__.txt")
    assert "x**POWER" in record.read_text()


def test_a_run_of_a_script_is_evaluated_with_the_script_as_its_plugin(cli):
    Path("script.py").write_text(
        "import poolbench, torch\n"
        "poolbench.register('mine')(lambda channels, kernel, stride: torch.nn.AvgPool2d(kernel))\n"
        "if __name__ == '__main__':\n"
        "    poolbench.train('tiny.yaml', pool='mine', out='run', device=torch.device('cpu'))\n"
    )
    subprocess.run([sys.executable, "script.py"], check=True)
    assert cli("evaluate run --plugin script.py --json").json["own_test_set"]
    Path("script.py").write_text(Path("script.py").read_text().replace("Avg", "Max"))
    cli("evaluate run --plugin script.py", status=2)


def test_a_result_outlasts_a_change_of_folder(monkeypatch):
    run = poolbench.train("tiny.yaml", out="run")
    monkeypatch.chdir("bars")
    assert run.model() and poolbench.load(run.report).epochs == run.epochs


def test_the_example_notebook_runs():
    notebook = nbformat.read(EXAMPLES / "tour.ipynb", as_version=4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": "."}}).execute()
    shown = [
        out["data"] for cell in notebook.cells for out in cell.get("outputs", []) if "data" in out
    ]
    assert any("| mine |" in data.get("text/markdown", "") for data in shown)
