import pytest
import torch
from torch import nn

from poolbench.config.schema import ModelConfig
from poolbench.models import build_network
from poolbench.pools import Pool


def network(shape, classes, kernel, **settings):
    pool = Pool(label="max", name="max", kernel=kernel, stride=kernel)
    return build_network(ModelConfig(**settings), pool, shape, classes, seed=0)


def weight_shapes(model):
    return [tuple(p.shape) for name, p in model.named_parameters() if name.endswith("weight")]


def test_three_block_is_the_regularized_papers_network():
    model = network((1, 60, 60), 37, 5, name="three-block")
    channels = [(64, 1), (64, 64), (128, 64), (128, 128), (256, 128), (256, 256)]
    assert weight_shapes(model) == [*((*pair, 3, 3) for pair in channels), (37, 256 * 3 * 3)]
    assert model.head.dropout0.share == 0.25
    assert model(torch.rand(1, 1, 60, 60)).shape == (1, 37)


def test_two_conv_is_the_seam_papers_network():
    model = network((3, 32, 32), 2, 2, freeze_first=True)
    assert weight_shapes(model) == [(16, 3, 3, 3), (32, 16, 3, 3), (2, 32 * 16 * 16)]
    assert [p.requires_grad for p in model.parameters()] == [False] * 2 + [True] * 4


def test_hidden_layers_and_odd_sizes():
    model = network((1, 23, 31), 4, 2, name="three-block", widths=[2, 3, 4], hidden=[7, 6])
    assert weight_shapes(model)[-3:] == [(7, 4 * 2 * 3), (6, 7), (4, 6)]
    assert model(torch.rand(2, 1, 23, 31)).shape == (2, 4)


def test_he_weights_keep_the_signal():
    layers = network((1, 60, 60), 10, 5, name="three-block", init="he").modules()
    last = [layer for layer in layers if isinstance(layer, nn.Conv2d)][-1]
    assert last.weight.var().item() == pytest.approx(2 / (256 * 9), rel=0.02)
