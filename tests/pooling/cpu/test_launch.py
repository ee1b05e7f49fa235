"""Threads, forks and the disk cache."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from pooling.cases import Case, assert_all_same, assert_same, forward_and_backward

import poolbench
from poolbench.pooling.cpu.launch import count_parts

BIG_ENOUGH_TO_SPLIT = [Case((8, 16, 30, 30), 3, 3), Case((8, 16, 30, 30), size=(10, 10))]


@pytest.fixture(params=BIG_ENOUGH_TO_SPLIT, ids=str)
def case(request):
    return request.param


@pytest.mark.parametrize("threads", [1, 3])
def test_obeys_and_keeps_the_thread_count(case, threads):
    before, x = torch.get_num_threads(), case.input("cpu")
    torch.set_num_threads(threads)
    try:
        assert count_parts(100, x.numel()) == threads
        assert_same(case.pool(x), case.pool(x, "reference"))
        assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)


def test_serves_several_python_threads_at_once(case):
    inputs = [case.input("cpu").roll(shift, 3) for shift in range(4)] * 10
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda x: forward_and_backward(case.pool, x), inputs))
    for x, result in zip(inputs, results, strict=True):
        assert_all_same(result, forward_and_backward(case.pool, x))


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_works_in_forked_loader_workers(case):
    x = case.input("cpu")
    expected = case.pool(x)  # so that the parent's threads exist before the fork
    loader = torch.utils.data.DataLoader(
        [x] * 4,
        batch_size=None,
        collate_fn=case.pool,
        num_workers=2,
        timeout=60,
        multiprocessing_context="fork",
    )
    assert_all_same(list(loader), [expected] * 4)


def test_a_read_only_install_caches_for_the_next_process(tmp_path):
    package = tmp_path / "site" / "poolbench"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(poolbench.__file__).parent, package, ignore=ignored)
    (package / "pooling/cpu/__pycache__").touch()  # a file in the way stops even root
    script = (
        "import torch, poolbench; torch.set_num_threads(3)\n"
        "print(poolbench.regularized_pool2d(torch.eye(2)[None], 1, window=1).sum().item())\n"
        "print('threads', torch.get_num_threads())"
    )
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
    environment |= {
        "NUMBA_DEBUG_CACHE": "1",
        "HOME": str(tmp_path),
        "XDG_CACHE_HOME": str(tmp_path),
    }
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", script], cwd=package.parent, env=environment, text=True
        )
        for _ in range(2)
    )
    assert "data saved" in first
    assert "data loaded" in second and "data saved" not in second
    assert all(output.endswith("2.0\nthreads 3\n") for output in (first, second))
