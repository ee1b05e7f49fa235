"""One class for each pixel, scored by mean IoU."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..results.run import IGNORED, NO_ANSWER
from .base import Objective

ROUNDED_SHARE = 0.01  # of a mask's pixels, which may change while it counts as the same


class Segmentation(Objective):
    """An image's record is (3, classes): its pixels that were found, predicted, and true."""

    name = "segmentation"

    def output_shape(self, images: tuple[int, ...], classes: int) -> tuple[int, ...]:
        return images[0], classes, *images[2:]

    def loss(self, outputs: Tensor, targets: Tensor, label_smoothing: float = 0.0) -> Tensor:
        counted = (targets != IGNORED).sum().clamp(min=1)
        return _pixel_losses(outputs, targets, label_smoothing).sum() / counted

    def item_losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        counted = (targets != IGNORED).sum((1, 2)).clamp(min=1)
        return _pixel_losses(outputs, targets).sum((1, 2)) / counted

    def predict(self, outputs: Tensor) -> Tensor:
        best, classes = outputs.max(1)
        return torch.where(best.isfinite(), classes, NO_ANSWER)

    def record(self, outputs: Tensor, targets: Tensor) -> Tensor:
        predictions, classes = self.predict(outputs).flatten(1), outputs.shape[1]
        targets = targets.flatten(1)
        counted = targets != IGNORED
        counts = []
        for values, is_counted in (
            (targets, predictions == targets),
            (predictions, counted & (predictions != NO_ANSWER)),
            (targets, counted),
        ):
            zeros = values.new_zeros(len(values), classes)
            counts.append(zeros.scatter_add_(1, values.clamp(0, classes - 1), is_counted.long()))
        return torch.stack(counts, 1)

    def item_scores(self, records: np.ndarray, labels: np.ndarray) -> np.ndarray:
        found, predicted, true = np.moveaxis(records, -2, 0)
        return ratio_scores(found, predicted + true - found)

    def class_counts(self, records: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
        return np.asarray(records.sum(0, dtype=np.int64))

    def changes(self, records: np.ndarray, others: np.ndarray) -> np.ndarray:
        found, predicted, _ = abs(records - others).sum(2).T
        changed = np.maximum(found, predicted / 2)  # a pixel leaves one class and joins another
        return np.asarray(changed > ROUNDED_SHARE * records[:, 2].sum(1))

    def moved(self, targets: Tensor, move: Callable[[Tensor], Tensor], classes: int) -> Tensor:
        """Each class moves as a picture of its own, so that no two are blended into a third."""
        planes = targets[:, None] == torch.arange(classes, device=targets.device)[:, None, None]
        share, found = move(planes.float()).max(1)
        return torch.where(share >= 0.5, found, IGNORED)


def ratio_scores(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    """(..., images) scores for a measure such as mean IoU, which is no mean over images.

    The measure sums (..., images, classes) `parts` and `wholes` over the images, and averages
    their ratio over the classes that occur. The scores are its jackknife pseudo-values, centred on
    it: their mean is the measure, and their variance over the images gives its standard error.
    """
    part, whole = (counts.sum(-2, dtype=float, keepdims=True) for counts in (parts, wholes))
    ratios, classes = part / whole.clip(min=1), (whole > 0).sum(-1).clip(min=1)
    # A class that one image alone has would vanish with it, and is taken to score 0 then.
    without_each = ((part - parts) / (whole - wholes).clip(min=1)).sum(-1) / classes
    influence = without_each.mean(-1, keepdims=True) - without_each
    return np.asarray(ratios.sum(-1) / classes + (parts.shape[-2] - 1) * influence)


def _pixel_losses(outputs: Tensor, targets: Tensor, label_smoothing: float = 0.0) -> Tensor:
    return F.cross_entropy(
        outputs.float(),
        targets,
        ignore_index=IGNORED,
        reduction="none",
        label_smoothing=label_smoothing,
    )


SEGMENTATION = Segmentation()
