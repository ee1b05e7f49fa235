"""One class for each image."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..results.run import NO_ANSWER
from . import Objective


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

    def item_scores(self, predictions: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.asarray(predictions == targets, float)


CLASSIFICATION = Classification()
