"""The measures of segmentation."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..objectives.segmentation import ratio_scores
from ..results.run import IGNORED, Arrays
from .base import Answers, Measure
from .predicting import Predictor

BOUNDARY = 2  # pixels to each side


class Dice(Measure):
    name, objective = "dice", "segmentation"

    def scores(self, answers: Answers) -> np.ndarray:
        found, predicted, true = np.moveaxis(answers.predictions, 1, 0)
        return ratio_scores(2 * found, predicted + true)


class BoundaryAccuracy(Measure):
    name, objective = "boundary_accuracy", "segmentation"
    passes, is_robustness = 1, False

    def predict(self, predictor: Predictor) -> Arrays:
        def count(x: Tensor, masks: Tensor, _: slice) -> tuple[Tensor, ...]:
            is_near = near_boundaries(masks)
            is_right = predictor.network.objective.predict(predictor.forward(x)) == masks
            return (is_near & is_right).sum((1, 2)), is_near.sum((1, 2))

        return {"boundary": torch.stack(predictor.each_batch(count), 1).cpu().numpy()}

    def scores(self, answers: Answers) -> np.ndarray | None:
        counts = answers.arrays.get("boundary")
        return None if counts is None else ratio_scores(counts[:, :1], counts[:, 1:])


def near_boundaries(masks: Tensor) -> Tensor:
    """The counted pixels with another value nearby, even IGNORED, which often outlines objects."""
    values = masks[:, None].float()
    highest, lowest = (
        sign * F.max_pool2d(sign * values, 2 * BOUNDARY + 1, 1, BOUNDARY) for sign in (1, -1)
    )
    return (highest != lowest)[:, 0] & (masks != IGNORED)
