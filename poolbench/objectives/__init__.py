"""All that is particular to a kind of task. The rest of poolbench knows only this protocol."""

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

    def item_scores(self, predictions: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """(..., items) floats from 0 to 1, where `predictions` may have leading axes."""
