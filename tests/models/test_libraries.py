"""Studies on the networks of timm and torchvision. Nothing is downloaded."""

import os
import pickle
from pathlib import Path

import pytest
import torch
import torchvision
from samples import bars

import poolbench
from poolbench.config.schema import ModelConfig
from poolbench.models import build_network, libraries
from poolbench.models.pools import resolve_pools

timm = pytest.importorskip("timm")

SMALL = "timm:test_resnet"
STUDY = f"tiny.yaml --model {SMALL} --set data.size=32 --epochs 1"


@pytest.fixture(autouse=True)
def hub(monkeypatch):
    """The pretrained weights are those of a seeded network with 1,000 classes."""
    torch.manual_seed(5)
    published = timm.create_model("test_resnet")
    monkeypatch.setattr(libraries.TimmModel, "create_pretrained", lambda _: published)
    libraries.download_weights.cache_clear()
    return published


def network(pool, name=SMALL, shape=(3, 32, 32), **settings):
    [resolved] = resolve_pools([pool], 3, None, has_sites=True)
    return build_network(ModelConfig(name=name, **settings), resolved, shape, 3, 0, pretrained=True)


def test_a_pretrained_network_brings_its_input_and_recipe_unless_they_are_set(tiny):
    def config(source=None, **settings):
        options = {
            "model": "timm:resnet18.a1_in1k",
            "settings": {"model.pretrained": True} | settings,
        }
        return poolbench.compare(source, data="bars", pools="blur", dry_run=True, **options).config

    usual = config()
    assert (usual.data.size, usual.data.crop_pct, usual.data.interpolation) == (
        224,
        0.95,
        "bicubic",
    )
    assert (usual.data.channels, usual.model.mean) == (3, [0.485, 0.456, 0.406])
    assert (usual.pools, usual.train.optimizer) == (["original", "blur"], "adamw")
    own = config("tiny.yaml", **{"data.size": 40})
    assert (own.data.size, own.train.lr, own.train.warmup) == (40, 0.02, usual.train.warmup)


def test_a_study_lists_and_times_every_site_and_shows_the_recovery(cli):
    options = "--set model.pretrained=true --set model.sites=all --set report.pictures=true"
    result = cli(f"compare {STUDY} --pool regularized,conv --seeds 1 {options} --out out --json")
    study, report = poolbench.load("out"), Path("out/report.md").read_text()
    original, regularized, conv = study.pools
    assert (original.name, original.verdict) == ("original", "baseline")
    assert len(study.sites) > 3 and all(site in result.stderr for site in study.sites)
    assert "it reads the image" in result.stderr and "## Sites" in report

    timed = [c for c in study.profile.cases if c.kind == "layer" and c.passes == "forward"]
    medians = {(*c.shape[1:], c.kernel): c.median for c in timed if c.pool == "regularized"}
    sites = poolbench.find_sites(timm.create_model("test_resnet"), torch.zeros(1, 3, 32, 32), "all")
    total = sum(medians[(*site.input_shape[1:], site.windows.kernel[0])] for site in sites)
    assert regularized.cost.layer.median == pytest.approx(total)
    assert original.cost.network and not original.cost.layer

    assert original.parameters == regularized.parameters < conv.parameters
    assert original.flops == regularized.flops < conv.flops
    assert "| Test accuracy after epoch | 1 |" in report and "| MFLOPs an image |" in report


def test_the_trained_model_has_the_librarys_keys_and_normalises_its_input(tiny, monkeypatch):
    settings = {"model.pretrained": True, "data.size": None}
    run = poolbench.train("tiny.yaml", model=SMALL, pool="blur", settings=settings)
    libraries.download_weights.cache_clear()
    monkeypatch.delattr(libraries.TimmModel, "create_pretrained")  # which a stored run never needs
    model, plain = (
        poolbench.load(run.folder).model(),
        timm.create_model("test_resnet", num_classes=3),
    )
    plain.load_state_dict(torch.load(run.folder / "weights.pt"))
    images = (torch.from_numpy(bars(30, seed=1)[0])[:, None] / 255).expand(-1, 3, -1, -1)
    assert type(model.network) is type(plain) and list(model.state_dict()) == list(run.weights())
    assert model(images).argmax(1).tolist() == run.predictions().tolist()
    assert not any(layer._forward_pre_hooks or layer.training for layer in model.modules())
    torch.testing.assert_close(torch.fx.symbolic_trace(model)(images), model(images))
    mean, std = (torch.tensor(v)[:, None, None] for v in (run.spec.model.mean, run.spec.model.std))
    swapped = poolbench.swap(plain.eval(), "blur", images)
    torch.testing.assert_close(model(images), swapped((images - mean) / std))
    assert poolbench.evaluate(run).accuracy == run.accuracy
    assert (
        poolbench.train(run.folder / "config.yaml", out=run.folder, dry_run=True)
        .plan["runs"]
        .endswith("1 to reuse")
    )


def test_every_pool_starts_from_the_same_weights_and_gets_the_same_dropout_masks():
    x, outputs = torch.rand(2, 3, 32, 32), []
    for pool in ("original", "max"):
        model = network(pool, "torchvision:squeezenet1_1")
        model.start_epoch(0, 1, torch.device("cpu"))
        outputs.append(model(x))
    assert torch.equal(*outputs)


@pytest.mark.parametrize(
    "saved",
    [
        lambda state: state,
        lambda state: {"epoch": 3, "state_dict": {f"module.{k}": v for k, v in state.items()}},
        lambda state: {k: v for k, v in state.items() if not k.startswith("fc.")},
    ],
)
def test_a_weights_file_loads_with_a_new_head(hub, saved):
    torch.save(saved(hub.state_dict()), "weights.pt")
    loaded = network("regularized", pretrained="weights.pt").unwrap().state_dict()
    assert loaded["fc.weight"].shape[0] == 3
    assert all(torch.equal(v, loaded[k]) for k, v in hub.state_dict().items() if k[:3] != "fc.")


def test_other_weights_train_again_and_moved_ones_do_not(cli, hub):
    torch.save(hub.state_dict(), "a.pt")
    cli(f"train {STUDY} --set model.pretrained=a.pt --out run")
    Path("a.pt").rename("b.pt")
    line = f"train {STUDY} --set model.pretrained=b.pt --out run --dry-run"
    assert "1 to reuse" in cli(line).stderr
    torch.save(timm.create_model("test_resnet").state_dict(), "b.pt")
    assert "holds a different run (library was" in cli(line, status=2).stderr


class RunsCode:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--model timm:resnet1B", "Did you mean resnet1"),
        ("--model timm:hf-hub:someone/model", "timm has no model"),
        ("--model timm:resnet18.nonsense", "timm has no model"),
        ("--model torchvision:maskrcnn_resnet50_fpn", "torchvision has no model"),
        (f"--model {SMALL} --set model.pretrained=code.pt", "could run code"),
        (f"--model {SMALL} --set model.pretrained=other.pt", "do not fit"),
        (f"--model {SMALL} --set model.pretrained=absent.pt", "is not a file"),
        (f"--model {SMALL} --pool max,kernel=2", "each site has its own kernel"),
        ("--model torchvision:mobilenet_v2", 'Use sites="strides"'),
        ("--model torchvision:vgg11", "fails on images of 3x12x12"),
        ("--model torchvision:resnet18 --pool seam --set model.sites=[layer2.0.conv1]", "line up"),
        ("--pool original", "Add such a network"),
        ("--set model.pretrained=true", "only timm: and torchvision:"),
    ],
)
def test_what_cannot_work_is_refused_before_training(cli, options, message):
    Path("code.pt").write_bytes(pickle.dumps(RunsCode(), protocol=2))
    torch.save(torchvision.ops.MLP(2, [2]).state_dict(), "other.pt")
    assert message in cli(f"compare tiny.yaml {options}", status=2).stderr
    assert not Path("results").exists() and not Path("ran").exists()


def test_without_timm_the_error_says_how_to_get_it(cli, monkeypatch):
    monkeypatch.setattr(libraries, "find_spec", lambda _: None)
    assert "pip install timm" in cli("compare --model timm:resnet34", status=2).stderr


def test_a_plugins_network_sizes_each_site_and_its_branches_stay_lined_up(tiny):
    class Branches(torch.nn.Module):
        def __init__(self, make_pool, shape, classes):
            super().__init__()
            self.one, self.other = (make_pool(1, kernel=3, stride=2, padding=1) for _ in range(2))
            self.head = torch.nn.Linear(36, classes)

        def forward(self, x):
            self.parts = self.one(x), self.other(x.flip(3))
            return self.head(sum(self.parts).flatten(1))

    poolbench.register_network("branches")(Branches)
    model = build_network(
        ModelConfig(name="branches"), resolve_pools(["seam"], 2, None)[0], (1, 12, 12), 3, 0
    )
    x = torch.randperm(144).float().view(1, 1, 12, 12)
    model(x)
    places = x.flatten().argsort()[model.body.parts[0].flatten().long()]
    assert torch.equal(model.body.parts[1].flatten(), x.flip(3).flatten()[places])


def test_a_strided_1x1_convolution_on_the_image_has_the_right_gradient_in_channels_last():
    """As PyTorch runs it on a CPU, its backward pass would crash or be wrong."""
    model, x = network("original", "timm:repvgg_a0").eval(), torch.rand(4, 3, 64, 64)
    stem, strides, gradients = model.body.stem.conv_1x1.conv, [], []
    stem.register_forward_pre_hook(lambda layer, _: strides.append(layer.stride))
    model.to(memory_format=torch.channels_last)
    y = model(x.to(memory_format=torch.channels_last))
    gradients += torch.autograd.grad(y.sum(), stem.weight)
    stock = model.unwrap().to(memory_format=torch.contiguous_format)
    gradients += torch.autograd.grad(stock(x).sum(), stem.weight)
    assert strides == [(1, 1), (2, 2)]
    assert (gradients[0] - gradients[1]).norm() < 0.01 * gradients[1].norm()
