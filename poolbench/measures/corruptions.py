"""Accuracy on corrupted test images, after Hendrycks and Dietterich (2019)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import ModuleType

import numpy as np
import torch
from torch import Tensor

from ..data.rendering import channels_first, picture_of
from ..results.run import Arrays
from .base import Answers, Measure
from .predicting import Predictor

# Of (N, C, H, W) images from 0 to 1, given a strength and each image's own seed.
Corrupt = Callable[[Tensor, float, np.ndarray], Tensor]


@dataclass(frozen=True)
class Corruption(Measure):
    name: str
    levels: tuple[float, ...]
    corrupt: Corrupt
    moves_pixels: bool = False
    family: str = "corruptions"

    def predict(self, predictor: Predictor) -> Arrays:
        def corrupted(x: Tensor, rows: slice, strength: float) -> Tensor:
            # On the CPU, so that every device gets the same pixels.
            images = self.corrupt(x.cpu().contiguous(), strength, predictor.image_seeds[rows])
            return torch.empty_like(x).copy_(images)

        changes = (partial(corrupted, strength=strength) for strength in self.levels)
        return {
            self.name: np.stack([predictor.predict(c, self.moves_pixels).records for c in changes])
        }

    def scores(self, answers: Answers) -> np.ndarray | None:
        predictions = answers.arrays.get(self.name)
        return None if predictions is None else answers.score(predictions)

    def strengths(self, answers: Answers) -> list[float]:
        return list(self.levels)


def _transforms() -> ModuleType:
    from torchvision.transforms.v2 import functional  # which takes a second to import

    return functional


def _both_ways(change: Callable[[Tensor, int], Tensor], x: Tensor, seeds: np.ndarray) -> Tensor:
    """Each image's seed decides whether it is changed with the sign 1 or -1."""
    changed, is_odd = torch.empty_like(x), torch.from_numpy(seeds % 2 == 1)
    for sign, chosen in (1, is_odd), (-1, ~is_odd):
        if chosen.any():
            changed[chosen] = change(x[chosen], sign)
    return changed


def _as_pictures(x: Tensor) -> Tensor:
    """torchvision's colour transforms take grey or RGB, so other channels count as grey each."""
    return x if x.shape[1] == 3 else x.flatten(0, 1)[:, None]


def _noise(x: Tensor, strength: float, seeds: np.ndarray) -> Tensor:
    # torchvision's gaussian_noise draws for a whole batch, which would depend on the batch size.
    generators = (np.random.default_rng([int(seed), 1]) for seed in seeds)
    noise = np.stack([own.standard_normal(x.shape[1:], np.float32) for own in generators])
    return x.add(torch.from_numpy(noise), alpha=strength).clamp_(0, 1)


def _blur(x: Tensor, strength: float, _: np.ndarray) -> Tensor:
    sigma = strength * (side := min(x.shape[2:]))
    return _transforms().gaussian_blur(x, 2 * min(math.ceil(3 * sigma), side - 1) + 1, sigma)


def _contrast(x: Tensor, strength: float, _: np.ndarray) -> Tensor:
    return _transforms().adjust_contrast(_as_pictures(x), 1 - strength).view_as(x)


def _brightness(x: Tensor, strength: float, seeds: np.ndarray) -> Tensor:
    def change(x: Tensor, sign: int) -> Tensor:
        return _transforms().adjust_brightness(_as_pictures(x), (1 + strength) ** sign).view_as(x)

    return _both_ways(change, x, seeds)


def _jpeg(x: Tensor, strength: float, _: np.ndarray) -> Tensor:
    # As Pillow images, since torchvision's own JPEG codec is deprecated.
    pictures = map(picture_of, _as_pictures(x).mul(255).round_().byte().movedim(1, 3).numpy())
    coded = [channels_first(_transforms().jpeg(own, round(100 - strength))) for own in pictures]
    return torch.from_numpy(np.stack(coded)).div(255).reshape(x.shape)


def _warp(x: Tensor, angle: float = 0.0, scale: float = 1.0) -> Tensor:
    bilinear = _transforms().InterpolationMode.BILINEAR
    return _transforms().affine(x, angle, [0, 0], scale, [0.0, 0.0], bilinear)


def _rotation(x: Tensor, strength: float, seeds: np.ndarray) -> Tensor:
    return _both_ways(lambda x, sign: _warp(x, angle=sign * strength), x, seeds)


def _scale(x: Tensor, strength: float, seeds: np.ndarray) -> Tensor:
    return _both_ways(lambda x, sign: _warp(x, scale=(1 + strength) ** sign), x, seeds)


CORRUPTIONS = [
    Corruption("noise", (0.04, 0.08, 0.16), _noise),
    Corruption("blur", (0.015, 0.025, 0.04), _blur),
    Corruption("contrast", (0.25, 0.5, 0.75), _contrast),
    Corruption("brightness", (0.25, 0.5, 1.0), _brightness),
    Corruption("jpeg", (50.0, 75.0, 90.0), _jpeg),
    Corruption("rotation", (10.0, 20.0, 30.0), _rotation, moves_pixels=True),
    Corruption("scale", (0.1, 0.2, 0.35), _scale, moves_pixels=True),
]
