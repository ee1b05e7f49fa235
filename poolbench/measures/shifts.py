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
        objective = predictor.network.objective

        def kept(x: Tensor, *_: object) -> tuple[Tensor]:
            outputs, shares = predictor.forward(x), []
            unshifted = objective.predict(outputs)
            for offset in torch.tensor(small_shifts(*x.shape[2:]), device=x.device):
                move = partial(shift, offsets=offset.expand(len(x), 2))
                found = objective.predict(predictor.forward(move(x)))
                is_kept = found == objective.moved(unshifted, move, outputs.shape[1])
                shares.append((is_kept & (found != NO_ANSWER)).reshape(len(x), -1).float().mean(1))
            return (torch.stack(shares).mean(0),)

        return {"consistency": predictor.each_batch(kept)[0].cpu().numpy()}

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
