"""The protocol that every kind of task follows."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from torch import Tensor


class Objective(Protocol):
    name: str  # in stored results, where it also names the report's section on the classes

    def output_shape(self, images: tuple[int, ...], classes: int) -> tuple[int, ...]:
        """What a network must return for a batch of the shape `images`."""

    def loss(self, outputs: Tensor, targets: Tensor, label_smoothing: float = 0.0) -> Tensor:
        """The mean over a batch, which training minimises."""

    def item_losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """(items,), in float32."""

    def predict(self, outputs: Tensor) -> Tensor:
        """In the shape of the targets, with NO_ANSWER where the outputs are not finite."""

    def record(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """(items, ...) whole numbers: the little that a run stores of each prediction."""

    def item_scores(self, records: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """(..., items) floats whose mean is the primary measure. Records may have more axes."""

    def class_counts(self, records: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
        """(3, classes): how often each class was found, predicted, and true."""

    def changes(self, records: np.ndarray, others: np.ndarray) -> np.ndarray:
        """(items,): whether each prediction differs by more than rounding explains."""

    def moved(self, targets: Tensor, move: Callable[[Tensor], Tensor], classes: int) -> Tensor:
        """The targets of images whose pixels `move` has moved."""
