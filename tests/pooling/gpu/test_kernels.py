"""The Triton kernels against the reference: in the interpreter, and again on a GPU if present."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pooling import cases
from pooling.cases import EXAMPLES, FINITE, VALUES, Case, storage
from pooling.gpu import first_use


def shapes(heights, widths):
    return st.tuples(st.integers(1, 2), st.sampled_from([1, 2, 3, 4, 8]), heights, widths)


@st.composite
def regularized_cases(draw):
    kernel, stride = draw(st.integers(1, 5)), draw(st.integers(1, 6))
    sides = st.integers(kernel, kernel + 10)
    window = st.sampled_from([3, 1, 5])
    settings = st.just(kernel), st.just(stride), window
    return draw(st.builds(Case, shapes(sides, sides), *settings, **storage(VALUES)))


@st.composite
def seam_cases(draw):
    shape = draw(shapes(st.integers(1, 7), st.integers(1, 7)))
    size = st.tuples(*(st.integers(max(side - 2, 1), side) for side in shape[2:]))
    return draw(st.builds(Case, st.just(shape), size=size, **storage(FINITE)))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example["op"])
def test_worked_example(run, example):
    run(cases.check_example, example)


@settings(max_examples=40)
@given(case=regularized_cases())
def test_regularized_equals_reference(run, case):
    run(cases.check_against_reference, case)


@settings(max_examples=30)
@given(case=cases.padded_cases(shapes, largest=4))
def test_padded_regularized_equals_reference(run, case):
    run(cases.check_against_reference, case)


@settings(max_examples=15)
@given(case=seam_cases())
def test_seam_equals_reference(run, case):
    run(cases.check_against_reference, case)


PATHS = {
    "images straddle programs": Case((3, 3, 13, 11), 3, 2, channels_last=True),
    "vectors of channels": Case((2, 8, 20, 18), 2, 2, channels_last=True, values="ties"),
    "NaN in an odd kernel": Case((1, 4, 9, 9), 3, 2, values="specials", dtype=torch.bfloat16),
    "NaN in an even kernel": Case((1, 4, 9, 9), 2, 1, values="specials", dtype=torch.float16),
    "loops that stay loops": Case((1, 2, 15, 14), 8, 2, window=7),
    "votes packed in int64": Case((1, 2, 6, 8), 2, 2, window=32767, values="specials"),
    "stride beyond int32": Case((1, 2, 5, 6), 3, 2**40),
    "ResNet's stem": Case((2, 4, 9, 8), 3, 2, padding=1, channels_last=True),
    "one padded pixel": Case((1, 2, 1, 1), 4, 1, padding=2, values="noise"),
    "only ceil_mode leaves the map": Case((1, 2, 6, 8), 3, 2, ceil_mode=True, values="specials"),
    "one pixel": Case((1, 1, 1, 1), 1, 1),
    "one pixel, no seam": Case((1, 1, 1, 1), size=(1, 1)),
    "several bands and runs": Case((1, 4, 35, 6), size=(35, 4), values="ties", channels_last=True),
    "all lanes in use": Case((1, 3, 5, 32), size=(5, 29), values="near ties"),
    "a strip empties": Case((1, 1, 4, 34), size=(4, 30), values="noise", dtype=torch.float64),
    "strips of three, transposed": Case((1, 2, 70, 4), size=(68, 3), values="sparse"),
    "order of the channel sum": Case((1, 12, 6, 6), size=(5, 4), values="near ties"),
    "order of the sum in fours": Case(
        (1, 12, 6, 6), size=(5, 4), values="near ties", channels_last=True
    ),
}


@pytest.mark.parametrize("path", PATHS)
def test_path_equals_reference(run, path):
    run(cases.check_against_reference, PATHS[path])


@pytest.mark.parametrize("shape", [(2, 1, 6, 5), (2, 3, 3, 32)], ids=str)
def test_seam_carves_validly_through_nan_and_infinity(run, shape):
    size = shape[2] - 1, shape[3] - 2
    run(cases.check_valid_carving, Case(shape, size=size, values="specials"))


def test_overlapping_gradients_add_in_float32(run):
    run(cases.check_gradients_add_in_float32)


def test_backward_repeats(run):
    run(cases.check_backward_repeats, Case((2, 4, 12, 12), 3, 1))


def test_seam_refuses_a_map_beyond_its_limit(run):
    run(cases.check_refusal, Case((1, 1, 2, 1025), size=(1, 1)))


@pytest.mark.parametrize("operator", ["regularized", "seam", "selection"])
@pytest.mark.parametrize("fault", ["wrong", "raises"])
def test_a_faulty_kernel_is_replaced_by_its_reference_with_one_warning(run, operator, fault):
    run(first_use.check_planted_fault, operator, fault)


def test_right_kernels_are_checked_once_and_kept(run):
    run(first_use.check_right_kernels)
