"""Compiles, without a GPU, what the real launchers would launch. Replaces the driver."""

import re
import subprocess
import tempfile
from dataclasses import dataclass
from types import SimpleNamespace
from unittest.mock import patch

import torch
import triton
from triton.backends.compiler import GPUTarget

from poolbench.pooling.regularized import gpu as regularized
from poolbench.pooling.seam import gpu as seam
from poolbench.pooling.selection import gpu as selection
from poolbench.pooling.selection.operator import empty


@dataclass(frozen=True)
class Binary:
    name: str
    key: str
    grid: tuple[int, ...]
    ptx: str
    registers: int
    spilled_bytes: int
    shared_bytes: int


def compile_case(case, capability):
    """The kernels of a forward and a backward pass, in the order of their launches."""
    return [_describe(*launch) for launch in _compile(case, GPUTarget("cuda", capability, 32))]


def compile_for_rocm(case):
    """The names of those kernels that have code for an AMD MI300."""
    with patch.object(torch.version, "hip", "7.0"):
        launches = _compile(case, GPUTarget("hip", "gfx942", 64))
    return [kernel.name for kernel, _ in launches if kernel.asm["hsaco"]]


def _compile(case, target):
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: target.arch,  # Triton keeps one target for each device
            get_current_stream=lambda device: 0,
            get_current_target=lambda: target,
        )
    )
    seam._plan_launches.cache_clear()
    launches, run = [], triton.JITFunction.run

    def compile_only(kernel, *args, grid, warmup, **kwargs):
        launches.append((run(kernel, *args, grid=grid, warmup=True, **kwargs), grid))

    with patch.object(triton.JITFunction, "run", compile_only):
        _forward_and_backward(case)
    return launches


def _forward_and_backward(case):
    layout = case.channels_last
    x = empty(torch.empty(0, device="meta"), case.shape, case.dtype, layout)
    size = case.size or case.windows.output_size(*case.shape[2:])
    out = empty(x, (*case.shape[:2], *size), case.dtype, layout)
    if case.size:
        index = empty(x, (len(x), 1, *size), torch.int32, False)
        seam.pool(x, out, index, layout)
    else:
        index = empty(x, out.shape, torch.int32, layout)
        regularized.pool(x, out, index, layout, case.windows, case.window)
    selection.scatter(out, index, x, layout, case.windows)


def _describe(kernel, grid):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as cubin:
        cubin.write(kernel.asm["cubin"])
        cubin.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", cubin.name]
        usage = subprocess.check_output(command, text=True)
    registers, stack = map(int, re.search(r"REG:(\d+) STACK:(\d+)", usage).groups())
    ptx = "\n".join(re.findall(r"^\s+[@a-z].*;|^\.target.*", kernel.asm["ptx"], re.MULTILINE))
    return Binary(kernel.name, kernel.hash, grid, ptx, registers, stack, kernel.metadata.shared)
