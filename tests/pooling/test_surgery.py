"""What other tools do to a network, before or after its pools are swapped."""

import pytest
import torch
import torchvision
from pooling.cases import assert_same
from torch import nn
from torch.fx.experimental.optimization import fuse
from torch.nn.utils import parametrizations, prune

from poolbench.pooling import PooledConv2d, swap

timm = pytest.importorskip("timm")
pytestmark = pytest.mark.filterwarnings(
    "ignore::FutureWarning", "ignore::DeprecationWarning", "ignore::UserWarning"
)


def images(size=16):
    return torch.rand(4, 3, size, size, generator=torch.Generator().manual_seed(0))


def network():
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 8, 3, padding=1), nn.Conv2d(8, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU()
    model = nn.Sequential(*layers, nn.MaxPool2d(2))
    model(images())  # so that batch norm has statistics to fold
    return model.eval()


@pytest.mark.parametrize("pool", ["blur", "regularized", "max"])
def test_batch_norm_folds_with_the_tools_of_pytorch(pool):
    new = swap(network(), pool, images(), "all")
    assert isinstance(new[1], PooledConv2d)
    assert not any(layer._forward_pre_hooks for layer in new.modules())
    for folded in fuse(new), torch.ao.quantization.fuse_modules(new, [["1.conv", "2"]]):
        assert not any(isinstance(layer, nn.BatchNorm2d) for layer in folded.modules())
        torch.testing.assert_close(folded(images()), new(images()), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("pool", ["blur", "regularized", "max", "conv"])
def test_a_quantised_network_keeps_its_pools(pool):
    quantize_fx = pytest.importorskip("torch.ao.quantization.quantize_fx")
    new, x = swap(network(), pool, images(), "all"), images()
    mapping = torch.ao.quantization.get_default_qconfig_mapping(torch.backends.quantized.engine)
    prepared = quantize_fx.prepare_fx(swap(network(), pool, x, "all"), mapping, (x,))
    prepared(x)
    quantised = quantize_fx.convert_fx(prepared)
    assert sum("quantized" in type(layer).__module__ for layer in quantised.modules()) == 2
    assert quantised(x).shape == new(x).shape == (4, 8, 4, 4)
    assert (quantised(x) - new(x)).abs().median() < 0.05 * new(x).std()


def test_rebuilding_the_convolution_raises_and_swapping_afterwards_works():
    model, x = timm.create_model("repvgg_a0").eval(), images(64)
    with pytest.raises(AttributeError, match="'PooledConv2d' object has no attribute 'weight'"):
        timm.utils.reparameterize_model(swap(model, "blur", x, "strides"))
    new = swap(timm.utils.reparameterize_model(model), "blur", x, "strides")
    assert new.forward_features(x).shape[2:] == (2, 2)


@pytest.mark.parametrize("name", ["resnet18", "mnasnet0_5"])
def test_checkpoints_load_both_ways_with_their_values(name):
    stock, other = (torchvision.models.get_model(name, num_classes=2) for _ in range(2))
    new = swap(other, "blur", images(32), "all")
    new.load_state_dict(stock.state_dict())
    other.load_state_dict(new.state_dict())
    assert list(new.state_dict()) == list(stock.state_dict())
    torch.testing.assert_close(other.state_dict(), stock.state_dict(), rtol=0, atol=0)


def test_a_pools_own_weights_load_and_a_missing_weight_is_an_error():
    one, other = (swap(network(), "conv", images(), "strides") for _ in range(2))
    nn.init.normal_(next(one[1].pool.parameters()))
    other.load_state_dict(state := one.state_dict())
    assert_same(other(images()), one(images()))
    del state["1.weight"]
    with pytest.raises(RuntimeError, match="Missing key"):
        other.load_state_dict(state)


def test_hooks_on_a_replaced_pool_stay_and_can_be_removed():
    model, seen = network(), []
    model[4].register_forward_pre_hook(lambda _, args, __: seen.append("pre"), with_kwargs=True)
    model.handle = model[4].register_forward_hook(lambda _, __, y: 0 * y)
    model[4].register_full_backward_hook(lambda *_: seen.append("backward"))
    new = swap(model, "blur", images())
    seen.clear()
    y = new(images())
    y.sum().backward()
    assert seen == ["pre", "backward"] and not y.any()
    new.handle.remove()
    assert new(images()).any() and not model(images()).any()


def test_timm_gets_every_feature_map_by_its_hooks():
    model = timm.create_model("vgg11", features_only=True, feature_cls="hook").eval()
    shapes = [
        [y.shape for y in net(images(32))] for net in (model, swap(model, "blur", images(32)))
    ]
    assert shapes[0] == shapes[1] and len(shapes[0]) == 6


@pytest.mark.parametrize(
    "change",
    [
        lambda layer: prune.l1_unstructured(layer, "weight", 0.5),
        nn.utils.weight_norm,
        nn.utils.spectral_norm,
        parametrizations.weight_norm,
        parametrizations.spectral_norm,
    ],
)
def test_a_network_with_computed_weights_swaps_and_trains(change):
    model, x = network(), images()
    change(model[1])
    model(x)  # which leaves the computed weight in the graph
    new = swap(model, "max", x, "all")
    pooled = nn.functional.max_pool2d(model[0](x), 3, 2, 1)
    expected = model[2:](nn.functional.conv2d(pooled, model[1].weight, model[1].bias, padding=1))
    torch.testing.assert_close(new(x), expected)
    new(x).sum().backward()
    assert all(p.grad is not None for p in new.parameters())
    assert all(p.grad is None for p in model.parameters())
    model.load_state_dict(new.state_dict())
    new.load_state_dict(model.state_dict())


def test_a_weight_that_is_set_beside_the_convolution_is_an_error():
    new = swap(network(), "blur", images(), "all")
    with pytest.raises(AttributeError, match=r"Set conv\.weight"):
        torch.func.functional_call(new, new.state_dict(), images())
    weights = {name: 0 * weight for name, weight in new.named_parameters()}
    assert not torch.func.functional_call(new, weights, images()).any()
