"""The times of whole commands, and of a plain PyTorch loop."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from statistics import median

import torch
import torch.nn.functional as F
from torch import nn

from poolbench.report.markdown import Table

SUBSET = "--set data.size=32 --set data.train_limit=5000 --set data.test_limit=1000"
STUDIES = {
    "The quickstart, 20 runs": "",
    "ResNet on 5,000 CIFAR-10 images, 6 runs": (
        f"--data {{cifar}} --set model.name=resnet {SUBSET} "
        "--pool max,blur,soft --seeds 2 --epochs 2"
    ),
    "Three blocks on digits, 2 runs": (
        "--set model.name=three-block --pool max,stochastic --seeds 1 --epochs 2"
    ),
}
TWO_RUNS = "compare --pool max,lp --seeds 1 --epochs 1"
SHORT_COMMANDS = {  # in this order, and with one output folder
    "Two runs of one epoch": TWO_RUNS,
    "The same again, which trains nothing": TWO_RUNS,
    "A dry run of timm's ResNet-18": "compare --model timm:resnet18 --dry-run",
}
REPEATS = 3
QUICKSTART_RUNS = 20
# Long enough to fill the caches of data and kernels.
WARM_UP = "--seeds 1 --epochs 1 --set profile.processes=1 --set profile.rounds=1"


def python_seconds(*arguments: str) -> float:
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # an install has its bytecode
    command, start = [sys.executable, "-P", *arguments], time.perf_counter()
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - start


def seconds_in(folder: str, line: str) -> float:
    options = "--out", f"{folder}/out", "--device", "cpu"
    return python_seconds("-m", "poolbench", *shlex.split(line), *options)


def seconds(line: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return seconds_in(folder, line)


def short_commands() -> Table:
    """Medians of turns, after one that fills the caches of data and kernels."""
    turns = []
    for _ in range(1 + REPEATS):
        with tempfile.TemporaryDirectory() as folder:
            commands = [seconds_in(folder, line) for line in SHORT_COMMANDS.values()]
        turns.append([python_seconds("-c", "import torch"), *commands])
    medians = [median(times) for times in zip(*turns[1:], strict=True)]
    rows = [
        [title, f"{taken:.1f}", f"{taken / medians[0]:.1f}"]
        for title, taken in zip(["import torch", *SHORT_COMMANDS], medians, strict=True)
    ]
    return Table(["Command", "Seconds", "Times the import"], rows)


def whole_commands(cifar: str) -> Table:
    rows = []
    for title, options in STUDIES.items():
        line = f"compare {options.format(cifar=shlex.quote(cifar))}"
        seconds(f"{line.partition('--seeds')[0]} {WARM_UP}")
        rows.append([title, f"{seconds(line):.0f}"])
        if not options:
            plain = QUICKSTART_RUNS * min(plain_run() for _ in range(2))
            rows.append(["20 runs of a plain loop", f"{plain:.0f}"])
    return Table(["Study", "Seconds"], rows)


def plain_run() -> float:
    """The seconds of one quickstart run with max pooling, at PyTorch's defaults."""
    x, labels = torch.randn(5000, 1, 30, 30).sub(1).clamp(0, 1), torch.randint(10, [5000])
    first = nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(3)
    second = nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.Flatten(), nn.Linear(3200, 10)
    network = nn.Sequential(*first, *second)
    optimizer, start = torch.optim.Adam(network.parameters(), 3e-3), time.perf_counter()
    for _ in range(8):
        for rows in torch.randperm(3600).split(50):
            optimizer.zero_grad()
            F.cross_entropy(network(x[rows]), labels[rows]).backward()
            optimizer.step()
        with torch.no_grad():
            for batch in x[3600:].split(50):
                network(batch)
    return time.perf_counter() - start


def beside_a_busy_process() -> Table:
    rows = []
    for line in ("train", "compare --pool max,avg --seeds 1"):
        alone = seconds(line)
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            try:
                beside = seconds(line)
            finally:
                busy.kill()
        rows.append([line, f"{alone:.1f} s", f"{beside:.1f} s", f"{beside / alone:.1f}"])
    return Table(["Command", "Alone", "Beside it", "Times slower"], rows)
