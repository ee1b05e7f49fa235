"""The input of a timed call, and a burst of such calls."""

import math
from functools import cache

import torch
from torch import Tensor

from .clocks import Call, time_calls

BURST_SECONDS = 0.004
MOST_CALLS = 10
LONG_CALL_SECONDS = 0.02  # cold caches add little to a call this long
# A CPU's shared cache holds such an input only while other programs, or a cloud's other tenants,
# leave room there. That can double a time from one second to the next, so it is always evicted.
SHARED_CACHE_BYTES = range(8 * 2**20, 64 * 2**20)
NOISE_PERIOD = 262_139  # a prime, so that no two feature maps are alike
PAGE, PLACE_IN_PAGE = 4096, 64  # bytes; the second is where glibc starts a large tensor

InputSpec = tuple[tuple[int, ...], str, str]  # the shape, dtype and layout


def make_input(shape: tuple[int, ...], dtype: str, layout: str, device: torch.device) -> Tensor:
    """The ReLU of noise, as a pool sees it. On constant input, branches would cost nothing."""
    order = memory_format(layout)
    like = torch.empty(shape, dtype=getattr(torch, dtype), device="meta", memory_format=order)
    return _fill(_placed(like, device), _noise(device).relu())


def make_gradient(like: Tensor, device: torch.device) -> Tensor:
    return _fill(torch.empty_like(like, device=device), _noise(device))


def _placed(like: Tensor, device: torch.device) -> Tensor:
    """On a CPU, where an input starts in its page can change a layer's time by a fifth."""
    if device.type != "cpu":
        return torch.empty_like(like, device=device)
    room = torch.empty(like.numel() + PAGE // like.itemsize, dtype=like.dtype, device=device)
    skipped = (PLACE_IN_PAGE - room.data_ptr()) % PAGE // like.itemsize
    return room.as_strided(like.shape, like.stride(), skipped)


def memory_format(layout: str) -> torch.memory_format:
    return torch.channels_last if layout == "channels_last" else torch.contiguous_format


@cache
def _noise(device: torch.device) -> Tensor:
    return torch.randn(NOISE_PERIOD, generator=torch.Generator().manual_seed(0)).to(device)


def _fill(x: Tensor, values: Tensor) -> Tensor:
    """Repeat `values` through the memory of `x`, which is much faster than drawing new ones."""
    flat, rest = x.as_strided([x.numel()], [1]), x.numel() % len(values)
    flat[:rest] = values[:rest]
    flat[rest:].view(-1, len(values)).copy_(values)
    return x


def time_burst(
    call: Call, device: torch.device, clock: str | None, input_bytes: int
) -> list[float]:
    """The seconds of each call of a burst. A short first call only warms the caches."""
    seconds = time_calls(call, 1, device, clock)
    if seconds[0] >= LONG_CALL_SECONDS or clock == "throughput":  # which warms itself up
        return seconds
    count = min(math.ceil(BURST_SECONDS / max(seconds[0], 1e-9)), MOST_CALLS)
    evict = device.type == "cpu" and input_bytes in SHARED_CACHE_BYTES
    return time_calls(call, count, device, clock, evict)
