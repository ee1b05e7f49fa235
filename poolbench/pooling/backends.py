"""Which implementation serves a tensor. Each is imported on first use."""

import os
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from torch import Tensor

MODULES = {"reference": "reference", "numba": "cpu", "triton": "gpu"}


def check_backend(backend: str) -> str:
    if backend != "auto" and backend not in MODULES:
        raise ValueError(f"backend must be auto, reference, numba or triton, not {backend!r}")
    return backend


def implementation(operator: str, backend: str, x: Tensor) -> ModuleType:
    """The module of the package `operator` that runs `backend` on the device of `x`."""
    return _load(operator, backend, x.device.type)


@cache
def _load(operator: str, backend: str, device: str) -> ModuleType:
    return import_module(f"{__package__}.{operator}.{MODULES[resolve(backend, device)]}")


def resolve(backend: str, device: str) -> str:
    if backend == "auto":
        if device == "cpu":
            return "numba"
        return "triton" if device == "cuda" and find_spec("triton") else "reference"
    if backend == "numba" and device != "cpu":
        raise ValueError(f"backend 'numba' needs a CPU tensor, but x is on {device}")
    if backend == "triton":
        if device != "cuda" and os.environ.get("TRITON_INTERPRET") != "1":
            raise ValueError(f"backend 'triton' needs a CUDA tensor, but x is on {device}")
        if not find_spec("triton"):
            raise ValueError("backend 'triton' needs the triton package, which is not installed")
    return backend
