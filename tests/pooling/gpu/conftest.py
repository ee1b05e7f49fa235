import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec

import pytest
import torch

collect_ignore_glob = [] if find_spec("triton") else ["test_*.py"]


def worker(interpret):
    """A process of its own, since Triton reads TRITON_INTERPRET once, as it is imported."""
    setting = f"import os; os.environ['TRITON_INTERPRET'] = '{int(interpret)}'"
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), exec, (setting, {}))


@pytest.fixture(scope="session")
def interpreter():
    with worker(interpret=True) as process:
        yield process


@pytest.fixture(scope="session")
def compiler():
    with worker(interpret=False) as process:
        yield process


@pytest.fixture(scope="session")
def cuda():
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    return "cuda"


@pytest.fixture(
    scope="session", params=["interpreter", pytest.param("cuda", marks=pytest.mark.gpu)]
)
def run(request):
    """Calls `check(device, *arguments)`, in Triton's interpreter or on a GPU."""
    place = request.getfixturevalue(request.param)
    if request.param == "cuda":
        return lambda check, *arguments: check(place, *arguments)

    from pooling.gpu.interpretation import interpret

    return lambda check, *arguments: place.submit(interpret, check, *arguments).result()
