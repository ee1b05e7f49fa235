"""What a timing process calls for each kind of case.

Layers and networks come from the process's own `poolbench`, hence the absolute imports.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypedDict

import torch
from torch import Tensor, nn

from poolbench.pooling.arguments import Windows
from poolbench.pooling.registry import POOLS
from poolbench.sharing import build_unshared

from ..devices import autocast
from .bursts import InputSpec, make_gradient, memory_format
from .clocks import Call

Workload = Callable[[Tensor], Call]  # gives the call to time on an input

_networks: dict[str, nn.Module] = {}  # the passes and clocks of a layout share one, to save memory


class Work(TypedDict):
    """A `Case` in a form that another release of poolbench can build."""

    kind: str
    input: InputSpec
    passes: str
    precision: str
    name: str  # of the pool
    windows: tuple[Any, ...]
    options: dict[str, Any]
    model: Any  # a `ModelConfig`, or a dict of the settings that were asked for
    pool: Any  # a `Pool`, or the label that was asked for
    classes: int


def build_workload(work: Work, example: Tensor) -> Workload:
    if work["kind"] == "copy":
        return lambda x: partial(torch.zeros_like(x).copy_, x)
    if work["kind"] == "read":
        return lambda x: x.sum
    if work["kind"] == "network":
        return _network_workload(work, example)
    entry, windows = POOLS[work["name"]], Windows(*work["windows"])
    is_reference = work["kind"] == "reference"
    create = partial(entry.create, example.shape[1], windows, work["options"], is_reference)
    layer = create() if entry.is_built_in else build_unshared(create)
    return _layer_workload(layer, example, work["passes"])


def _layer_workload(layer: nn.Module, example: Tensor, passes: str) -> Workload:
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
        grad = make_gradient(like_output, x.device)
        return lambda: torch.autograd.grad(layer(x), [x, *parameters], grad, allow_unused=True)

    return with_backward


def _network(work: Work) -> nn.Module:
    # These imports are slow, and a layer does not need them.
    from poolbench.config.schema import ModelConfig
    from poolbench.models import build_network
    from poolbench.models.pools import resolve_pools

    model, pool = ModelConfig.model_validate(work["model"]), work["pool"]
    shape, _, layout = work["input"]
    if (key := repr((model, pool, work["windows"], shape, work["classes"], layout))) in _networks:
        return _networks[key]
    if isinstance(pool, str):
        (kernel, _), (stride, _), *_ = work["windows"]
        [pool] = resolve_pools([pool], kernel, stride, model.is_from_library)
    _networks[key] = build_network(model, pool, shape[1:], work["classes"], seed=0)
    return _networks[key]


def _network_workload(work: Work, example: Tensor) -> Workload:
    """With the backward pass, it is a training step without the optimizer's update."""
    device, training, precision = example.device, work["passes"] != "forward", work["precision"]
    network, order = _network(work), memory_format(work["input"][2])
    network.to(device, memory_format=order)  # type: ignore[call-overload]

    def on_input(x: Tensor) -> Call:
        network.train(training)

        def call() -> None:
            with torch.set_grad_enabled(training), autocast(device, precision):
                scores = network(x)
            if training:  # this costs what a loss does, whatever the task
                scores.float().logsumexp(1).mean().backward()
                network.zero_grad()

        return call

    return on_input
