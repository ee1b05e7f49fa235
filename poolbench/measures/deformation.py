"""Accuracy on test images that are deformed smoothly."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..data.transforms import deform
from ..results.run import Arrays
from .base import Answers, Measure
from .predicting import Predictor

STRENGTHS = (0.02, 0.04, 0.06, 0.08)  # the typical displacement, as a share of the side
KNOTS = 5  # along each side of a deformation field


class DeformedAccuracy(Measure):
    name = "deformed_accuracy"
    passes = len(STRENGTHS)

    def predict(self, predictor: Predictor) -> Arrays:
        def deformed(x: Tensor, rows: slice, strength: float) -> Tensor:
            return deform(x, knots[rows], strength)

        generators = (np.random.default_rng(int(seed)) for seed in predictor.image_seeds)
        drawn = np.stack([generator.standard_normal((2, KNOTS, KNOTS)) for generator in generators])
        knots = torch.from_numpy(drawn).float().to(predictor.test.device)
        predictions = [
            predictor.predict(partial(deformed, strength=s), moves_pixels=True).records
            for s in STRENGTHS
        ]
        return {"deformations": np.array(STRENGTHS, np.float32), "deformed": np.stack(predictions)}

    def scores(self, answers: Answers) -> np.ndarray | None:
        predictions = answers.arrays.get("deformed")
        return None if predictions is None else answers.score(predictions)

    def strengths(self, answers: Answers) -> list[float]:
        return [float(f"{strength:.6g}") for strength in answers.arrays["deformations"]]
