"""What a study chooses for itself: the layout, the workers, and the estimate of its time."""

from pathlib import Path

import pytest
import torch
from processes import outcomes

import poolbench
from poolbench import devices
from poolbench.config.schema import TrainConfig
from poolbench.pooling import backends
from poolbench.study import placement
from poolbench.training.loop import make_optimizer
from poolbench.training.trial_steps import TrialSteps

pytestmark = pytest.mark.usefixtures("tiny")


class Wraps(torch.nn.MaxPool2d):
    def __init__(self, kernel, stride, before):
        super().__init__(kernel, stride)
        self.before = before

    def forward(self, x):
        return super().forward(self.before(x))


class ViewsItsGradient(torch.autograd.Function):
    forward = staticmethod(lambda _, x: x.contiguous().clone())
    backward = staticmethod(lambda _, grad: grad.view(-1).view(grad.shape))


def test_the_layout_of_the_gradient_counts_too():
    class Pool(torch.nn.MaxPool2d):
        def forward(self, x):
            return ViewsItsGradient.apply(super().forward(x))

    poolbench.register("mine")(lambda channels, kernel, stride: Pool(kernel, stride))
    assert poolbench.train("tiny.yaml", pool="mine", device="cpu").spec.train.layout == "nchw"


@pytest.mark.parametrize(
    ("before", "layout"),
    [
        (lambda x: x.tanh(), "channels_last"),
        (lambda x: x.view(-1).view(x.shape), "NCHW"),
        (lambda x: x.as_strided([x.numel()], [1]).view(x.shape), "NCHW"),
    ],
    ids=["works", "fails", "silently differs"],
)
def test_channels_last_is_chosen_only_where_the_users_pool_gives_the_same(before, layout):
    poolbench.register("mine")(lambda channels, kernel, stride: Wraps(kernel, stride, before))
    plan = poolbench.compare("tiny.yaml", pools=["max", "mine"], device="cpu", dry_run=True)
    assert plan.plan["layout"].split()[0] == layout


def test_a_run_stores_the_layout_that_it_used():
    for given, used in ("auto", "channels_last"), ("nchw", "nchw"):
        run = poolbench.train("tiny.yaml", settings={"train.layout": given}, device="cpu")
        assert run.spec.train.layout == used


def test_the_number_of_jobs_changes_no_number(monkeypatch):
    monkeypatch.setattr(placement, "usable_cores", lambda: 2)
    torch.set_num_threads(2)
    try:
        studies = [
            poolbench.compare("tiny.yaml", jobs=n, out=f"{n}", device="cpu") for n in (None, 1)
        ]
    finally:
        torch.set_num_threads(1)
    assert len(outcomes("1")) == 4 and outcomes("None") == outcomes("1")
    assert [environment.threads for study in studies for environment in study.environments] == [
        1,
        1,
    ]
    assert [pool.fused for pool in studies[0].pools] == [True, True]


def test_the_estimate_counts_what_is_left_to_train(monkeypatch):
    monkeypatch.setattr(TrialSteps, "seconds_an_image", lambda _: (1.0, 0.1))

    def estimate():
        return poolbench.compare("tiny.yaml", device="cpu", dry_run=True).plan.get("time")

    # A run has 2 epochs of 81 training and 39 other images, and 13 passes over 30: 209 seconds.
    assert estimate() == "about 14 minutes of training"
    poolbench.compare("tiny.yaml", seeds=1, device="cpu")
    assert estimate() == "about 7 minutes of training"


def test_fused_adam_takes_the_steps_of_plain_adam_in_channels_last():
    def trained(make):
        torch.manual_seed(0)
        network = torch.nn.Sequential(torch.nn.Conv2d(1, 5, 3), torch.nn.Conv2d(5, 3, 3))
        optimizer = make(network.to(memory_format=torch.channels_last))
        for x in torch.randn(5, 2, 1, 7, 7):
            optimizer.zero_grad()
            network(x).square().sum().backward()
            optimizer.step()
        return optimizer.defaults["fused"], network.state_dict()

    fused, ours = trained(lambda network: make_optimizer(network, TrainConfig()))
    plain = trained(lambda network: torch.optim.Adam(network.parameters(), TrainConfig().lr))[1]
    assert fused
    torch.testing.assert_close(ours, plain)


def test_the_plan_names_a_gpu_that_cannot_be_used(monkeypatch):
    def old_driver():
        raise RuntimeError("The NVIDIA driver on your system is too old (found 11040). Update it.")

    Path("gpus/0").mkdir(parents=True)
    Path("gpus/0/information").write_text("Model: \t\t Tesla T4\nIRQ: 5\n")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices, "NVIDIA_GPUS", Path("gpus"))
    monkeypatch.setattr(devices, "count_gpus", lambda: 0)
    monkeypatch.setattr(torch.cuda, "init", old_driver)
    assert poolbench.train("tiny.yaml", dry_run=True).plan["device"] == (
        "cpu, 1 thread; Tesla T4 is not used: "
        "The NVIDIA driver on your system is too old (found 11040)"
    )


def test_without_a_c_compiler_a_gpu_gets_the_references_and_a_warning(monkeypatch):
    monkeypatch.setattr(backends, "find_spec", lambda _: True)
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", "")
    with pytest.warns(UserWarning, match="Triton lacks a C compiler"):
        assert backends.resolve("auto", "cuda") == "reference"


def test_mps_is_taken_only_when_it_is_asked_for(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(poolbench.InputError, match="no Apple GPU"):
        devices.choose_device("mps")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert [devices.choose_device(name, gpus=0) for name in ("mps", "auto")] == ["mps", "cpu"]
    assert backends.resolve("auto", "mps") == "reference"


def test_the_plan_names_the_augmentations():
    def training(**settings):
        return poolbench.train("tiny.yaml", settings=settings, dry_run=True).plan["training"]

    assert training().endswith(", no augmentation")
    used = training(**{"train.flip": True, "train.crop": 2})
    assert used.endswith(", left-right flips and shifts of up to 2 pixels")
