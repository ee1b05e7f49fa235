"""The user's pools and networks: the manual's examples, their validation, and pairing."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

import poolbench
from poolbench.config.schema import ModelConfig
from poolbench.errors import RunError
from poolbench.models import build_network
from poolbench.models.pools import resolve_pools
from poolbench.models.sites import pool_sites
from poolbench.plugins import load_plugins, reload_plugins
from poolbench.results.run import Run

DOCS = Path(__file__).parents[2] / "docs"
OWN_NETWORK = "--set model.widths=[] --set model.name="
HEADER = "import poolbench, torch\nfrom torch import nn\nimport torch.nn.functional as F\n"
POOL = f"""{HEADER}
class Layer(nn.MaxPool2d):
    def forward(self, x):
        y = super().forward(x)
        return BODY

class Backward(torch.autograd.Function):
    forward = staticmethod(lambda ctx, y: y.clone())
    backward = staticmethod(lambda ctx, grad: 1 / 0)

@poolbench.register("own", reference=REFERENCE)
def build(channels, kernel, stride):
    return Layer(kernel, stride)
"""
NETWORK = f"""{HEADER}
class Net(nn.Module):
    def __init__(self, make_pool, shape, classes):
        super().__init__()
        self.conv, self.pool = nn.Conv2d(shape[0], 4, 3), make_pool(4)
        self.listed, self.head = [make_pool(4)], nn.Linear(4, classes)

    def forward(self, x):
        x = self.conv(x)
        return BODY

poolbench.register_network("net")(Net)
"""
PAIRED = f"""{HEADER}
class Noisy(nn.MaxPool2d):
    def __init__(self, channels, kernel, stride):
        super().__init__(kernel, stride)
        self.idle = nn.Conv2d(channels, 50, 1)

    def forward(self, x):
        self.drawn = torch.rand(3, device=x.device)
        return super().forward(x)

poolbench.register("noisy")(Noisy)

@poolbench.register_network("net")
def build(make_pool, shape, classes):
    layers = [nn.Conv2d(shape[0], 4, 3, stride=2), make_pool(4), nn.Dropout(), nn.Conv2d(4, 4, 1)]
    layers += [nn.Flatten(), nn.LazyLinear(8), nn.BatchNorm1d(8), nn.Linear(8, classes)]
    net = nn.Sequential(*layers)
    net[0].extra = nn.ParameterList([torch.randn(5), torch.randn(5)])
    for layer in net.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.uniform_(layer.bias, 2, 3)
    return net
"""


def write_pool(body, reference=None):
    Path("own.py").write_text(POOL.replace("BODY", body).replace("REFERENCE", str(reference)))


@pytest.mark.parametrize(("number", "file"), [(0, "mypool.py"), (2, "mynet.py")])
def test_the_manual_shows_its_examples_as_they_are(number, file):
    shown = re.findall(r"```python\n(.*?)```", (DOCS / "plugins.md").read_text(), re.DOTALL)
    assert shown[number] == (DOCS / "examples" / file).read_text()


def test_the_manuals_pool_averages_the_largest_values():
    build = runpy.run_path(str(DOCS / "examples/mypool.py"))["build"]
    x = torch.tensor([[[[1.0, 9, 2, 0, 7], [4, 3, 6, 8, 7]]]])
    assert build(1, 2, 2)(x).tolist() == [[[[6.5, 7]]]]
    assert build(1, 2, 1, top=1)(x).tolist() == [[[[9, 9, 8, 8]]]]


def test_the_manuals_pool_in_the_manuals_network(cli):
    plugins = f"--plugin '{DOCS}/examples/mypool.py' --plugin '{DOCS}/examples/mynet.py'"
    line = f"train tiny.yaml {plugins} {OWN_NETWORK}mynet"
    score = cli(f"{line} --pool mine --epochs 10 --set model.kernel=2 --out run --json").json
    assert score["accuracy"] > 0.7 and score["passes_gradient"]
    assert "no gradient" not in Path("run/report.md").read_text()
    assert cli(f"evaluate run {plugins} --json").json["loss"] == score["loss"]
    load_plugins([DOCS / "examples/mynet.py"])
    sites = pool_sites(ModelConfig(name="mynet"), *resolve_pools(["max"], 2, None), (3, 9, 11))
    assert [site.shape for site in sites] == [(16, 9, 11), (32, 4, 5)]

    shown = re.search(r"```\n(Error.*?)```", (DOCS / "plugins.md").read_text(), re.DOTALL)[1]
    refused = cli(f"{line} --pool mine,top=12", status=2).stderr
    assert re.sub(r"(?m)^[ ~^]+\n", "", refused) == shown.replace(
        "/home/me", str(DOCS / "examples")
    )


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y if self.training else y.missing", r"in eval mode:\n.*own.py\", line 8"),
        ("y.missing if self.training else y", r"in training mode:\n.*own.py\", line 8"),
        ("y if self.training else x", r"\(2, 4, 12, 12\) in eval mode(?s:.*)own.py\", line 6"),
        ("y, y", "returns a tuple"),
        ("Backward.apply(y)", r"backward pass in training mode:\n.*own.py\", line 12"),
        ("y.view(2, 4, 4, 4)", r"own.py\", line 8"),  # only in the ResNet's second place
        ("exit(0)", "SystemExit"),
    ],
)
def test_a_faulty_pool_is_refused_at_its_line(cli, body, message):
    write_pool(body)
    line = "train tiny.yaml --plugin own.py --pool own"
    refused = cli(f"{line} --set model.name=resnet --set model.widths=[4,4,4]", status=2).stderr
    assert re.search(message, refused) and "/torch/" not in refused and "pools.py" not in refused
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("body", "wrong"),
    [
        ("y + 0", None),
        ("y + 1", "output"),
        ("y + (y.round() - y).detach()", "output"),  # right on integers
        ("2 * y - y.detach()", "gradient"),
        ("y.detach()", "gradient"),
    ],
)
def test_a_kernel_is_checked_against_its_reference_before_training(cli, body, wrong):
    write_pool(body, "lambda channels, kernel, stride: nn.MaxPool2d(kernel, stride)")
    result = cli("train tiny.yaml --plugin own.py --pool own --dry-run", status=2 if wrong else 0)
    assert (f"reference on (2, 4, 12, 12), in the {wrong}" in result.stderr) == bool(wrong)


@pytest.mark.parametrize("body", ["y.detach()", "y.round()"])
def test_a_pool_that_passes_no_gradient_is_called_out(cli, body):
    write_pool(body)
    assert "passes no gradient" in cli("train tiny.yaml --plugin own.py --pool own --out a").stdout
    assert Run.open(Path("a")).passes_gradient is False
    assert "passes no gradient" in Path("a/report.md").read_text()


@pytest.mark.parametrize(
    ("name", "body", "message"),
    [
        ("nett", "x", "Did you mean net?"),
        ("net", "self.head(x.mean((2, 3)))", "never runs the pool"),
        ("net", "self.pool(x).mean((2, 3))", r"returns \(2, 4\). Make it return \(2, 7\)"),
        ("net", "self.head(self.pool(x))", r"net.py\", line 13"),
        ("net", "self.pool(x[:, :2])", r"make_pool\(4\) is given \(2, 2, 10, 10\)"),
        ("net", "self.listed[0](self.pool(x))", "no submodule"),
        ("net", "self.head(self.pool(x).view(2, -1)[:, :4])", "on channels_last images"),
    ],
)
def test_a_faulty_network_is_refused(cli, name, body, message):
    Path("net.py").write_text(NETWORK.replace("BODY", body))
    refused = cli(f"train tiny.yaml --plugin net.py {OWN_NETWORK}{name}", status=2).stderr
    assert re.search(message, refused) and not Path("results").exists()


def test_a_run_needs_its_network_as_it_was(cli):
    Path("net.py").write_text(PAIRED)
    line = f"train tiny.yaml --plugin net.py {OWN_NETWORK}net --pool seam --out run"
    cli(f"{line} --set report.pictures=true")  # whose pool sees smaller maps than the image
    assert Path("run/figures/feature-maps.png").exists()
    Path("net.py").write_text(PAIRED + "changed = True")
    assert "other plugin code" in cli("evaluate run --plugin net.py", status=2).stderr
    assert "the plugin's source changed" in cli(line, status=2).stderr
    assert "network net comes from a plugin" in cli("evaluate run", status=2).stderr
    [judged] = cli("compare run --set report.pictures=false --json").json["pools"]
    assert judged["accuracy"]["mean"] > 0 and judged["cost"]["layer"] is None


def test_a_users_network_starts_alike_with_any_pool_and_keeps_its_own_initialisation():
    Path("net.py").write_text(PAIRED)
    load_plugins(["net.py"])
    pools = resolve_pools(["max", "noisy,kernel=2"], 3, None)
    plain, noisy, reseeded = (
        build_network(ModelConfig(name="net"), pool, (1, 12, 12), 3, seed).state_dict()
        for pool, seed in [(pools[0], 0), (pools[1], 0), (pools[0], 1)]
    )
    unequal = [name for name in plain if not torch.equal(plain[name], noisy[name])]
    assert unequal == ["body.5.weight", "body.5.bias"]  # the layer whose size the kernel decides
    assert plain["body.3.bias"].min() >= 2 and noisy["body.1.pool.idle.bias"].max() < 2
    assert not torch.equal(plain["body.0.extra.0"], plain["body.0.extra.1"])
    assert not torch.equal(plain["body.0.extra.0"], reseeded["body.0.extra.0"])


@pytest.mark.parametrize(
    "device",
    [
        "cpu",
        pytest.param(
            "cuda",
            marks=[
                pytest.mark.gpu,
                pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
            ],
        ),
    ],
)
def test_a_pools_draws_shift_no_mask_of_a_users_network(cli, device):
    Path("net.py").write_text(PAIRED)
    for pool in ("max", "noisy"):  # 81 images in batches of 16 leave one for the batch norm
        line = f"train tiny.yaml --plugin net.py {OWN_NETWORK}net --device {device}"
        cli(f"{line} --pool {pool} --out {pool}")
    plain, noisy = Run.open(Path("max")), Run.open(Path("noisy"))
    assert np.array_equal(plain.arrays["losses"], noisy.arrays["losses"])

    load_plugins(["net.py"])
    network = build_network(noisy.spec.model, noisy.spec.pool, (1, 12, 12), 3, seed=0).to(device)
    draws = set()
    for _ in range(2):
        network.eval()(torch.rand(2, 1, 12, 12, device=device))
        draws.add(tuple(network.pools[0].drawn.tolist()))
    assert len(draws) == 2


def test_a_network_cannot_take_a_built_in_name():
    with pytest.raises(ValueError, match="already registered"):
        poolbench.register_network("resnet")(lambda make_pool, shape, classes: None)


def test_a_pool_that_changes_the_dtype_is_refused(cli):
    write_pool("y.double()")
    assert "torch.float64" in cli("train tiny.yaml --plugin own.py --pool own", status=2).stderr


def test_a_pool_may_keep_a_tensor_of_its_last_step(cli):
    write_pool("(self.training and setattr(self, 'energy', y.square().mean())) or y")
    assert cli("train tiny.yaml --plugin own.py --pool own --json").json["passes_gradient"]


def test_a_reference_may_name_its_parameters_otherwise(cli):
    Path("own.py").write_text(
        f"{HEADER}plain = lambda c, k, s: nn.Conv2d(c, c, k, s)\n"
        "poolbench.register('own', reference=plain)(lambda c, k, s: nn.Sequential(plain(c, k, s)))"
    )
    assert "own" in cli("train tiny.yaml --plugin own.py --pool own --dry-run").stderr


def test_a_changed_network_is_timed_again(cli):
    line = f"compare tiny.yaml --plugin net.py {OWN_NETWORK}net --pool max --seeds 1"
    Path("net.py").write_text(PAIRED)
    cli(line)
    assert cli(f"{line} --dry-run --json").json["plan"]["timing"] == "reused"
    Path("net.py").write_text(PAIRED.replace("poolbench.register(", "# (") + "changed = True")
    assert cli(f"{line} --dry-run --json").json["plan"]["timing"] != "reused"


def test_a_plugin_edited_since_the_plan_is_refused():
    write_pool("y")
    planned = load_plugins([Path("own.py")])
    write_pool("y + 1")
    with pytest.raises(RunError, match="not what the plan saw"):
        reload_plugins(planned)
