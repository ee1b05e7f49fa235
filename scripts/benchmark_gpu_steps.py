"""The time of a training step on a GPU: a plain PyTorch loop, poolbench's, and its CUDA graph.

python scripts/benchmark_gpu_steps.py
"""

import statistics
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F

from poolbench.config.loading import Override, load_config
from poolbench.config.schema import Config
from poolbench.data.tensors import Batches
from poolbench.devices import autocast, prepare
from poolbench.models import build_network
from poolbench.models.pools import resolve_pools
from poolbench.report import formats
from poolbench.results.environment import Environment
from poolbench.stopwatch import Stopwatch
from poolbench.training.loop import Training, train_epoch

STEPS, REPEATS, CLASSES = 40, 5, 10
POOLS = ("max", "regularized", "seam")
# A packaged config, the shape of its images, and the precision.
CASES = [
    ("quickstart", (1, 30, 30), "fp32"),
    ("leaderboard", (3, 32, 32), "bf16"),
    ("resnet", (3, 32, 32), "bf16"),
    ("mnist", (1, 60, 60), "bf16"),
]
OPTIMIZERS = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}


def new_training(config: Config, pool_name: str, shape: tuple[int, ...]) -> Training:
    """On noise, in channels_last."""
    device, size = prepare("cuda", config.train.precision), config.train.batch_size
    images = torch.randint(256, (STEPS * size, *shape), dtype=torch.uint8, device=device)
    labels = torch.randint(CLASSES, (len(images),), device=device)
    batches = Batches(images, labels, size, device, channels_last=True)
    [pool] = resolve_pools([pool_name], config.model.kernel, config.model.stride, False)
    network = build_network(config.model, pool, shape, CLASSES, seed=0)
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return Training(network, config.train, 0, batches, batches, batches)


def poolbench_epoch(training: Training, may_capture: bool) -> Callable[[], object]:
    training.warm_up(may_capture)
    parts = training.network, training.optimizer, training.train, training.config
    return partial(train_epoch, *parts, seed=0, epoch=1, graph=training.graph)


def plain_epoch(training: Training) -> Callable[[], None]:
    """It gets its batches ready on the GPU, and neither shuffles nor augments them."""
    network, config, batches = training.network, training.config, list(training.train)
    optimizer = OPTIMIZERS[config.optimizer](network.parameters(), config.lr)

    def epoch() -> None:
        for x, labels in batches:
            optimizer.zero_grad()
            with autocast(x.device, config.precision):
                loss = F.cross_entropy(network(x), labels)
            loss.backward()
            optimizer.step()

    return epoch


def milliseconds_a_step(epochs: list[Callable[[], object]]) -> list[float]:
    """The medians, of epochs that take turns. The first turn warms up."""

    def timed(epoch: Callable[[], object]) -> float:
        with Stopwatch(torch.device("cuda")) as stopwatch:
            epoch()
        return stopwatch.seconds() * 1000 / STEPS

    _, *turns = ([*map(timed, epochs)] for _ in range(1 + REPEATS))
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def main() -> None:
    print("| Config | Pool | Plain loop | poolbench, eager | As a CUDA graph | Times faster |")
    print("| --- | --- | ---: | ---: | ---: | ---: |")
    for name, shape, precision in CASES:
        _, config = load_config(
            name, [Override("train.precision", precision, "precision")], task={}
        )
        for pool in POOLS:
            new = partial(new_training, config, pool, shape)
            epochs = [plain_epoch(new()), *(poolbench_epoch(new(), may) for may in (False, True))]
            times = milliseconds_a_step(epochs)
            cells = " | ".join(f"{time:.2f} ms" for time in times)
            print(f"| `{name}`, {precision} | {pool} | {cells} | {times[0] / times[2]:.1f} |")
    print(f"\n{formats.machine(Environment.current('cuda'))}")


if __name__ == "__main__":
    main()
