"""What seam pooling and poolbench's loop add to 100 epochs of `birds`.

python scripts/training_cost.py [DATA]
"""

import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from poolbench.config.loading import Override, load_config
from poolbench.data.tensors import Batches
from poolbench.models import build_network
from poolbench.plugins import Plugins
from poolbench.pooling.arguments import memory_format
from poolbench.report import formats
from poolbench.results.environment import Environment
from poolbench.results.spec import RunSpec
from poolbench.study.plan import Experiment
from poolbench.training.loop import train_epoch
from poolbench.training.optimizers import make_optimizer
from poolbench.training.run import execute

EPOCHS, REPEATS = 100, 5


def bare_epoch(
    network: nn.Module, optimizer: torch.optim.Optimizer, x: Tensor, y: Tensor, batch: int, _: int
) -> None:
    for rows in torch.randperm(len(x)).split(batch):
        optimizer.zero_grad()
        F.cross_entropy(network(x[rows]), y[rows]).backward()
        optimizer.step()


def loops(study: Experiment, spec: RunSpec) -> dict[str, Callable[[int], object]]:
    """Both loops over equal models. The bare one gets its images as floats, for free."""
    config, shape, cpu = spec.train, study.image_shape, torch.device("cpu")
    rows, layout = study.splits.train, memory_format(config.layout == "channels_last")
    batches = Batches.of(study.dataset, rows, shape, config.batch_size, cpu, config.layout)
    ours, bare = (
        build_network(spec.model, spec.pool, shape, 2, spec.seed).to(memory_format=layout)
        for _ in range(2)
    )
    tensors = (batches.images[:] / 255).contiguous(memory_format=layout), batches.labels
    return {
        "bare": partial(
            bare_epoch, bare, make_optimizer(bare, config), *tensors, config.batch_size
        ),
        "loop": partial(
            train_epoch, ours, make_optimizer(ours, config), batches, config, spec.seed
        ),
    }


def seconds(call: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def one_repeat(study: Experiment) -> dict[str, float]:
    contenders = {
        f"{spec.pool.name} {kind}": loop
        for spec in (job.spec for job in study.jobs(Path()))
        for kind, loop in loops(study, spec).items()
    }
    totals = dict.fromkeys(contenders, 0.0)
    for epoch in range(1, EPOCHS + 1):  # turn by turn, so that a slow spell falls on all alike
        for name in random.Random(epoch).sample(list(contenders), len(contenders)):
            totals[name] += seconds(contenders[name], epoch)
    with tempfile.TemporaryDirectory() as folder:
        for job in study.jobs(Path(folder)):
            totals[f"{job.spec.pool.name} run"] = seconds(execute, job)
    return totals


def main(data: str = "cub") -> None:
    changes = {"data.source": data, "train.epochs": EPOCHS, "train.patience": None}
    _, config = load_config("birds", [Override(key, value, key) for key, value in changes.items()])
    study = Experiment.of(config, "cpu", Plugins())
    _, *repeats = (one_repeat(study) for _ in range(1 + REPEATS))  # the first compiles

    print(f"| {EPOCHS} epochs | Seconds | Against | Seconds | Ratio (least to most of {REPEATS}) |")
    print("| --- | ---: | --- | ---: | ---: |")
    for ours, theirs in (
        ("seam run", "max run"),
        ("seam loop", "max loop"),
        ("max loop", "max bare"),
        ("seam loop", "seam bare"),
    ):
        a, b = (statistics.median(totals[name] for totals in repeats) for name in (ours, theirs))
        ratios = sorted(totals[ours] / totals[theirs] for totals in repeats)
        spread = f"{statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
        print(f"| {ours} | {a:.2f} | {theirs} | {b:.2f} | {spread} |")
    print(f"\n{formats.machine(Environment.current('cpu'))}")


if __name__ == "__main__":
    main(*sys.argv[1:])
