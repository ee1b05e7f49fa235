"""The area under the curve of test accuracy by epoch."""

import numpy as np

from .base import Answers, Measure


class AreaUnderCurve(Measure):
    name = "area_under_curve"

    def scores(self, answers: Answers) -> np.ndarray:
        return np.asarray(answers.score(answers.by_epoch).mean(axis=0))
