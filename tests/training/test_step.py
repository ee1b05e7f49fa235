"""A CUDA graph changes no number, and never holds a layer of the user's."""

from pathlib import Path

import pytest
import torch
from mask_samples import write_pairs

from poolbench.config.schema import ModelConfig, TrainConfig
from poolbench.data.tensors import Batches
from poolbench.devices import prepare
from poolbench.models import build_network
from poolbench.models.pools import resolve_pools
from poolbench.pooling import backends
from poolbench.pooling.registry import POOLS
from poolbench.training.loop import Training

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
BUILT_IN = [name for name, entry in POOLS.items() if entry.is_built_in]
SHAPE = (3, 16, 16)

COUNTING = """
import torch, poolbench

class Counting(torch.nn.MaxPool2d):
    def __init__(self, kernel, stride):
        super().__init__(kernel, stride)
        self.count = 0
        self.register_buffer("steps", torch.zeros(()))

    def forward(self, x):
        self.count += self.training
        self.steps.fill_(self.count)
        return super().forward(x)

poolbench.register("counting")(lambda channels, kernel, stride: Counting(kernel, stride))
"""


def two_epochs(pool, model, config, may_capture):
    """With dropout, and a last batch that is too short for the graph."""
    device = prepare("cuda", config.precision)
    images = torch.randint(256, (52, *SHAPE), generator=torch.Generator().manual_seed(0))
    labels = torch.arange(52, device=device) % 3
    channels_last = config.layout == "channels_last"
    batches = Batches(images.byte().to(device), labels, 16, device, channels_last)
    [pool] = resolve_pools([pool], 2, 2, False)
    network = build_network(ModelConfig(name=model, dropout=0.2), pool, SHAPE, 3, seed=0)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    training = Training(network.to(device, memory_format=layout), config, 0, *[batches] * 3)
    training.warm_up(may_capture)
    assert (training.graph is not None) == may_capture
    return [training.run_epoch().train_loss for _ in range(2)], network.state_dict()


def assert_graph_equals_eager(pool, model, **recipe):
    replayed, eager = (two_epochs(pool, model, TrainConfig(**recipe), may) for may in (True, False))
    torch.testing.assert_close(replayed, eager, rtol=0, atol=0)


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("pool", BUILT_IN)
def test_a_graph_trains_each_pool_as_eager_steps_do(pool):
    recipe = {"optimizer": "adamw", "schedule": "linear", "flip": True, "precision": "bf16"}
    assert_graph_equals_eager(pool, "five-conv", layout="channels_last", **recipe)


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("layout", ["nchw", "channels_last"])
@pytest.mark.parametrize("optimizer", ["sgd", "muon"])
@pytest.mark.parametrize("model", ["two-conv", "three-block", "resnet", "whitened"])
def test_a_graph_trains_each_network_as_eager_steps_do(model, optimizer, layout):
    assert_graph_equals_eager("max", model, optimizer=optimizer, layout=layout)


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("pool", ["regularized", "seam"])
def test_a_graph_holds_the_layers_that_stand_in_for_triton(pool, monkeypatch):
    monkeypatch.setattr(backends, "_triton_works", lambda: False)
    monkeypatch.setattr(backends, "_load", backends._load.__wrapped__)
    assert_graph_equals_eager(pool, "two-conv")


@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, needs_gpu])]
)
def test_a_users_python_runs_at_every_step(train, device):
    Path("counting.py").write_text(COUNTING)
    changes = "pools=counting", "train.epochs=2", "train.batch_size=30", "data.validation=0"
    run = train("run", *changes, plugins=["counting.py"], device=device)
    assert not run.spec.is_built_in and run.weights()["pool.steps"] == 6


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("model", ["unet", "segnet"])
def test_segmentation_repeats_exactly_on_a_gpu(cli, model):
    write_pairs(Path("pairs"), range(30))
    line = f"train --data pairs --model {model} --epochs 2 --device cuda --json"
    first, second = (cli(f"{line} --out {out}").json for out in ("first", "second"))
    assert first["status"] == "done" and first["loss"] == second["loss"]
