"""Running a network over a set of images."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from ..data.tensors import Batches
from ..devices import autocast
from ..models.base import Network
from ..seeding import seed_globally

Change = Callable[[Tensor, slice], Tensor]  # of a batch, given its place among the images
Result = TypeVar("Result")


class Outcome(NamedTuple):
    records: np.ndarray  # (images, ...), as `Objective.record` gives them
    losses: np.ndarray  # (images,)

    @classmethod
    def of(cls, batches: Iterable[tuple[Tensor, Tensor]]) -> Self:
        """Only this waits for the device."""
        records, losses = map(torch.cat, zip(*batches, strict=True))
        return cls(records.int().cpu().numpy(), losses.cpu().numpy())


@dataclass(frozen=True)
class Predictor:
    """A trained network with its test images."""

    network: Network
    test: Batches
    precision: str
    seed: int
    # From each image's content, and so the same in every run.
    image_seeds: np.ndarray = field(default_factory=lambda: np.empty(0))

    def forward(self, x: Tensor) -> Tensor:
        with autocast(self.test.device, self.precision):
            return self.network(x)

    @torch.no_grad()
    def each_batch(self, work: Callable[[Tensor, Tensor, slice], Result]) -> list[Result]:
        """`work` is given the images, their targets, and their place."""
        self.network.eval()
        seed_globally(self.seed, "evaluation")  # for pools that are random in eval mode too
        size = self.test.batch_size
        return [work(*batch, slice(n * size, (n + 1) * size)) for n, batch in enumerate(self.test)]

    def predict(self, change: Change | None = None, moves_pixels: bool = False) -> Outcome:
        """With `change` applied to each batch, and to its masks if it `moves_pixels`."""
        objective = self.network.objective

        def answer(x: Tensor, targets: Tensor, rows: slice) -> tuple[Tensor, Tensor]:
            outputs = self.forward(change(x, rows) if change else x)
            if change and moves_pixels:
                targets = objective.moved(targets, lambda y: change(y, rows), outputs.shape[1])
            return objective.record(outputs, targets), objective.item_losses(outputs, targets)

        return Outcome.of(self.each_batch(answer))
