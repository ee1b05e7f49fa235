"""Compares an operator's Triton kernels with its reference, on one small input."""

from types import ModuleType

import torch
import torch.nn.functional as F
from torch import Tensor

from .arguments import Windows, memory_format

SHAPE = (2, 8, 12, 40)  # wider than a warp
POOLED = (6, 20)
WINDOWS = Windows((3, 3), (2, 2), (1, 1))


def equals_reference(
    operator: str,
    kernels: ModuleType,
    reference: ModuleType,
    device: torch.device,
    dtype: torch.dtype,
    channels_last: bool,
) -> bool:
    """The reference runs on the CPU. Both must give the same bits."""
    generator = torch.Generator().manual_seed(0)
    # Sums of four of these values are exact in every dtype.
    values = torch.randint(64, SHAPE, generator=generator, device="cpu")
    x = values.to(dtype, memory_format=memory_format(channels_last))
    run = {"regularized": _regularized, "seam": _seam, "selection": _gradients}[operator]
    expected = run(reference, x, channels_last)
    # Twice, since every launch after a kernel's first takes a shorter route.
    calls = [run(kernels, x.to(device), channels_last) for _ in range(2)]
    return all(
        torch.equal(one.cpu(), other)
        for actual in calls
        for one, other in zip(actual, expected, strict=True)
    )


def _regularized(backend: ModuleType, x: Tensor, channels_last: bool) -> list[Tensor]:
    out = torch.zeros_like(x[:, :, : POOLED[0], : POOLED[1]])
    index = torch.zeros_like(out, dtype=torch.int32)
    backend.pool(x, out, index, channels_last, WINDOWS, 3)
    return [out, index]


def _seam(backend: ModuleType, x: Tensor, channels_last: bool) -> list[Tensor]:
    out = torch.zeros_like(x[:, :, : POOLED[0], : POOLED[1]])
    index = x.new_zeros((len(x), 1, *POOLED), dtype=torch.int32)
    backend.pool(x, out, index, channels_last)
    return [out, index]


def _gradients(backend: ModuleType, x: Tensor, channels_last: bool) -> list[Tensor]:
    """For an index of each channel's own in windows that overlap, and for one that they share."""
    grad, by_channel = F.max_pool2d(x.cpu().float(), *WINDOWS[:3], return_indices=True)
    common = torch.arange(grad[0, 0].numel(), device="cpu").view(POOLED).repeat(len(x), 1, 1, 1)
    grad, gradients = grad.to(x), []
    for index, windows in (by_channel, WINDOWS), (3 * common, None):
        gradients.append(torch.ones_like(x))
        backend.scatter(
            grad, index.to(x.device, torch.int32), gradients[-1], channels_last, windows
        )
    return gradients
