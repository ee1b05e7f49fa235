"""The check of the Triton kernels at a layer's first use, on a GPU or in the interpreter."""

import warnings
from contextlib import contextmanager
from importlib import import_module
from unittest.mock import patch

import torch
from pooling.cases import Case, assert_all_same, forward_and_backward

from poolbench.pooling import backends, kernel_check

REGULARIZED = Case((2, 4, 9, 8), 3, 2, padding=1, channels_last=True)
SEAM = Case((1, 2, 6, 6), size=(5, 4))


@contextmanager
def first_use():
    """Makes `auto` mean Triton on a CPU too. Yields the warnings."""
    backends._load.cache_clear()
    with (
        patch.object(backends, "resolve", lambda name, _: name.replace("auto", "triton")),
        # The interpreter would take seconds for each of the real check's seams.
        patch.multiple(kernel_check, SHAPE=(1, 4, 4, 4), POOLED=(2, 2)),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always")
        yield caught
    backends._load.cache_clear()


def assert_right_twice(device, case):
    expected = forward_and_backward(lambda x: case.pool(x, "reference"), case.input("cpu"))
    for _ in range(2):
        assert_all_same(forward_and_backward(case.pool, case.input(device)), expected)


def check_planted_fault(device, operator, fault):
    kernels = import_module(f"poolbench.pooling.{operator}.gpu")
    name, result = ("scatter", 2) if operator == "selection" else ("pool", 1)
    real = getattr(kernels, name)

    def faulty(*arguments):
        if fault == "raises":
            raise KeyError("maxnreg")
        real(*arguments)
        arguments[result][0, 0, 0, 0] += 1

    with first_use() as caught, patch.object(kernels, name, faulty):
        assert_right_twice(device, SEAM if operator == "seam" else REGULARIZED)
    [message] = [str(one.message) for one in caught if "poolbench" in str(one.message)]
    problem = "fail with KeyError" if fault == "raises" else "differ from their reference"
    assert f"Triton kernels of {operator} {problem}" in message


def check_right_kernels(device):
    spy = patch.object(backends, "equals_reference", wraps=kernel_check.equals_reference)
    with first_use() as caught, spy as check:
        assert_right_twice(device, REGULARIZED)
        used = backends.implementation("regularized", "auto", torch.empty(0, device=device), True)
    assert [call.args[0] for call in check.call_args_list] == ["regularized", "selection"]
    assert used.__name__.endswith(".gpu")
    assert not [one for one in caught if "poolbench" in str(one.message)]
