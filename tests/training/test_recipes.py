"""The recipes that papers use, against PyTorch's own schedulers and transforms."""

import pytest
import torch
from torch import nn

from poolbench.config.schema import ModelConfig, TrainConfig
from poolbench.data.tensors import Batches
from poolbench.data.transforms import random_resized_crop
from poolbench.models import build_network, head_keys
from poolbench.models.base import Network
from poolbench.results.spec import Pool
from poolbench.training.cost import count_flops, peak_step_bytes
from poolbench.training.loop import learning_rate, make_optimizer, train_epoch

MAX = Pool(label="max", name="max", kernel=2, stride=2)


def test_step_decay_is_multi_step_lr():
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.1)
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [4, 6], gamma=0.5)
    for epoch in range(1, 9):
        for milestones in ([], [4, 6]):
            config = TrainConfig(lr=0.1, schedule="step", gamma=0.5, milestones=milestones)
            assert learning_rate(config, epoch) == pytest.approx(scheduler.get_last_lr()[0])
        optimizer.step(), scheduler.step()


def test_the_linear_schedule_falls_at_every_step():
    config = TrainConfig(optimizer="sgd", lr=0.3, schedule="linear", epochs=2, batch_size=4)
    batches = Batches(
        torch.zeros(12, 1, 4, 4).byte(), torch.arange(12) % 2, 4, torch.device("cpu"), False
    )
    network, rates = build_network(ModelConfig(widths=[2, 2]), MAX, (1, 4, 4), 2, seed=0), []
    optimizer = make_optimizer(network, config)
    optimizer.register_step_pre_hook(lambda own, *_: rates.append(own.param_groups[0]["lr"]))
    for epoch in (1, 2):
        train_epoch(network, optimizer, batches, config, 0, epoch)
    assert rates == pytest.approx([0.3, 0.25, 0.2, 0.15, 0.1, 0.05])


def test_warm_up_nesterov_smoothing_and_normalisation_equal_a_plain_loop():
    recipe = {"optimizer": "sgd", "lr": 0.1, "momentum": 0.9, "nesterov": True}
    config = TrainConfig(
        **recipe, schedule="constant", warmup=1.5, label_smoothing=0.2, batch_size=4
    )
    images = torch.randint(256, (8, 1, 4, 4), generator=torch.Generator().manual_seed(0)).byte()
    batches = Batches(images, torch.arange(8) % 2, 8, torch.device("cpu"), False)
    ours, plain = (
        build_network(ModelConfig(widths=[2, 2], **more), MAX, (1, 4, 4), 2, seed=0)
        for more in ({"mean": [0.4], "std": [0.2]}, {})
    )
    optimizer, expected = (
        make_optimizer(ours, config),
        torch.optim.SGD(plain.parameters(), 1, 0.9, nesterov=True),
    )
    for epoch, lr in enumerate([0.1 / 1.5, 0.1, 0.1], 1):
        train_epoch(ours, optimizer, batches, config, 0, epoch)
        expected.param_groups[0]["lr"] = lr
        expected.zero_grad()
        nn.CrossEntropyLoss(label_smoothing=0.2)(
            plain((images / 255 - 0.4) / 0.2), batches.labels
        ).backward()
        expected.step()
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())


def test_a_resized_crop_stays_inside_the_image_and_keeps_its_area_and_ratio_in_range():
    places = torch.stack(torch.meshgrid([(torch.arange(64) + 0.5) / 64] * 2, indexing="ij"))
    cropped = random_resized_crop(
        places.expand(500, 2, 64, 64), 0.3, torch.Generator().manual_seed(0)
    )
    height, width = ((cropped.amax((2, 3)) - cropped.amin((2, 3))) * 64 / 63).T
    area, ratio = height * width, width / height
    assert 0.29 < area.min() < 0.32 and 0.97 < area.max() < 1.001
    assert 0.73 < ratio.min() < 0.78 and 1.29 < ratio.max() < 1.36
    assert (cropped[:, 0].diff(dim=1) > 0).all() and (cropped[:, 1].diff(dim=2) > 0).all()


def test_flops_and_peak_memory_of_a_known_network():
    network = nn.Sequential(nn.Conv2d(1, 8, 3, padding=1, bias=False), nn.ReLU(inplace=True))
    network.extend([nn.AvgPool2d(64), nn.Flatten()])
    x = torch.rand(4, 1, 64, 64)
    assert count_flops(network, x) == 2 * 9 * 8 * 64 * 64
    maps = 4 * 8 * 64 * 64 * 4  # the activations, and the gradients on both sides of the ReLU
    network.objective = Network.objective
    assert peak_step_bytes(network, x, torch.zeros(4).long(), "fp32") == pytest.approx(
        3 * maps, rel=0.01
    )


def test_tensorboard_has_each_epoch_as_soon_as_it_ends(train):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    seen = []

    def read(spec, epoch):
        scalars = events.EventAccumulator("run/tensorboard").Reload().Scalars("accuracy/test")
        seen.append([(scalar.step, pytest.approx(scalar.value)) for scalar in scalars])

    run = train("run", "report.tensorboard=true", on_epoch=read)
    expected = [(epoch.epoch, epoch.test_accuracy) for epoch in run.epochs]
    assert seen == [expected[:1], expected]


def test_the_head_alone_gets_its_own_learning_rate():
    config = TrainConfig(lr=0.01, head_lr_factor=10)
    model = ModelConfig(widths=[2, 2], hidden=[3])
    network = build_network(model, MAX, (1, 4, 4), 2, seed=0)
    optimizer = make_optimizer(network, config, head_keys(model, MAX, (1, 4, 4)))
    batches = Batches(
        torch.ones(4, 1, 4, 4).byte(), torch.arange(4) % 2, 4, torch.device("cpu"), False
    )
    train_epoch(network, optimizer, batches, config, 0, 1)
    body, head = optimizer.param_groups
    assert (body["lr"], head["lr"]) == (0.01, 0.1) and len(body["params"]) == 6
    assert set(head["params"]) == set(network.head.linear1.parameters())
