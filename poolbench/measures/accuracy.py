"""Accuracy, balanced accuracy for classes of unequal size, and the area under its curve."""

import numpy as np

from .base import Answers, Measure

IMBALANCE = 1.5  # the largest class over the smallest, above which a test set is imbalanced


class Accuracy(Measure):
    name = "accuracy"

    def scores(self, answers: Answers) -> np.ndarray:
        return answers.score(answers.predictions)


class BalancedAccuracy(Accuracy):
    name = "balanced_accuracy"

    def applies_to(self, labels: np.ndarray) -> bool:
        counts = np.unique(labels, return_counts=True)[1]
        return bool(counts.max() > IMBALANCE * counts.min())

    def weights(self, labels: np.ndarray) -> np.ndarray:
        _, place, counts = np.unique(labels, return_inverse=True, return_counts=True)
        return np.asarray(len(labels) / len(counts) / counts[place])


class AreaUnderCurve(Measure):
    name = "area_under_curve"

    def scores(self, answers: Answers) -> np.ndarray:
        return np.asarray(answers.score(answers.by_epoch).mean(axis=0))
