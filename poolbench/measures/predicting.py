"""Running a network over a set of images."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from ..data.tensors import Batches
from ..devices import autocast
from ..models.base import Network
from ..seeding import seed_globally

Change = Callable[[Tensor, slice], Tensor]  # of a batch, given its place among the images
Work = Callable[[Tensor, Tensor, slice], tuple[Tensor, ...]]  # given also the batch's targets


@dataclass
class Gathered:
    """The results of every batch, in tensors that are allocated once.

    Small tensors that outlive their batch would split the heap, which then grows with each batch.
    """

    images: int
    tensors: tuple[Tensor, ...] = ()
    done: int = 0

    def append(self, results: tuple[Tensor, ...]) -> None:
        if not self.done:
            self.tensors = tuple(one.new_empty(self.images, *one.shape[1:]) for one in results)
        start, self.done = self.done, self.done + len(results[0])
        for whole, one in zip(self.tensors, results, strict=True):
            whole[start : self.done] = one


class Outcome(NamedTuple):
    records: np.ndarray  # (images, ...), as `Objective.record` gives them
    losses: np.ndarray  # (images,)

    @classmethod
    def of(cls, tensors: tuple[Tensor, ...]) -> Self:
        """Only this waits for the device."""
        records, losses = tensors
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
    def each_batch(self, work: Work) -> tuple[Tensor, ...]:
        """The results of `work`, joined over the batches."""
        self.network.eval()
        seed_globally(self.seed, "evaluation")  # for pools that are random in eval mode too
        results = Gathered(len(self.test))
        for x, targets in self.test:
            results.append(work(x, targets, slice(results.done, results.done + len(x))))
        return results.tensors

    def predict(self, change: Change | None = None, moves_pixels: bool = False) -> Outcome:
        """With `change` applied to each batch, and to its masks if it `moves_pixels`."""
        objective = self.network.objective

        def answer(x: Tensor, targets: Tensor, rows: slice) -> tuple[Tensor, Tensor]:
            outputs = self.forward(change(x, rows) if change else x)
            if change and moves_pixels:
                targets = objective.moved(targets, lambda y: change(y, rows), outputs.shape[1])
            return objective.record(outputs, targets), objective.item_losses(outputs, targets)

        return Outcome.of(self.each_batch(answer))
