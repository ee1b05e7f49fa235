"""Weights files, as the libraries and their training scripts write them."""

import re
from argparse import Namespace

import pytest
import torch
import torchvision

import poolbench
from poolbench.config.schema import Config, ModelConfig
from poolbench.models import build_network, head_keys
from poolbench.models.defaults import with_library_defaults
from poolbench.models.pools import resolve_pools

timm = pytest.importorskip("timm")
[ORIGINAL] = resolve_pools(["original"], 3, None, has_sites=True)


def loaded(name, state, shape=(3, 32, 32), classes=3):
    torch.save(state, "weights.pt")
    config = ModelConfig(name=name, pretrained="weights.pt")
    return build_network(config, ORIGINAL, shape, classes, 0, pretrained=True).unwrap().eval()


def test_googlenet_from_a_file_gets_the_input_that_it_was_trained_on():
    stock = torchvision.models.googlenet(num_classes=3, transform_input=True, init_weights=False)
    x = torch.randn(2, 3, 32, 32)
    assert torch.equal(loaded("torchvision:googlenet", stock.state_dict())(x), stock.eval()(x))


def test_a_run_of_0_3_0_with_such_a_file_keeps_the_input_that_it_had(tiny):
    torch.save(torchvision.models.googlenet(init_weights=False).state_dict(), "weights.pt")
    settings = {"model.pretrained": "weights.pt", "data.size": 16, "data.train_limit": 20}
    settings |= {"train.robustness": False, "data.test_limit": 3}
    run = poolbench.train(
        "tiny.yaml", model="torchvision:googlenet", pool="original", epochs=1, settings=settings
    )
    assert run.model().network.transform_input
    assert not run.model_copy(update={"format_version": 3}).model().network.transform_input


def test_the_keys_of_torchvisions_densenet_files():
    stock = torchvision.models.densenet121(num_classes=3).state_dict()
    published = {
        re.sub(r"(denselayer\d+\.[a-z]+)(\d)", r"\1.\2", key): value
        for key, value in stock.items()
        if "num_batches_tracked" not in key
    }
    assert "features.denseblock1.denselayer1.norm.1.weight" in published
    state = loaded("torchvision:densenet121", published).state_dict()
    torch.testing.assert_close(state, stock, rtol=0, atol=0)


def test_mnasnet_loads_a_file_and_its_own_run(tiny):
    stock = torchvision.models.mnasnet0_5(num_classes=3)
    torch.save(dict(stock.state_dict()), "weights.pt")
    settings = {"model.pretrained": "weights.pt", "model.sites": "strides", "data.size": 32}
    settings |= {"train.robustness": False, "data.train_limit": 20}
    run = poolbench.train("tiny.yaml", model="torchvision:mnasnet0_5", epochs=1, settings=settings)
    stock.load_state_dict(torch.load(run.folder / "weights.pt"))
    torch.testing.assert_close(run.model().state_dict(), stock.state_dict(), rtol=0, atol=0)


def test_a_checkpoint_of_timms_training_script_gives_its_moving_average():
    last, average = (timm.create_model("test_resnet", num_classes=3).state_dict() for _ in "ab")
    saved = {"epoch": 9, "args": Namespace(lr=0.1), "state_dict": last, "state_dict_ema": average}
    state = loaded("timm:test_resnet", saved).state_dict()
    torch.testing.assert_close(state, average, rtol=0, atol=0)


def test_timm_adapts_the_first_convolution_to_grey_images(tiny):
    stock = timm.create_model("test_resnet")
    grey = loaded("timm:test_resnet", stock.state_dict(), (1, 32, 32))
    torch.testing.assert_close(grey.conv1[0].weight, stock.conv1[0].weight.sum(1, keepdim=True))
    settings = {"model.pretrained": "weights.pt", "data.channels": 1, "data.size": 32}
    run = poolbench.train("tiny.yaml", model="timm:test_resnet", epochs=1, settings=settings)
    assert (run.status, run.spec.model.mean) == ("done", [0.5])


@pytest.mark.parametrize("name", ["resnet18", "googlenet"])
def test_torchvision_refuses_grey_images_in_the_plan(tiny, name):
    settings = {"model.pretrained": True, "data.channels": 1, "data.size": 32}
    with pytest.raises(poolbench.InputError, match=r"data\.channels"):
        poolbench.train("tiny.yaml", model=f"torchvision:{name}", settings=settings, dry_run=True)


def test_a_layer_as_wide_as_the_classes_are_many_is_no_head():
    state = timm.create_model("test_resnet").state_dict()
    width = len(state.pop("conv1.0.weight"))
    with pytest.raises(poolbench.InputError, match=r"do not fit.*conv1\.0\.weight"):
        loaded("timm:test_resnet", state, classes=width)


def test_both_heads_of_a_distilled_network_are_its_head():
    found = head_keys(ModelConfig(name="timm:repvit_m0_9"), ORIGINAL, (3, 32, 32))
    heads = {f"body.head.{head}.l" for head in ("head", "head_dist")}
    assert found == {f"{head}.{kind}" for head in heads for kind in ("weight", "bias")}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("volo_d4_448.sail_in1k", (1.15, "center", 0)),
        ("convnext_base.fb_in22k_ft_in1k_384", (1.0, "squash", 0)),
    ],
)
def test_a_pretrained_network_brings_its_crop(name, expected):
    config = Config(model=ModelConfig(name=f"timm:{name}", pretrained=True))
    completed = with_library_defaults(config)
    assert (completed.data.crop_pct, completed.data.crop_mode, completed.data.fill) == expected
    assert not completed.train.flip
