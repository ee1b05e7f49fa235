"""A study trains on a device only in a layout in which a step gives the CPU's results."""

from unittest.mock import patch

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import poolbench
from poolbench.config.schema import ModelConfig, TrainConfig
from poolbench.devices import prepare
from poolbench.models import agreement, build_network, layout
from poolbench.models.agreement import find_difference
from poolbench.models.pools import resolve_pools
from poolbench.pooling.registry import POOLS

CPU, SHAPE = torch.device("cpu"), (3, 32, 32)
BUILT_IN = [name for name, entry in POOLS.items() if entry.is_built_in]
RESNET = ModelConfig(name="timm:resnet10t", sites="all")
needs_gpu = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA")]


def pools_of(model, *names):
    return resolve_pools(list(names), 2, None, model.is_from_library)


def assert_agrees(network, shape, device, order):
    with patch.object(agreement, "_differing", wraps=agreement._differing) as comparison:
        assert find_difference(network, shape, prepare(device), order) is None
    assert comparison.call_count == 2  # neither mode was passed over


def network_with(model, pool, shape):
    return build_network(model, *pools_of(model, pool), shape, 5, seed=0)


@pytest.mark.parametrize("pool", BUILT_IN)
def test_rounding_and_random_numbers_are_no_difference(pool):
    """Convolutions round otherwise in channels_last, and dropout draws in the order of memory."""
    model = ModelConfig(name="five-conv", dropout=0.3)
    assert_agrees(network_with(model, pool, (3, 16, 16)), (3, 16, 16), "cpu", "channels_last")


@pytest.mark.parametrize("pool", BUILT_IN)
@pytest.mark.parametrize("order", ["nchw", "channels_last"])
@pytest.mark.parametrize("device", [pytest.param("cuda", marks=needs_gpu)])
def test_a_gpu_agrees_with_each_pool(device, order, pool):
    model = ModelConfig(name="torchvision:resnet18")
    assert_agrees(network_with(model, pool, SHAPE), SHAPE, device, order)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_the_random_layers_of_pytorch_are_no_difference(device):
    class Attention(nn.Module):
        def forward(self, x):
            return x + F.scaled_dot_product_attention(x, x, x, dropout_p=0.2 * self.training)

    class DropPath(nn.Module):
        def forward(self, x):
            return x * x.new_empty(len(x), 1, 1, 1).bernoulli_(0.7) + torch.randn_like(x)

    random = [nn.Dropout(inplace=True), nn.Dropout2d(), nn.RReLU(), DropPath(), Attention()]
    network = nn.Sequential(nn.Conv2d(3, 8, 3), *random, nn.FractionalMaxPool2d(2, 5))
    assert_agrees(network, (3, 10, 10), device, "channels_last")


def plant_shifted_gradient(monkeypatch, is_affected):
    """As CUDA's average pooling did, which forgot the padding in its backward pass."""
    real = F.avg_pool2d

    def avg_pool2d(x, *arguments, **keywords):
        if is_affected(x) and x.requires_grad:
            x = x.clone()
            x.register_hook(lambda gradient: gradient.roll((1, 1), (2, 3)))
        return real(x, *arguments, **keywords)

    monkeypatch.setattr(F, "avg_pool2d", avg_pool2d)


@pytest.fixture
def choose(monkeypatch):
    """Chooses the layout for a GPU, whose work the CPU does."""
    monkeypatch.setattr(layout, "prepare", lambda _: CPU)

    def run(*pools, device="cuda", **train):
        return layout.choose_layout(
            RESNET, TrainConfig(**train), pools_of(RESNET, *pools), SHAPE, device
        )

    return run


@pytest.mark.parametrize("train", [{"precision": "bf16"}, {"layout": "channels_last"}], ids=str)
def test_nchw_is_used_if_only_that_agrees(choose, monkeypatch, train):
    assert choose("max", "avg", **train) == ("channels_last", None)
    plant_shifted_gradient(monkeypatch, lambda x: not x.is_contiguous())
    used, reason = choose("max", "avg", **train)
    assert used == "nchw"
    assert reason.startswith("with avg: the gradient of body.")


def test_a_device_that_is_wrong_in_both_layouts_is_refused(choose, monkeypatch):
    real = agreement._Pass

    def wrong_on_the_device(module, x, random_functions, given):
        with monkeypatch.context() as patches:
            plant_shifted_gradient(patches, lambda _: bool(given))
            return real(module, x, random_functions, given)

    monkeypatch.setattr(agreement, "_Pass", wrong_on_the_device)
    with pytest.raises(poolbench.InputError, match="--device cuda: a training step does not give"):
        choose("avg", precision="bf16")


def test_mps_and_float32_on_cuda_train_in_nchw(choose):
    assert choose("max", device="mps", precision="bf16") == ("nchw", None)
    assert choose("max") == ("nchw", None)


def test_a_branch_whose_last_weights_are_zero_is_compared_too(monkeypatch):
    class Residual(nn.Sequential):
        def forward(self, x):
            return x + super().forward(x)

    block = Residual(nn.Conv2d(3, 3, 1), nn.AvgPool2d(3, 1, 1), nn.BatchNorm2d(3))
    nn.init.zeros_(block[2].weight)
    plant_shifted_gradient(monkeypatch, lambda x: not x.is_contiguous())
    found = find_difference(block, (3, 8, 8), CPU, "channels_last")
    assert found == "the gradient of 0 differs in training mode"


def test_a_wrong_output_is_named_by_the_layer_that_gets_it():
    class WrongInEval(nn.Module):
        def forward(self, x):
            return x if self.training or x.is_contiguous() else 1.05 * x

    network = nn.Sequential(nn.Conv2d(3, 4, 1), WrongInEval(), nn.BatchNorm2d(4))
    found = find_difference(network, (3, 8, 8), CPU, "channels_last")
    assert found == "the input of 2 differs in eval mode"


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=needs_gpu)])
def test_the_padded_average_pooling_of_pytorch_is_caught_where_it_is_wrong(device):
    network = nn.Sequential(nn.Conv2d(3, 8, 3), nn.AvgPool2d(3, 2, 1))
    found = find_difference(network, SHAPE, prepare(device), "channels_last")
    assert (found is not None) == (torch.__version__ < "2.14")
    assert find_difference(network, SHAPE, prepare(device), "nchw") is None
