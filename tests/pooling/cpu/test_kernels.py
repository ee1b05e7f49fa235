"""The Numba kernels against the reference, on dirty memory between guard bands."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pooling import cases
from pooling.cases import BENCHMARKS, EXAMPLES, FINITE, VALUES, Case, storage

from poolbench.pooling.cpu import launch
from poolbench.pooling.regularized import cpu as regularized
from poolbench.pooling.seam import cpu as seam
from poolbench.pooling.selection import cpu as selection

GUARD = 256


def poison(like):
    return -128 if like.dtype == torch.int8 else -(2**30)


@pytest.fixture(autouse=True)
def guarded(monkeypatch):
    """Every launch is split three ways, and fails if it writes outside its tensors."""

    def launch_guarded(kernel, parts, tensors, sizes):
        flats = [tensor.detach().as_strided([tensor.numel()], [1]) for tensor in tensors]
        copies = [flat.new_full([len(flat) + 2 * GUARD], poison(flat)) for flat in flats]
        inputs = 2 if kernel in (selection.scatter_kernel, selection.collect_kernel) else 1
        for flat, copy in zip(flats[:inputs], copies, strict=False):
            copy[GUARD:-GUARD] = flat
        launch.launch(kernel, parts, tuple(copy[GUARD:-GUARD] for copy in copies), sizes)
        # Backwards, since an unused scratch argument may repeat an earlier tensor.
        for flat, copy in reversed([*zip(flats[inputs:], copies[inputs:], strict=True)]):
            assert (copy[:GUARD] == poison(flat)).all() and (copy[-GUARD:] == poison(flat)).all()
            flat.copy_(copy[GUARD:-GUARD])

    for module in (regularized, seam, selection):
        monkeypatch.setattr(module, "launch", launch_guarded)
        monkeypatch.setattr(module, "count_parts", lambda tasks, _: min(tasks, 3))


@pytest.fixture
def general(monkeypatch):
    """One compilation for all kernels, strides and windows, rather than one for each."""
    monkeypatch.setattr(regularized, "UNROLLED", 0)
    monkeypatch.setattr(selection, "UNROLLED", 0)


@pytest.fixture(params=[False, True], ids=["by sample", "by batch"])
def either_carving(request, monkeypatch):
    monkeypatch.setattr(seam, "carves_by_batch", lambda *_: request.param)


def check(case):
    cases.check_against_reference("cpu", case, "numba")


def shapes(heights, widths):
    return st.tuples(st.integers(1, 3), st.sampled_from([1, 2, 3, 16, 17, 35]), heights, widths)


@st.composite
def regularized_cases(draw):
    kernel, stride = draw(st.integers(1, 7)), draw(st.integers(1, 8))
    sides = st.integers(kernel, kernel + 20)
    fixed = st.just(kernel), st.just(stride), st.sampled_from([3, 1, 5, 7, 101])
    return draw(st.builds(Case, shapes(sides, sides), *fixed, **storage(VALUES)))


@st.composite
def seam_cases(draw):
    sides = st.integers(1, 12) | st.sampled_from([15, 16, 17, 31, 32, 33, 50])
    shape = draw(shapes(sides, sides))
    size = st.tuples(*(st.integers(1, side) for side in shape[2:]))
    return draw(st.builds(Case, st.just(shape), size=size, **storage(FINITE)))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example["op"])
def test_worked_example(general, example):
    cases.check_example("cpu", example, "numba")


@settings(max_examples=300)
@given(case=regularized_cases())
def test_regularized_equals_reference(general, case):
    check(case)


@settings(max_examples=300)
@given(case=cases.padded_cases(shapes, largest=6))
def test_padded_regularized_equals_reference(general, case):
    check(case)


@pytest.mark.parametrize("values", ["ties", "specials"])
@pytest.mark.parametrize("channels_last", [False, True])
def test_unrolled_padded_kernel_equals_reference(channels_last, values):
    check(Case((2, 32, 23, 26), 3, 2, padding=1, channels_last=channels_last, values=values))


@settings(max_examples=150)
@given(case=seam_cases())
def test_seam_equals_reference(either_carving, case):
    check(case)


@pytest.mark.parametrize("channels_last", [False, True])
def test_seam_equals_reference_on_whole_and_partial_vectors_of_samples(
    either_carving, channels_last
):
    check(Case((55, 3, 9, 11), size=(4, 5), channels_last=channels_last))


@pytest.mark.parametrize("values", ["ties", "sparse", "specials"])
@pytest.mark.parametrize(
    ("kernel", "stride", "window", "channels_last"),
    [(3, 3, 3, False), (5, 5, 3, False), (3, 2, 3, True), (2, 2, 3, False), (4, 1, 5, True)],
)
def test_unrolled_kernel_equals_reference(kernel, stride, window, channels_last, values):
    check(Case((2, 32, 23, 26), kernel, stride, window, channels_last=channels_last, values=values))


PATHS = {
    "one pixel": Case((1, 1, 1, 1), 1, 1),
    "one pixel, no seam": Case((1, 1, 1, 1), size=(1, 1)),
    "the widest window": Case((1, 2, 6, 8), 2, 2, window=32767),
    "stride beyond int32": Case((1, 2, 5, 6), 3, 2**40),
    "a stride longer than the map": Case((1, 2, 2, 2), 4, 3, padding=2, ceil_mode=True),
    "the largest votes in bytes": Case((1, 2, 40, 40), 11, 2, window=11, values="specials"),
    "a large kernel": Case((1, 2, 300, 300), 130, 40),
    "a large map": Case((1, 2, 256, 256), size=(250, 247)),
    "many seams through wide rows": Case((1, 2, 40, 150), size=(20, 70), values="sparse"),
    "a tie of roots": Case(
        (1, 1, 5, 50), size=(1, 2), dtype=torch.float64, values="sparse", seed=13
    ),
    "huge pages": Case((37, 64, 60, 60), 5, 5),
    "the seam paper's maps": BENCHMARKS[3],
}


@pytest.mark.parametrize("path", PATHS)
def test_path_equals_reference(general, path):
    check(PATHS[path])


@settings(max_examples=60)
@given(case=seam_cases())
def test_seam_carves_validly_through_nan_and_infinity(either_carving, case):
    shape = (2, *case.shape[1:])
    broken = Case(shape, size=case.size, values="specials", seed=case.seed)
    cases.check_valid_carving("cpu", broken, "numba")


def test_overlapping_gradients_add_in_float32(general):
    cases.check_gradients_add_in_float32("cpu", "numba")
