"""The references against the worked examples, and against what the operators must do."""

import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from pooling import cases
from pooling.cases import EXAMPLES, NAN, Case, assert_same
from scipy import ndimage

from poolbench import regularized_pool2d
from poolbench.pooling.seam import reference as seam


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example["op"])
def test_worked_example(example):
    cases.check_example("cpu", example, "reference")


@pytest.mark.parametrize("values", ["relu", "ties", "specials"])
@pytest.mark.parametrize(("kernel", "stride"), [(2, 2), (3, 2), (4, 3), (5, 5)])
def test_a_window_of_one_is_max_pooling(kernel, stride, values):
    case = Case((2, 3, 13, 11), kernel, stride, window=1, values=values)
    x = case.input("cpu")
    assert_same(case.pool(x, "reference"), F.max_pool2d(x, kernel, stride))


@pytest.mark.parametrize(("kernel", "taken"), [(3, 4), (2, 0)])
def test_a_flat_window_takes_its_centre_or_the_cell_before(kernel, taken):
    x = torch.ones(1, kernel, kernel, requires_grad=True)
    regularized_pool2d(x, kernel, backend="reference").backward()
    assert x.grad.flatten().nonzero().tolist() == [[taken]]


def test_a_window_selects_its_first_nan():
    x = torch.tensor([[[9, 1, 2], [3, 4, NAN], [NAN, 5, 6]]], requires_grad=True)
    out = regularized_pool2d(x, 3, backend="reference")
    out.backward()
    assert out.isnan() and x.grad.nonzero().tolist() == [[0, 1, 2]]


def test_energy_is_the_length_of_the_sobel_gradient():
    guide = np.random.default_rng(0).normal(size=(6, 7))
    expected = np.hypot(*(ndimage.sobel(guide, axis, mode="nearest") for axis in (0, 1)))
    np.testing.assert_allclose(seam.energy(torch.tensor(guide)[None])[0], expected)


@pytest.mark.parametrize("seed", range(10))
def test_the_seam_is_the_cheapest_path_and_the_leftmost_of_those(seed):
    energy = np.random.default_rng(seed).integers(0, 3, (4, 4))
    paths = [p for p in itertools.product(range(4), repeat=4) if np.abs(np.diff(p)).max() <= 1]
    best = min(paths, key=lambda path: (energy[range(4), path].sum(), path[::-1]))
    assert seam.cheapest_seam(torch.tensor(energy).float()[None]).flatten().tolist() == list(best)


def test_seam_carves_validly_through_nan_and_infinity():
    case = Case((2, 3, 9, 8), size=(4, 3), values="specials")
    cases.check_valid_carving("cpu", case, "reference")


def test_overlapping_gradients_add_in_float32():
    cases.check_gradients_add_in_float32("cpu", "reference")
