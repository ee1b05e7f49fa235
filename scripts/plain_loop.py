"""The CPU time that a plain PyTorch loop with fixed seeds needs for a study's verdicts on CIFAR-10.

Usage: python scripts/plain_loop.py CIFAR STUDY

It trains a few runs with the recipe of 0.3.0's leaderboard, on one thread. The seeds are the fewest
with which 0.3.0's rule decides as many contrasts as the rounds do, in a simulation of STUDY.
"""

import math
import statistics
import sys
import time
from itertools import count
from pathlib import Path

import torch
import torch.nn.functional as F
from simulate_rounds import decided_by_old_rule, rates
from torch import Tensor, nn

import poolbench
from poolbench.config.schema import DataConfig
from poolbench.data.sources import load_dataset
from poolbench.devices import cpu_has_bfloat16
from poolbench.results.study import Study

EPOCHS, BATCH, TRIALS = 7, 64, 100
TIMED = ("max", "regularized")  # a pool takes a few percent of a run


def five_conv(pool: str) -> nn.Module:
    def convolution(channels: int, width: int) -> list[nn.Module]:
        layer = nn.Conv2d(channels, width, 3, padding=1, bias=False)
        return [layer, nn.BatchNorm2d(width), nn.ReLU(inplace=True)]

    layers = convolution(3, 16)
    for width in (16, 32):
        layers.append(poolbench.create_pool(pool, width, 2))
        layers += [*convolution(width, 2 * width), *convolution(2 * width, 2 * width)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10))


def train(pool: str, images: Tensor, labels: Tensor, is_test: Tensor) -> float:
    """Returns the test accuracy."""
    torch.manual_seed(0)
    network = five_conv(pool).to(memory_format=torch.channels_last)
    rows, optimizer = (
        (~is_test).nonzero()[:, 0],
        torch.optim.AdamW(network.parameters(), 0.01, weight_decay=0.05),
    )
    steps = math.ceil(len(rows) / BATCH)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min(1, 2 * (step + 1) / steps) * (1 - step / steps / EPOCHS)
    )

    @torch.autocast("cpu", torch.bfloat16, enabled=cpu_has_bfloat16())
    def scores(x: Tensor) -> Tensor:
        return network((x.to(torch.float32, memory_format=torch.channels_last) / 255 - 0.47) / 0.25)

    for _ in range(EPOCHS):
        for batch in rows[torch.randperm(len(rows))].split(BATCH):
            x = torch.where(
                torch.rand(len(batch), 1, 1, 1) < 0.5, images[batch].flip(3), images[batch]
            )
            optimizer.zero_grad()
            F.cross_entropy(scores(x).float(), labels[batch], label_smoothing=0.1).backward()
            optimizer.step()
            schedule.step()
    network.eval()
    with torch.no_grad():
        answers = torch.cat([scores(x).argmax(1) for x in images[is_test].split(BATCH)])
    return (answers == labels[is_test]).float().mean().item()


def main(cifar: str, folder: str) -> None:
    torch.set_num_threads(1)
    data, seconds = load_dataset(DataConfig(source=cifar, size=32)), []
    tensors = [*map(torch.tensor, (data.images, data.labels, data.is_test))]
    for pool in TIMED:
        start = time.process_time()
        accuracy = train(pool, *tensors)
        seconds.append(time.process_time() - start)
        print(f"{pool}: {accuracy:.1%} in {seconds[-1]:.0f} s", flush=True)

    study = Study.read(Path(folder, "summary.json"))
    points = [100 * (contrast.difference.mean or 0) for contrast in study.contrasts]
    rounds = rates(TRIALS, points, study.data.test, "equal")
    print(
        f"Simulated rounds decide {rounds.decided:.1%} of the contrasts in {rounds.runs:.0f} runs."
    )
    for seeds in count(2):
        if decided_by_old_rule(TRIALS, points, study.data.test, seeds) >= rounds.decided:
            break
    total = seeds * len(study.pools) * statistics.fmean(seconds)
    print(f"The plain loop needs {seeds} seeds for that, and so {total:,.0f} s.")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
