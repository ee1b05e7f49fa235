"""Accuracy, and balanced accuracy for data whose classes differ in size."""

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
