"""The protocol that every measure follows."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..objectives import OBJECTIVES, Objective
from ..results.run import Arrays, Run
from .predicting import Predictor


@dataclass(frozen=True)
class Answers:
    """What one trained network gave on its test images."""

    labels: np.ndarray  # (images,)
    predictions: np.ndarray  # (images, ...) records of the kept weights
    by_epoch: np.ndarray  # (epochs, images, ...) records
    arrays: Arrays  # those that the measures stored
    objective: Objective

    def score(self, predictions: np.ndarray) -> np.ndarray:
        """(..., images) floats, for any predictions on these images."""
        return self.objective.item_scores(predictions, self.labels)

    @property
    def groups(self) -> np.ndarray | None:
        """(images,): a number for each image's group, where the data has groups."""
        return self.arrays.get("groups")

    @classmethod
    def of(cls, run: Run, epochs: int | None = None) -> "Answers":
        """A run that stopped before `epochs` keeps its last predictions."""
        stored = run.arrays["predictions"]
        rows = np.arange(epochs or len(stored)).clip(max=len(stored) - 1)
        by_epoch = stored if len(rows) == len(stored) else stored[rows]
        return cls(
            run.labels, run.predictions(), by_epoch, run.arrays, OBJECTIVES[run.data.objective]
        )


class Measure(Protocol):
    """A subclass needs `name` and `scores`, and a text in `results/measures.py`."""

    name: str  # its key in JSON and its column in CSV
    passes: int = 0  # over the test images, in `predict`
    family: str = ""  # measures of one family share one correction
    objective: str | None = None  # the only one that it suits
    is_robustness: bool = True  # whether train.robustness switches its passes off

    def predict(self, predictor: Predictor) -> Arrays:
        """The arrays that a run stores for `scores`, from further passes over the test images."""
        return {}

    def scores(self, answers: Answers) -> np.ndarray | None:
        """(images,) or (strengths, images) floats, from 0 to 1 and higher for better.

        None if the run did not store what it needs.
        """

    def strengths(self, answers: Answers) -> list[float]:
        return []

    def applies_to(self, labels: np.ndarray) -> bool:
        return True

    def weights(self, labels: np.ndarray) -> np.ndarray | None:
        """(images,) with a mean of 1, or None if the images count equally."""
        return None
