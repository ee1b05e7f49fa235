"""The CUDA branches, on fake tensors, which raise if an operation mixes two devices.

Autograd's engine needs a real device, so of the backward pass only our kernels' launches run here.
"""

from collections import defaultdict
from importlib.util import find_spec

import pytest
import torch
from torch._subclasses import FakeTensorMode

from poolbench import create_pool
from poolbench.config.schema import ModelConfig, TrainConfig
from poolbench.data.tensors import Batches, _send
from poolbench.data.transforms import deform
from poolbench.measures.predicting import Predictor
from poolbench.models import build_network, wrapped
from poolbench.models.pools import resolve_pools
from poolbench.pooling.registry import POOLS
from poolbench.training.loop import epoch_batches

pytestmark = pytest.mark.skipif(not torch.backends.cuda.is_built(), reason="needs a CUDA build")
BUILT_IN = [name for name, entry in POOLS.items() if entry.is_built_in]
CUDA = torch.device("cuda:0")


@pytest.fixture
def fake(monkeypatch):
    mode, real = FakeTensorMode(allow_non_fake_inputs=True), torch.Generator
    monkeypatch.setattr(torch, "Generator", lambda *_: real())
    monkeypatch.setattr(torch.cuda, "default_generators", defaultdict(real))
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
    monkeypatch.setattr(wrapped, "draw_seed", lambda: 0)  # a fake tensor has no value
    return mode


def test_a_tensor_on_the_wrong_device_is_noticed(fake):
    with fake, pytest.raises(RuntimeError, match="device"):
        torch.ones(2, device=CUDA) + torch.ones(2)


@pytest.mark.parametrize("name", BUILT_IN)
def test_each_pool_stays_on_the_device(fake, name):
    with fake, torch.no_grad():
        with CUDA:
            layers = [create_pool(name, 4, 2), create_pool(name, 4, 3, 2, padding=1)]
        for layer in layers:
            for dtype in torch.float32, torch.bfloat16:
                x = torch.empty(2, 8, 8, 4, dtype=dtype, device=CUDA).permute(0, 3, 1, 2)
                for training in True, False:
                    y = layer.train(training)(x)
                    assert (y.device, y.dtype, y.shape) == (CUDA, dtype, (2, 4, 4, 4))


@pytest.mark.parametrize("name", ["two-conv", "resnet", "torchvision:squeezenet1_1"])
def test_augmenting_and_predicting_stay_on_the_device(fake, name):
    model = ModelConfig(name=name, mean=[0.5], std=[0.2])
    [pool] = resolve_pools(["max"], 2, None, model.is_from_library)
    network = build_network(model, pool, (3, 32, 32), 3, seed=0)
    config = TrainConfig(flip=True, crop=2, resized_crop=0.5)
    with fake, torch.no_grad():
        for layer in network.modules():
            for tensors in layer._parameters, layer._buffers:
                tensors |= {key: t.to(CUDA) for key, t in tensors.items() if t is not None}
        images = torch.empty(6, 3, 32, 32, dtype=torch.uint8, device=CUDA)
        batches = Batches(images, torch.zeros(6, dtype=torch.int64, device=CUDA), 4, CUDA, True)
        network.start_epoch(0, 1, CUDA)
        for x, _ in epoch_batches(batches, config, 0, 1, allow_one_image=False):
            deformed = deform(x, torch.empty(len(x), 2, 3, 3, device=CUDA), 0.1)
            assert network(deformed).device == CUDA
        predictor = Predictor(network, batches, "fp32", 0)
        assert predictor.each_batch(lambda x, *_: (predictor.forward(x),))[0].device == CUDA


@pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")
@pytest.mark.parametrize("operator", ["regularized", "seam", "selection"])
def test_the_triton_kernels_are_given_tensors_of_their_device(fake, monkeypatch, operator):
    from poolbench.pooling.kernel_check import POOLED, SHAPE, WINDOWS
    from poolbench.pooling.selection.launch import Launch

    kernels, devices = pytest.importorskip(f"poolbench.pooling.{operator}.gpu"), set()
    monkeypatch.setattr(Launch, "__call__", lambda _, *all: devices.update(t.device for t in all))
    with fake:
        x, out = torch.empty(SHAPE, device=CUDA), torch.empty(*SHAPE[:2], *POOLED, device=CUDA)
        if operator == "selection":
            kernels.scatter(out, out.int(), x, False, WINDOWS)
            kernels.scatter(out, out.int(), x, False, None)
        else:
            kernels.pool(x, out, out.int(), False, *([] if operator == "seam" else [WINDOWS, 3]))
    assert devices == {CUDA}


def test_only_a_copy_from_pinned_memory_does_not_wait():
    """On mps, such a copy may read a temporary batch after its memory has been reused."""

    class Batch:
        is_cpu, is_pinned = True, False

        def pin_memory(self):
            self.is_pinned = True
            return self

        def to(self, device, non_blocking=False):
            return self.is_pinned, non_blocking

    assert _send(Batch(), torch.device("mps")) == (False, False)
    assert _send(Batch(), CUDA) == (True, True)
