"""What a plugin builds and computes is part of a run's identity, wherever its values come from."""

import importlib
import shutil
import sys
from pathlib import Path

import pytest
import torch

import poolbench
from poolbench.config.loading import load_config, parse_assignment
from poolbench.models import probe
from poolbench.plugins import load_plugins
from poolbench.results.run import Run
from poolbench.study.execution import train
from poolbench.study.plan import Experiment, plan_steps
from poolbench.study.variants import open_variants

pytestmark = pytest.mark.usefixtures("tiny")

POOL = """
import os, numpy, torch, poolbench
SCALE = alpha = 1.0

def env():
    return float(os.environ.get("value".upper(), 1))

class Pool(torch.nn.MaxPool2d):
    calls = 0

    def __init__(self, channels, kernel, stride):
        super().__init__(kernel, stride)
        self.alpha = torch.tensor(alpha)
        {init}

    def forward(self, x):
        Pool.calls += 1
        y = super().forward(x)
        return {result}

poolbench.register("mine")(Pool)

@poolbench.register_network("net")
def build(make_pool, shape, classes):
    first = torch.nn.Conv2d(shape[0], 2, 3), torch.nn.BatchNorm2d(2, momentum={momentum})
    head = torch.nn.Flatten(), torch.nn.LazyLinear(classes)
    return torch.nn.Sequential(*first, make_pool(2), *head)
"""
NETWORK = "model.name=net", "model.widths=[]"


def code(result="y", init="", momentum="0.1"):
    return POOL.format(result=result, init=init, momentum=momentum)


def in_notebook(text):
    exec(text, cell := {"__name__": "__main__"})
    return cell


def job(*changes, plugins=()):
    _, config = load_config("tiny.yaml", [*map(parse_assignment, ["pools=mine", *changes])])
    return Experiment.of(config, "cpu", load_plugins(plugins)).jobs(Path("runs"))[0]


@pytest.mark.parametrize(
    "parts",
    [
        {"result": "y * env()"},
        {"result": "y + self.training * env() * torch.rand_like(y)"},
        {"result": "y if self.training else y * env()"},
        {"result": "y.detach() + env() * (y - y.detach())"},
        {"init": "self.warm_up_steps = 1000 * env()"},
        {"momentum": "0.1 * env()"},
        {"result": "y.clamp(max=50 * float(os.getenv('VALUE')))"},
    ],
    ids=["output", "training mode", "eval mode", "gradient", "attribute", "network", "no effect"],
)
def test_an_environment_variable_counts(parts, monkeypatch):
    Path("plugin.py").write_text(code(**parts))
    keys = []
    for value in "1", "1", "2":
        monkeypatch.setenv("VALUE", value)
        keys.append(job(*NETWORK, plugins=["plugin.py"]).spec.key)
    assert keys[0] == keys[1] != keys[2]


@pytest.mark.parametrize("value", ["torch.load('cap.pt')", "torch.load('cap.pt').numpy()"])
def test_a_loaded_tensor_counts_though_it_does_not_change_the_probes_output(value):
    in_notebook(code("y.clamp(max=float(self.cap))", f"self.cap = {value}"))
    keys = []
    for cap in 50.0, 50.0, 1000.0:
        torch.save(torch.tensor(cap), "cap.pt")
        keys.append(job().spec.key)
    assert keys[0] == keys[1] != keys[2]


def test_a_weights_file_counts_and_its_run_still_gives_its_model():
    in_notebook(code("y * self.gain", "self.gain = torch.nn.Parameter(torch.load('gain.pt'))"))
    torch.save(torch.ones(()), "gain.pt")
    train(first := job(), print)
    torch.save(torch.zeros(()), "gain.pt")
    [step] = plan_steps([job()])
    assert (step.action, step.reason) == ("train", "what the plugin computes changed")
    assert poolbench.load(first.path).model().pool.gain > 0.5


@pytest.mark.parametrize("result", ["y * self.alpha", "y * (alpha if len(y) > 100 else 1)"])
def test_a_notebooks_global_counts_and_its_other_variables_and_comments_do_not(result):
    cell = in_notebook(code(f"({result}).mean(0) + y"))
    before = job().spec.key
    cell["mean"] = 0.5
    assert job().spec.key == before
    cell = in_notebook(code(f"({result}).mean(0) + y").replace("x):", "x):\n        'Doc'  # 1\n"))
    assert job().spec.key == before
    cell["alpha"] = 2.0
    assert job().spec.key != before


def test_a_model_is_refused_once_its_pool_computes_something_else():
    cell = in_notebook(code("y * SCALE"))
    run = poolbench.train("tiny.yaml", pool="mine")
    cell["SCALE"] = 0.0
    with pytest.raises(poolbench.InputError, match="computes something else"):
        run.model()


def test_a_worker_refuses_to_train_the_files_value_under_the_callers_key(monkeypatch):
    Path("mypools.py").write_text(code("y * SCALE"))
    monkeypatch.syspath_prepend(".")
    try:
        module = importlib.import_module("mypools")
        module.SCALE = 0.0
        planned = job()
        importlib.reload(module)  # as a worker has it
        with pytest.raises(poolbench.RunError, match=r"not what the plan saw.*SCALE"):
            train(planned, print)
    finally:
        del sys.modules["mypools"]
    assert not planned.path.exists()


def test_a_pool_with_unseeded_noise_is_trained_and_reused():
    in_notebook(code("y + numpy.random.default_rng().random()"))
    train(job(), print)
    assert plan_steps([job()])[0].action == "reuse"


def test_another_processors_rounding_changes_no_identity(cli, monkeypatch):
    Path("plugin.py").write_text(code())
    line = "train tiny.yaml --plugin plugin.py --pool mine --model net --set model.widths=[] --json"
    first = Path(cli(line).json["run"])
    shutil.copytree(first, "copy")
    exact = probe._projection
    monkeypatch.setattr(probe, "_projection", lambda tensors: [v * 1.00001 for v in exact(tensors)])
    assert Path(cli(line).json["run"]) == first
    cli(f"{line} --out copy")
    assert Run.open(Path("copy")).epochs == Run.open(first).epochs  # with their seconds
    cli(f"{line} --seed 1 --out elsewhere/run")
    assert len(open_variants([first, Path("elsewhere/run")])) == 1
