"""The kernels compile for Ampere and Hopper, to code that keeps what the interpreter assumes."""

import re
from dataclasses import replace

import pytest
import torch
from pooling.cases import Case
from pooling.gpu.compilation import compile_case, compile_for_rocm

REGULARIZED = ["_vote_kernel", "_select_kernel", "_collect_kernel"]
SEAM = ["_guide_kernel", "_carve_kernel", "_copy_selected_kernel", "_copy_selected_kernel"]

PLANAR = Case((100, 64, 60, 60), 5, 5)
INTERLEAVED = Case((32, 64, 56, 56), 3, 2, dtype=torch.bfloat16, channels_last=True)
CARVED = Case((100, 64, 60, 60), size=(12, 12), channels_last=True)
PADDED = replace(INTERLEAVED, kernel=(3, 2), stride=(2, 1), padding=1, ceil_mode=True)
CASES = [
    PADDED,
    PLANAR,
    INTERLEAVED,
    CARVED,
    Case((1, 1, 1, 1), 1, 1, window=1, dtype=torch.float16),
    Case((3, 4, 30000, 30000), 200, 2, window=32767, dtype=torch.float64, channels_last=True),
    Case((1, 1, 1, 2), size=(1, 1), dtype=torch.bfloat16),
    Case((70000, 3, 40, 2), size=(20, 2), dtype=torch.float64),
]


@pytest.fixture
def build(compiler):
    return lambda case, capability=90: compiler.submit(compile_case, case, capability).result()


@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_compiles_to_exact_code_that_fits(build, case, capability):
    binaries = build(case, capability)
    assert [binary.name for binary in binaries] == (SEAM if case.size else REGULARIZED)
    for binary in binaries:
        assert f".target sm_{capability}" in binary.ptx
        assert not re.findall(r"\b(?:fma\.rn\.f\d+|approx|div\.full|ftz|atom|red)\b", binary.ptx)
        assert binary.spilled_bytes <= 32
        assert binary.shared_bytes <= 48 * 1024
        assert len(binary.grid) == 1 and binary.grid[0] < 2**31
        assert len(binary.ptx.splitlines()) < 5000  # unrolling is bounded


@pytest.mark.parametrize("case", [PLANAR, CARVED], ids=str)
def test_batch_size_compiles_nothing_new(build, case):
    batches = [build(replace(case, shape=(n, *case.shape[1:]))) for n in (1, 7, 16)]
    assert len({tuple(binary.key for binary in binaries) for binaries in batches}) == 1


def test_channels_last_is_read_in_vectors(build):
    binaries = [*build(INTERLEAVED), *build(PADDED), build(CARVED)[0]]
    assert all("ld.global.v" in binary.ptx for binary in binaries)


def test_seam_rows_exchange_costs_without_barriers(build):
    carve = build(CARVED)[1]
    assert carve.shared_bytes == 0
    assert carve.ptx.count("bar.sync") == 3 + 1 + 3  # a vertical seam, transposing, a horizontal


@pytest.mark.parametrize("case", [PADDED, Case((2, 4, 8, 8), size=(4, 4))], ids=str)
def test_compiles_for_rocm(compiler, case):
    assert compiler.submit(compile_for_rocm, case).result() == (SEAM if case.size else REGULARIZED)
