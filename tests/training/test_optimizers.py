"""Muon, and the whitening layer that it is used with."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from poolbench.config.schema import TrainConfig
from poolbench.models.whitening import Whitening
from poolbench.training.optimizers import make_optimizer, orthogonalise


@pytest.mark.parametrize("shape", [(16, 72), (72, 16)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_singular_values_come_near_one_and_keep_their_directions(shape, dtype):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    found = orthogonalise(left * torch.linspace(100, 1000, 16) @ right, dtype).float()
    values = left.T @ found @ right.T
    assert values.diag().min() > 0.6 and values.diag().max() < 1.3
    torch.testing.assert_close(values, values.diag().diag(), atol=0.05, rtol=0)


def stepped(optimizer, scale=1.0, layout=torch.contiguous_format):
    """How one step moves each weight."""
    torch.manual_seed(0)
    layers = (
        nn.Conv2d(3, 8, 3),
        nn.Conv2d(8, 8, 3),
        nn.Conv2d(8, 8, 3, groups=8),
        nn.Conv2d(8, 2, 1),
    )
    network = nn.Sequential(*layers).to(memory_format=layout)
    before = {name: weight.clone() for name, weight in network.named_parameters()}
    (scale * network(torch.randn(16, 3, 12, 12)).square().sum()).backward()
    make_optimizer(network, TrainConfig(optimizer=optimizer, lr=0.01)).step()
    return {name: weight - before[name] for name, weight in network.named_parameters()}


def test_muon_takes_the_hidden_convolutions_at_adams_scale():
    muon, adam = stepped("muon"), stepped("adamw")
    assert [name for name in muon if not torch.equal(muon[name], adam[name])] == ["1.weight"]
    assert muon["1.weight"].square().mean().sqrt().item() == pytest.approx(0.002, rel=0.4)
    torch.testing.assert_close(stepped("muon", 100.0, torch.channels_last), muon, atol=1e-5, rtol=0)


def test_whitening_decorrelates_the_patches():
    torch.manual_seed(0)
    smooth = F.avg_pool2d(torch.rand(64, 3, 22, 22), 3, 1)
    layer = Whitening(3, 16)
    layer.fit_to(smooth.split(16))
    maps = layer(smooth)[:, :, 1:-1, 1:-1]
    torch.testing.assert_close(maps[:, 1::2], -maps[:, ::2])
    covariance = maps[:, ::2].transpose(0, 1).flatten(1).cov()
    torch.testing.assert_close(covariance, torch.eye(8), atol=0.1, rtol=0)
