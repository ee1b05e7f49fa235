"""Consistency: whether a prediction stays the same when the image is shifted a little."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..data.transforms import shift
from ..results.run import NO_ANSWER, Arrays
from .base import Answers, Measure
from .predicting import Predictor


class ShiftConsistency(Measure):
    name = "consistency"
    passes = 9

    def predict(self, predictor: Predictor) -> Arrays:
        def shifted(x: Tensor, _: slice, offset: Tensor) -> Tensor:
            return shift(x, offset.expand(len(x), 2))

        test, unshifted = predictor.test, predictor.predict()
        offsets = torch.tensor(small_shifts(*next(iter(test))[0].shape[2:]), device=test.device)
        kept = [predictor.predict(partial(shifted, offset=o)) == unshifted for o in offsets]
        return {"consistency": (np.mean(kept, 0) * (unshifted != NO_ANSWER)).astype(np.float32)}

    def scores(self, answers: Answers) -> np.ndarray | None:
        return answers.arrays.get("consistency")


def small_shifts(height: int, width: int) -> list[tuple[int, int]]:
    """One pixel each way, and a sixteenth of the side each way, as (down, right).

    No stride above 1 divides both parts of any, since such a shift would not test the pool.
    """
    far = max(2, round(min(height, width) / 16))
    return [
        turned
        for down, right in ((1, 0), (far, far - 1))
        for turned in ((down, right), (-right, down), (-down, -right), (right, -down))
    ]
