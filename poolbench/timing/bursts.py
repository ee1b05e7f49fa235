"""The input of a timed call, the call itself, and a burst of such calls."""

import math
from collections.abc import Callable
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..devices import autocast
from .clocks import Call, time_calls

BURST_SECONDS = 0.004
MOST_CALLS = 10
LONG_CALL_SECONDS = 0.02  # cold caches add little to a call this long
# A CPU's shared cache holds such an input only while other programs, or a cloud's other tenants,
# leave room there. That can double a time from one second to the next, so it is always evicted.
SHARED_CACHE_BYTES = range(8 * 2**20, 64 * 2**20)
NOISE_PERIOD = 262_139  # a prime, so that no two feature maps are alike
PAGE, PLACE_IN_PAGE = 4096, 64  # bytes; the second is where glibc starts a large tensor

Workload = Callable[[Tensor], Call]  # gives the call to time on an input


def make_input(shape: tuple[int, ...], dtype: str, layout: str, device: torch.device) -> Tensor:
    """The ReLU of noise, as a pool sees it. On constant input, branches would cost nothing."""
    like = torch.empty(
        shape, dtype=getattr(torch, dtype), device="meta", memory_format=_order(layout)
    )
    return _fill(_placed(like, device), _noise(device).relu())


def _placed(like: Tensor, device: torch.device) -> Tensor:
    """On a CPU, where an input starts in its page can change a layer's time by a fifth."""
    if device.type != "cpu":
        return torch.empty_like(like, device=device)
    room = torch.empty(like.numel() + PAGE // like.itemsize, dtype=like.dtype, device=device)
    skipped = (PLACE_IN_PAGE - room.data_ptr()) % PAGE // like.itemsize
    return room.as_strided(like.shape, like.stride(), skipped)


def _order(layout: str) -> torch.memory_format:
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


def layer_workload(layer: nn.Module, example: Tensor, passes: str) -> Workload:
    layer = layer.to(example.device, example.dtype)
    if passes == "forward":
        layer.eval().requires_grad_(False)
        return lambda x: lambda: layer(x)

    parameters = [parameter for parameter in layer.parameters() if parameter.requires_grad]
    output = layer(example.detach().requires_grad_())
    has_backward, like_output = output.requires_grad, torch.empty_like(output, device="meta")

    def with_backward(x: Tensor) -> Call:
        x = x.detach().requires_grad_()
        if not has_backward:
            return lambda: layer(x)
        grad = _fill(torch.empty_like(like_output, device=x.device), _noise(x.device))
        return lambda: torch.autograd.grad(layer(x), [x, *parameters], grad, allow_unused=True)

    return with_backward


def network_workload(
    network: nn.Module, example: Tensor, passes: str, layout: str, precision: str, classes: int
) -> Workload:
    """With the backward pass, it is a training step without the optimizer's update."""
    device, training = example.device, passes != "forward"
    network.to(device, memory_format=_order(layout))  # type: ignore[call-overload]
    labels = torch.randint(classes, example.shape[:1], device=device)

    def on_input(x: Tensor) -> Call:
        network.train(training)

        def call() -> None:
            with torch.set_grad_enabled(training), autocast(device, precision):
                scores = network(x)
            if training:
                F.cross_entropy(scores.float(), labels).backward()
                network.zero_grad()

        return call

    return on_input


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
