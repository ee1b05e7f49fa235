"""Choosing a device, and setting it up for repeatable numbers."""

import os
import re
from pathlib import Path

import torch

from .errors import InputError

NVIDIA_GPUS = Path("/proc/driver/nvidia/gpus")


def count_gpus() -> int:
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def unusable_gpu() -> str | None:
    """For an NVIDIA GPU that the driver lists and PyTorch cannot use, its name and the reason."""
    listed = sorted(NVIDIA_GPUS.glob("*/information"))
    if not listed or count_gpus() or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    name = listed[0].read_text().partition("\n")[0].removeprefix("Model:").strip()
    try:
        torch.cuda.init()
    except (AssertionError, RuntimeError) as error:  # a build without CUDA, or an old driver
        return f"{name} is not used: {str(error).partition('. ')[0].rstrip('.')}"
    return None


def cpu_has_bfloat16() -> bool:
    """Whether it has instructions for it, without which bfloat16 is far slower than float32."""
    from llvmlite.binding import get_host_cpu_features

    is_used = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return is_used and bool(get_host_cpu_features().get("avx512bf16"))


def choose_device(name: str, precision: str = "fp32", gpus: int | None = None) -> str:
    """Among this machine's GPUs, or the `gpus` of another."""
    name = str(name)  # which may be a torch.device
    if not re.fullmatch(r"auto|cpu|mps|cuda(:(0|[1-9]\d*))?", name):
        raise InputError(f"--device: {name!r} is not a device. Use cpu, cuda, cuda:N or mps.")
    gpus = count_gpus() if gpus is None else gpus
    if name == "auto":
        name = "cuda" if gpus else "cpu"
    if name == "mps" and not torch.backends.mps.is_available():
        raise InputError("--device mps: PyTorch finds no Apple GPU. Use --device cpu, or omit it.")
    if name.startswith("cuda") and int(name.partition(":")[2] or 0) >= gpus:
        found = f"only {gpus} GPU(s), numbered from 0" if gpus else "no GPU"
        raise InputError(f"--device {name}: PyTorch finds {found}. Use --device cpu, or omit it.")
    if not name.startswith("cuda") and precision == "tf32":
        raise InputError("train.precision: tf32 exists only on an NVIDIA GPU. Use fp32 or bf16.")
    return name


def take_gpu(name: str, worker: int) -> None:
    """Make plain `cuda` mean this worker's GPU, so that the workers spread over all of them."""
    if choose_device(name) == "cuda":
        torch.cuda.set_device(worker % count_gpus())


def prepare(name: str, precision: str = "fp32") -> torch.device:
    device = torch.device(name)
    if device.type == "cuda":
        if device.index is not None:
            torch.cuda.set_device(device)
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.backends.cudnn.benchmark = False
        torch.backends.cudnn.deterministic = True
        # By default PyTorch uses tf32 for convolutions.
        torch.backends.cudnn.allow_tf32 = precision == "tf32"
        torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    return device


def autocast(device: torch.device, precision: str) -> torch.autocast:
    kind = device.type if device.type in ("cuda", "mps") else "cpu"
    return torch.autocast(kind, torch.bfloat16, enabled=precision == "bf16")
