"""Shifts, deformations and augmentation do what their names say, alike for every run."""

import math

import numpy as np
import pytest
import torch
from scipy import ndimage

from poolbench.data.tensors import Batches
from poolbench.data.transforms import augment, deform, shift
from poolbench.measures.deformation import STRENGTHS, DeformedAccuracy
from poolbench.measures.predicting import Predictor
from poolbench.measures.shifts import ShiftConsistency, small_shifts
from poolbench.models.base import Network

gpu = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")]


def noise(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


class Scores(Network):
    def __init__(self, score):
        super().__init__()
        self.score, self.seen = score, []

    def forward(self, x):
        self.seen.append(x.cpu())
        return self.score(x)


def measure(network, images, batch_size=4, digests=None, device="cpu"):
    labels = torch.zeros(len(images), dtype=torch.int64)
    test = Batches((255 * images).byte(), labels, batch_size, torch.device(device), False)
    digests = np.arange(len(images)) if digests is None else digests
    predictor = Predictor(network, test, "fp32", batch_size, digests)
    return ShiftConsistency().predict(predictor) | DeformedAccuracy().predict(predictor)


def test_a_shift_equals_scipys_with_a_mirrored_border():
    x = noise(4, 3, 5, 7).contiguous(memory_format=torch.channels_last)
    offsets = [(0, 0), (1, -2), (-3, 2), (6, -9)]
    moved = shift(x, torch.tensor(offsets))
    for image, result, offset in zip(x, moved, offsets, strict=True):
        assert np.array_equal(result, ndimage.shift(image, (0, *offset), order=0, mode="reflect"))
    assert moved.stride() == x.stride()


@pytest.mark.parametrize(("side", "farthest"), [(8, 2), (30, 2), (60, 4), (224, 14)])
def test_shifts_grow_with_the_image_and_fit_no_stride(side, farthest):
    shifts = small_shifts(side, side)
    assert len(set(shifts)) == 8 and np.abs(shifts).max() == farthest
    assert {math.gcd(*offset) for offset in shifts} == {1} and not np.sum(shifts, 0).any()


@pytest.mark.parametrize("size", [(32, 32), (60, 100)])
@pytest.mark.parametrize("strength", [0, 0.02, 0.08])
def test_a_deformation_moves_pixels_by_its_strength(size, strength):
    places = torch.stack(torch.meshgrid([(torch.arange(n) + 0.5) / n for n in size], indexing="ij"))
    x = places.expand(20, 2, *size)  # each pixel holds where it is
    moves = deform(x, noise(20, 2, 5, 5) - 0.5, strength) - x
    # A little less, since the mirror folds back what leaves the image.
    assert 0.88 * strength <= moves.square().sum(1).mean().sqrt() <= 1.02 * strength + 1e-6
    assert moves.diff(dim=3).abs().mean() <= 5 * strength / size[1] + 1e-6


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=gpu)])
def test_an_image_is_changed_alike_whatever_the_seed_batch_and_company(device):
    images, digests = noise(6, 1, 12, 12), np.arange(6)
    first, second = (Scores(lambda x: x.flatten(1)) for _ in range(2))
    measure(first, images, batch_size=6)
    measure(second, images[3:], batch_size=3, digests=digests[3:], device=device)
    passes = torch.cat(first.seen).unflatten(0, (13, 6))
    torch.testing.assert_close(
        passes[:, 3:].flatten(0, 1), torch.cat(second.seen), atol=1e-4, rtol=0
    )


def test_consistency_is_the_share_of_shifts_that_keep_the_prediction():
    images = torch.zeros(3, 1, 12, 12)
    images[0, 0, 5, 5] = images[1, 0, 2, 5] = (
        1  # on the last row of the upper half, and far from it
    )

    def which_half(x):  # and no answer for the blank image
        halves = x.reshape(len(x), 2, -1).sum(2)
        return halves / halves.sum(1, keepdim=True)

    arrays = measure(Scores(which_half), images)
    assert arrays["consistency"].tolist() == [5 / 8, 1, 0]  # three of the shifts go down
    assert arrays["deformed"][:, 1:].tolist() == [[0, -1]] * len(STRENGTHS)


@pytest.mark.parametrize(("flip", "crop"), [(True, 0), (False, 1), (True, 2)])
def test_augmentation_gives_every_flip_and_crop_and_nothing_else(flip, crop):
    image = noise(6, 7).numpy()
    expected = {
        np.pad(side, crop, "symmetric")[top : top + 6, left : left + 7].tobytes()
        for side in [image, image[:, ::-1]][: 1 + flip]
        for top, left in np.ndindex(2 * crop + 1, 2 * crop + 1)
    }
    x = torch.from_numpy(image).expand(600, 1, 6, 7)
    augmented = augment(x, flip, crop, torch.Generator().manual_seed(0))
    assert {result.numpy().tobytes() for result in augmented} == expected
