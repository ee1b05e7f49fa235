"""Which elements the pools of a study's trained networks choose, on test images.

Usage: python scripts/pool_choices.py STUDY

It lists max, regularized and seam pooling without padding, and needs the study's runs.
"""

import sys
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import poolbench
from poolbench.api.results import Run
from poolbench.report.markdown import Table
from poolbench.results.study import Study
from poolbench.training.test_sets import load_test_set

IMAGES = 500
LAYERS = nn.MaxPool2d | poolbench.RegularizedPool2d | poolbench.SeamPool2d


def choices(layer: LAYERS, x: Tensor) -> list[float]:
    """Over the windows that are not flat: the shares that give their maximum and their centre,
    and the mean distance of the chosen element from the centre, in strides."""
    kernel, stride = np.ravel(layer.kernel_size)[0], np.ravel(layer.stride)[0]
    layer.return_indices = True
    values, index = layer.forward(x)
    layer.return_indices = False
    largest, smallest = F.max_pool2d(x, kernel, stride), -F.max_pool2d(-x, kernel, stride)
    rows, columns = (torch.arange(side) * stride + (kernel - 1) / 2 for side in values.shape[2:])
    distance = torch.hypot(index // x.shape[3] - rows[:, None], index % x.shape[3] - columns)
    figures = values == largest, distance == 0, distance / stride
    return [figure[largest > smallest].float().mean().item() for figure in figures]


@torch.no_grad()
def choices_by_site(run: Run) -> list[list[float]]:
    network, test, found = run.model(), load_test_set(run, None), []
    for layer in network.modules():
        if isinstance(layer, LAYERS):
            layer.register_forward_pre_hook(lambda pool, x: found.append(choices(pool, x[0])))
    rows = test.rows[:: max(1, len(test.rows) // IMAGES)]
    network(torch.tensor(test.dataset.images[rows]) / 255)
    return found


def main(folder: Path) -> None:
    rows = []
    for pool in Study.read(folder / "summary.json").pools:
        runs = [poolbench.load(folder / "runs" / r.folder) for s in pool.seeds for r in s.runs]
        by_run = [choices_by_site(run) for run in runs if isinstance(run, Run)]
        for site, (maximum, centre, distance) in enumerate(np.mean(by_run, axis=0), 1):
            rows.append(
                [pool.name, f"{site}", f"{maximum:.0%}", f"{centre:.0%}", f"{distance:.1f}"]
            )
    print(Table(["Pool", "Site", "Maximum", "Centre", "Distance, strides"], rows).markdown())


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
