"""Running a network over a set of images."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..data.tensors import Batches
from ..devices import autocast
from ..models.base import Network
from ..results.base import finite
from ..seeding import seed_globally

Change = Callable[[Tensor, slice], Tensor]  # of a batch, given its place among the images


@torch.no_grad()
def answer(
    network: Network, batches: Batches, precision: str, seed: int, change: Change | None = None
) -> Tensor:
    """(2, N) on the device: each image's prediction and loss. It does not synchronise."""
    if not len(batches):
        return torch.empty(2, 0, device=batches.device)
    network.eval()
    seed_globally(seed, "evaluation")  # for pools that are random in eval mode too
    answered, start = [], 0
    for x, y in batches:
        if change:
            x = change(x, slice(start, start + len(x)))
        with autocast(batches.device, precision):
            answered.append((network(x), y))
        start += len(x)
    scores, labels = map(torch.cat, zip(*answered, strict=True))
    objective = network.objective
    return torch.stack([objective.predict(scores).float(), objective.item_losses(scores, labels)])


def loss_and_accuracy(answers: np.ndarray, labels: np.ndarray) -> tuple[float | None, float]:
    predictions, losses = answers
    return finite(losses.mean(dtype=np.float64)), float((predictions == labels).mean())


@dataclass(frozen=True)
class Predictor:
    """A trained network with its test images."""

    network: Network
    test: Batches
    image_seeds: np.ndarray  # from each image's content, and so the same in every run
    precision: str
    seed: int

    def predict(self, change: Change | None = None) -> np.ndarray:
        """(images,): the predictions, with `change` applied to each batch."""
        answers = answer(self.network, self.test, self.precision, self.seed, change)
        return answers[0].int().cpu().numpy()
