"""A pool that was built on the meta device ends up equal to one that was built directly."""

import pytest
import torch
from pooling.cases import assert_same

from poolbench.pooling.arguments import windows
from poolbench.pooling.registry import POOLS


def build(name, device):
    torch.manual_seed(0)
    with torch.device(device):
        return POOLS[name].create(3, windows(3, 2), {}, reference=True)


def output(layer):
    torch.manual_seed(1)
    return layer(torch.randn(2, 3, 9, 8))


def materialised(name):
    layer = build(name, "meta").to_empty(device="cpu")
    for tensor in [*layer.parameters(), *layer.buffers()]:
        tensor.data.fill_(7)  # uninitialised memory may hold the right values by chance
    return layer


@pytest.mark.parametrize("name", POOLS)
def test_to_empty_and_reset_parameters(name):
    layer = materialised(name)
    torch.manual_seed(0)
    for module in layer.modules():
        if list(module.parameters(recurse=False)):
            module.reset_parameters()
    assert_same(output(layer), output(build(name, "cpu")))


@pytest.mark.parametrize("assign", [False, True])
@pytest.mark.parametrize("name", POOLS)
def test_loading_a_state_dict(name, assign):
    layer, direct = build(name, "meta") if assign else materialised(name), build(name, "cpu")
    layer.load_state_dict(direct.state_dict(), assign=assign)
    assert_same(output(layer), output(direct))
