"""One class for each image."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..results.run import NO_ANSWER
from .base import Objective


class Classification(Objective):
    name = "classification"

    def output_shape(self, images: tuple[int, ...], classes: int) -> tuple[int, ...]:
        return images[0], classes

    def loss(self, outputs: Tensor, targets: Tensor, label_smoothing: float = 0.0) -> Tensor:
        return F.cross_entropy(outputs, targets, label_smoothing=label_smoothing)

    def item_losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(outputs.float(), targets, reduction="none")

    def predict(self, outputs: Tensor) -> Tensor:
        return torch.where(outputs.isfinite().all(1), outputs.argmax(1), NO_ANSWER)

    def record(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return self.predict(outputs)

    def item_scores(self, records: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return np.asarray(records == labels, float)

    def class_counts(self, records: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
        counted = labels[records == labels], records[records != NO_ANSWER], labels
        return np.stack([np.bincount(values, minlength=classes) for values in counted])

    def changes(self, records: np.ndarray, others: np.ndarray) -> np.ndarray:
        return np.asarray(records != others)

    def moved(self, targets: Tensor, move: Callable[[Tensor], Tensor], classes: int) -> Tensor:
        return targets


CLASSIFICATION = Classification()
