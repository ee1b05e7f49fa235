"""Which implementation serves a tensor. Each is imported on first use."""

import os
import shutil
import sysconfig
import warnings
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import torch
from torch import Tensor

from .kernel_check import equals_reference

MODULES = {"reference": "reference", "numba": "cpu", "triton": "gpu"}


def check_backend(backend: str) -> str:
    if backend != "auto" and backend not in MODULES:
        raise ValueError(f"backend must be auto, reference, numba or triton, not {backend!r}")
    return backend


def implementation(
    operator: str, backend: str, x: Tensor, channels_last: bool = False
) -> ModuleType:
    """The module of the package `operator` that runs `backend` on the device of `x`."""
    return _load(operator, backend, x.device, x.dtype, channels_last)


@cache
def _load(
    operator: str, backend: str, device: torch.device, dtype: torch.dtype, channels_last: bool
) -> ModuleType:
    """Triton compiles on the user's machine, so `auto` takes its kernels only after a check."""
    chosen = resolve(backend, device.type)
    kernels = import_module(f"{__package__}.{operator}.{MODULES[chosen]}")
    if (backend, chosen) != ("auto", "triton"):
        return kernels
    reference = import_module(f"{__package__}.{operator}.reference")
    try:
        if equals_reference(operator, kernels, reference, device, dtype, channels_last):
            return kernels
        problem = "differ from their reference"
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # a compiler can fail in any way
        problem = f"fail with {type(error).__name__}: {error}"
    warnings.warn(
        f"poolbench uses its slower PyTorch layers for {dtype} on {device}, since the Triton "
        f"kernels of {operator} {problem}.",
        stacklevel=2,
    )
    return reference


def _triton_works() -> bool:
    """Triton builds its launcher with a C compiler, against Python's headers."""
    if not find_spec("triton"):
        return False
    includes = sysconfig.get_path("include"), sysconfig.get_config_var("INCLUDEPY")
    if not (os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")):
        missing = "a C compiler. Install gcc, or set CC"
    elif not any(Path(folder or "", "Python.h").exists() for folder in includes):
        missing = "Python's headers. Install them, as with python3-dev"
    else:
        return True
    warnings.warn(
        f"poolbench uses its slower PyTorch layers, since Triton lacks {missing}.", stacklevel=2
    )
    return False


def resolve(backend: str, device: str) -> str:
    if backend == "auto":
        if device == "cpu":
            return "numba"
        return "triton" if device == "cuda" and _triton_works() else "reference"
    if backend == "numba" and device != "cpu":
        raise ValueError(f"backend 'numba' needs a CPU tensor, but x is on {device}")
    if backend == "triton":
        if device != "cuda" and os.environ.get("TRITON_INTERPRET") != "1":
            raise ValueError(f"backend 'triton' needs a CUDA tensor, but x is on {device}")
        if not find_spec("triton"):
            raise ValueError("backend 'triton' needs the triton package, which is not installed")
    return backend
