"""Whether an exported file answers as its run did."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ..data.tensors import Batches
from ..errors import RunError
from ..measures.predicting import Outcome, Predictor
from ..models.base import Network
from ..objectives import Objective
from ..results.run import Run
from ..training.evaluation import trained_network
from ..training.test_sets import TestSet

MOST_IMAGES = 1000
# Rounding can switch a maximum or a seam, which changes a few images by much. So the losses are
# compared at a quantile, and a few predictions may change.
_QUANTILE, _LOSS_TOLERANCE, _CHANGED_SHARE = 0.8, 0.01, 0.01
_NOISE_FACTOR = 3


class _Loaded(Network):
    def __init__(self, forward: Callable[[Tensor], Tensor], network: Network) -> None:
        super().__init__()
        # Not as a submodule, since an exported module refuses `eval()`.
        self.call, self.objective = forward.__call__, network.objective  # type: ignore[operator]

    def forward(self, x: Tensor) -> Tensor:
        try:
            return self.call(x)
        except Exception as error:  # each runtime has exceptions of its own
            raise RunError(f"The exported network fails, so no file is written: {error}") from error


def check_answers(forward: Callable[[Tensor], Tensor], run: Run, test: TestSet) -> tuple[int, int]:
    """Raises RunError unless `forward` agrees with the run's network and its stored answers.

    Returns the number of images, and of changed predictions. Other data has no stored answers.
    """
    config, seed, cpu = run.spec.train, run.spec.seed, torch.device("cpu")
    chosen = np.linspace(0, len(test.rows) - 1, min(len(test.rows), MOST_IMAGES)).astype(int)
    batches = Batches.of(
        test.dataset, test.rows[chosen], run.data.image_shape, config.batch_size, cpu, config.layout
    )
    network = trained_network(run, cpu)
    found = Predictor(_Loaded(forward, network), batches, "fp32", seed).predict()
    exact = Predictor(network, batches, "fp32", seed).predict()
    distance = _distance(network.objective, found, exact)
    losses = np.nan_to_num(exact.losses)
    allowed = np.array(
        [1 + _CHANGED_SHARE * len(chosen), 1e-5 + _LOSS_TOLERANCE * np.quantile(losses, _QUANTILE)]
    )
    _require(distance, allowed, len(chosen), "the run's network in PyTorch")
    if test.is_own:
        stored = Outcome(run.predictions()[chosen], run.arrays["losses"][chosen])
        distance = _distance(network.objective, found, stored)
        if (distance > allowed).any():
            # The run may have had coarser arithmetic or other random draws. This measures how
            # much those change this network's answers.
            rounded = Predictor(network, batches, "bf16", seed + 1).predict()
            allowed += _NOISE_FACTOR * _distance(network.objective, rounded, exact)
        _require(distance, allowed, len(chosen), f"the stored predictions of {run.folder}")
    return len(chosen), int(distance[0])


def _distance(objective: Objective, one: Outcome, other: Outcome) -> np.ndarray:
    """The number of changed predictions, and the change that most images' losses stay within."""
    changes = abs(np.nan_to_num(one.losses, nan=-1) - np.nan_to_num(other.losses, nan=-1))
    changed = objective.changes(one.records, other.records).sum()
    return np.array([changed, np.quantile(changes, _QUANTILE)])


def _require(distance: np.ndarray, allowed: np.ndarray, images: int, expected: str) -> None:
    if not (distance <= allowed).all():
        raise RunError(
            f"The exported network differs from {expected}, so no file is written. Of {images:,} "
            f"predictions {distance[0]:.0f} changed, and the losses by {distance[1]:.2g}; rounding "
            f"explains {int(allowed[0])} and {allowed[1]:.2g}. Use the code and the library "
            "versions that trained the run, or try the other format."
        )
