"""The ways to time a call. Each gives seconds. docs/method.md says what a GPU's clocks include."""

import gc
import math
import time
from collections.abc import Callable
from functools import cache

import torch

from ..stopwatch import Stopwatch

SUSTAINED_SECONDS = 0.005
FEWEST_SUSTAINED, MOST_SUSTAINED = 8, 500  # calls
LAUNCH_SECONDS = 0.0002  # for the host to queue the two events and the write that clears L2
MOST_GPU_HERTZ = 3e9

Call = Callable[[], object]


def time_calls(
    call: Call, count: int, device: torch.device, clock: str | None, evict: bool = False
) -> list[float]:
    """A time for each of `count` calls, or with the clock `throughput`, one mean time."""
    gc.disable()
    try:
        if clock == "device":
            return _device_times(call, count, device)
        if clock == "latency":
            return [_latency(call, device) for _ in range(count)]
        if clock == "throughput":
            return [_sustained_time(call)]
        return [_wall_time(call, device, evict) for _ in range(count)]
    finally:
        gc.enable()


def _wall_time(call: Call, device: torch.device, evict: bool) -> float:
    if evict:
        _larger_than_l3().sum()
    with Stopwatch(device) as stopwatch:
        call()
    return stopwatch.seconds()


def _device_times(call: Call, count: int, device: torch.device) -> list[float]:
    """The GPU is kept busy until the host has queued the whole call, so no kernel waits for it."""
    torch.cuda.synchronize()
    start = time.perf_counter()
    call()
    busy_seconds = 2 * (time.perf_counter() - start) + LAUNCH_SECONDS
    stopwatches = [Stopwatch(device) for _ in range(count)]
    for stopwatch in stopwatches:
        torch.cuda._sleep(round(busy_seconds * MOST_GPU_HERTZ))
        _larger_than_l2(device).zero_()
        with stopwatch:
            call()
    return [stopwatch.seconds() for stopwatch in stopwatches]


def _latency(call: Call, device: torch.device) -> float:
    _larger_than_l2(device).zero_()
    return _until_finished(call, 1)


def _sustained_time(call: Call) -> float:
    count = math.ceil(SUSTAINED_SECONDS / _until_finished(call, 1))
    count = min(max(count, FEWEST_SUSTAINED), MOST_SUSTAINED)
    return _until_finished(call, count) / count


def _until_finished(call: Call, count: int) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(count):
        call()
    torch.cuda.synchronize()
    return time.perf_counter() - start


@cache
def _larger_than_l3() -> torch.Tensor:
    return torch.ones(24 * 2**20, dtype=torch.float32)


@cache
def _larger_than_l2(device: torch.device) -> torch.Tensor:
    return torch.empty(256 * 2**20, dtype=torch.uint8, device=device)
