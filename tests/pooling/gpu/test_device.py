"""What only a real GPU can show."""

from dataclasses import replace

import pytest
import torch
from pooling import cases
from pooling.cases import BENCHMARKS, Case, assert_all_same, assert_same, forward_and_backward

from poolbench.pooling import arguments

pytestmark = pytest.mark.gpu

LARGE = [
    Case((2, 4, 256, 256), size=(128, 128)),
    Case((1, 2, 1024, 1024), size=(1022, 1021)),
    Case((70000, 1, 4, 4), size=(2, 2)),
    Case((70000, 2, 4, 4), 2, 2),
    Case((1, 2, 300, 300), 127, 40),
    Case((1, 2, 300, 300), 130, 40),
    Case((8, 16, 113, 112), (3, 5), (2, 3), padding=(1, 2), ceil_mode=True),
]


@pytest.fixture(params=[False, True], ids=["nchw", "nhwc"])
def channels_last(request):
    return request.param


SMALL = [{"kernel": 3, "stride": 2}, {"kernel": 3, "stride": 2, "padding": 1}, {"size": (9, 9)}]


@pytest.fixture(params=[Case((4, 8, 20, 20), **settings) for settings in SMALL], ids=str)
def case(request, channels_last):
    return replace(request.param, channels_last=channels_last)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("benchmark_case", BENCHMARKS, ids=str)
def test_benchmark_shape_equals_reference(cuda, benchmark_case, dtype, channels_last):
    case = replace(benchmark_case, dtype=dtype, channels_last=channels_last)
    cases.check_against_reference(cuda, case)


@pytest.mark.parametrize("large", LARGE, ids=str)
def test_large_case_equals_reference(cuda, large, channels_last):
    cases.check_against_reference(cuda, replace(large, channels_last=channels_last))


def test_backward_repeats_where_windows_overlap(cuda, channels_last):
    cases.check_backward_repeats(cuda, Case((32, 64, 56, 56), 5, 1, channels_last=channels_last))


def test_seams_repeat_on_a_busy_device(cuda):
    case = Case((4, 2, 60, 60), size=(12, 12))
    x = case.input(cuda)
    assert_same(case.pool(x.repeat(1000, 1, 1, 1)), case.pool(x).repeat(1000, 1, 1, 1))


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_never_waits_for_the_device(cuda, case):
    x = case.input(cuda)
    forward_and_backward(case.pool, x)  # the first call checks the kernels, and waits for that
    torch.cuda.set_sync_debug_mode("error")
    try:
        forward_and_backward(case.pool, x)
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_replays_in_a_cuda_graph(cuda, case):
    x, other = case.input(cuda), replace(case, seed=1).input(cuda)
    expected = forward_and_backward(case.pool, other)  # which also compiles
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = forward_and_backward(case.pool, x)
    x.copy_(other)
    graph.replay()
    assert_all_same(captured, expected)


def test_compiles_whole_with_changing_batches(cuda, case):
    torch.compiler.reset()
    compiled = torch.compile(case.pool, fullgraph=True)
    for batch in 4, 3, 2:
        x = case.input(cuda)[:batch]
        assert_all_same(forward_and_backward(compiled, x), forward_and_backward(case.pool, x))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=str)
def test_autocast_changes_nothing(cuda, case, dtype):
    x = case.input(cuda).to(dtype)
    with torch.autocast(cuda, torch.float16):
        actual = forward_and_backward(case.pool, x)
    assert_all_same(actual, forward_and_backward(case.pool, x))


def test_a_kept_launch_serves_other_dtypes_and_alignments(cuda, case):
    for dtype, offset in [(torch.float32, 0), (torch.float32, 1), (torch.float16, 0)] * 2:
        x = replace(case, dtype=dtype).input(cuda)
        moved = x.new_empty(x.numel() + 1).as_strided(x.shape, x.stride(), offset).copy_(x)
        expected = forward_and_backward(lambda x: case.pool(x, "reference"), x.cpu())
        assert_all_same(forward_and_backward(case.pool, moved), expected)


def test_opcheck(cuda, case):
    torch.library.opcheck(*case.call(case.input(cuda).requires_grad_(), "auto"))


def test_runs_on_the_device_of_its_input(cuda, case):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two CUDA devices")
    with torch.cuda.device(0):
        cases.check_against_reference("cuda:1", case)


def test_reaches_past_two_to_the_31_elements(cuda, case):
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < 20 * 2**30:
        pytest.skip("needs 20 GiB of free GPU memory")
    tail = replace(case, dtype=torch.float16).input(cuda)
    shape = (2**31 // tail[0].numel() + 2 * len(tail), *tail.shape[1:])
    layout = arguments.memory_format(case.channels_last)
    x = torch.empty(shape, dtype=tail.dtype, device=cuda, memory_format=layout).zero_()
    x[-len(tail) :] = tail
    actual = [result[-len(tail) :] for result in forward_and_backward(case.pool, x)]
    assert_all_same(actual, forward_and_backward(case.pool, tail))
