"""Compares a forward and backward pass on a device and in a layout with the CPU's in NCHW.

Each layer is given the input that it had on the CPU. Otherwise rounding errors would grow from
layer to layer, and move maxima and seams, until a right network differed as much as a wrong one.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from ..pooling.arguments import memory_format
from ..pooling.copying import copy_module
from ..seeding import seed_globally

TOLERANCE = 0.01  # of a tensor's norm
NEGLIGIBLE_GRADIENT = 1e-5  # of the largest; a smaller one may be rounding error alone

Tensors = dict[str, Tensor]  # by a description, such as "the input of conv1"


def find_difference(
    module: nn.Module, shape: tuple[int, ...], device: torch.device, layout: str
) -> str | None:
    """What differs first on (C, H, W) inputs, in float32. None if nothing does.

    A module that cannot run on a CPU has nothing to be compared with, and so gives None too.
    """
    # Batch norm's gradient over two values is all rounding error, and large images have more.
    batch = 4 if shape[1] * shape[2] <= 256**2 else 2
    x = torch.rand(batch, *shape, generator=torch.Generator().manual_seed(0))
    _fill_zero_weights(module)
    for training in (True, False):
        if found := _compare(module.train(training), x, device, layout):
            return f"{found} in {'training' if training else 'eval'} mode"
    return None


def _compare(module: nn.Module, x: Tensor, device: torch.device, layout: str) -> str | None:
    try:
        random_functions = _find_random_functions(module, x)
        expected = _Pass(copy_module(module), x, random_functions, None)
    except (Exception, SystemExit):
        return None
    order = memory_format(layout == "channels_last")
    try:
        moved = copy_module(module).to(device, memory_format=order)  # type: ignore[call-overload]
        actual = _Pass(moved, x.to(device, memory_format=order), random_functions, expected)
    except (Exception, SystemExit) as error:  # as `view` does on channels_last
        return f"it fails with {error!r}"
    # A kernel that draws its own random numbers cannot be given the CPU's.
    if actual.draws != expected.draws:
        return None
    return next((f"{what} differs" for what in _differing(actual, expected)), None)


@torch.no_grad()
def _fill_zero_weights(module: nn.Module) -> None:
    """A weight that starts at zero, as the last of a residual branch may, would hide its branch."""
    generator = torch.Generator().manual_seed(0)
    for parameter in module.parameters():
        if parameter.is_floating_point() and not parameter.any():
            parameter.normal_(std=0.1, generator=generator)


class _Pass:
    """A forward and backward pass. It records each layer's input, or takes those of `expected`."""

    def __init__(
        self,
        module: nn.Module,
        x: Tensor,
        random_functions: set[Callable],
        expected: "_Pass | None",
    ) -> None:
        self.inputs: Tensors = {}
        self.differing_inputs: list[str] = []
        self.expected, self.calls = expected, Counter[str]()
        for name, layer in module.named_modules():
            is_leaf = next(layer.children(), None) is None
            if is_leaf and not isinstance(layer, torch.jit.ScriptModule):  # which takes no hooks
                layer.register_forward_pre_hook(partial(self._exchange_input, name or "the layer"))

        seed_globally(0, "agreement")
        x = x.detach().requires_grad_()
        drawing = _DrawOnCpu(random_functions)
        # Under a mode the pools do without their CPU kernels, which is slower.
        with drawing if random_functions else nullcontext():
            y = module(x.clone())
        self.draws = drawing.calls
        self.output = y.detach().cpu()

        if y.requires_grad:
            # The gradient comes in the layout of the layers after it, whatever the output's.
            upstream = torch.arange(y.numel()).cos().view(y.shape).to(y.device, y.dtype)
            order = memory_format(y.dim() == 4 and not x.is_contiguous())
            y.backward(upstream.contiguous(memory_format=order))
        self.gradients = _gradients(module, x)

    def _exchange_input(self, name: str, _: nn.Module, inputs: tuple[Any, ...]) -> Any:
        if not inputs or not isinstance(x := inputs[0], Tensor) or not x.is_floating_point():
            return None
        self.calls[name] += 1
        key = f"the input of {name}" + (f" at call {n}" if (n := self.calls[name]) > 1 else "")
        x = x.clone()
        if self.expected is None:
            self.inputs[key] = x.detach().clone()
        elif (given := self.expected.inputs.pop(key, None)) is not None:
            if _differs(x.detach().cpu(), given):
                self.differing_inputs.append(key)
            x.data.copy_(given)
        return x, *inputs[1:]


def _gradients(module: nn.Module, x: Tensor) -> Tensors:
    """One for each layer, the last first. A bias alone has none if batch norm follows it."""
    by_layer = defaultdict(list)
    named = [(name.rpartition(".")[0], weight) for name, weight in module.named_parameters()]
    for name, tensor in reversed([("the input", x), *named]):
        gradient = torch.zeros_like(tensor) if tensor.grad is None else tensor.grad
        by_layer[f"the gradient of {name or 'the weights'}"].append(gradient.cpu().flatten())
    return {key: torch.cat(parts) for key, parts in by_layer.items()}


def _differing(actual: _Pass, expected: _Pass) -> Iterator[str]:
    yield from actual.differing_inputs
    if _differs(actual.output, expected.output):
        yield "the output"
    floor = NEGLIGIBLE_GRADIENT * max(float(grad.norm()) for grad in expected.gradients.values())
    for key, gradient in expected.gradients.items():
        if _differs(actual.gradients[key], gradient, floor):
            yield key


def _differs(actual: Tensor, expected: Tensor, floor: float = 0.0) -> bool:
    if actual.shape != expected.shape:
        return True
    is_close = (actual - expected).norm() <= TOLERANCE * expected.norm() + floor
    return not is_close and bool(expected.isfinite().all())


@torch.no_grad()
def _find_random_functions(module: nn.Module, x: Tensor) -> set[Callable]:
    copied = copy_module(module)
    with _DrawOnCpu(set()) as watching:
        copied(x.clone())
    return watching.others_that_drew


class _DrawOnCpu(TorchFunctionMode):
    """Runs `functions` on the CPU in NCHW, since other devices and layouts draw other numbers."""

    def __init__(self, functions: set[Callable]) -> None:
        super().__init__()
        self.functions, self.calls, self.others_that_drew = functions, 0, set[Callable]()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func not in self.functions:
            before = torch.default_generator.get_state()
            result = func(*args, **kwargs)
            if not torch.equal(before, torch.default_generator.get_state()):
                self.others_that_drew.add(func)
            return result
        self.calls += 1
        first = next((t for t in tree_leaves((args, kwargs)) if isinstance(t, Tensor)), None)
        device = kwargs.get("device") or ("cpu" if first is None else first.device)
        copies, keywords = tree_map_only(Tensor, _contiguous_on_cpu, (args, kwargs))
        result = func(*copies, **keywords | ({"device": "cpu"} if "device" in kwargs else {}))
        if func.__name__.endswith("_"):  # in place
            return args[0].copy_(result)

        def send_back(drawn: Tensor) -> Tensor:
            if first is None or first.shape != drawn.shape:
                return drawn.to(device)
            return torch.empty_like(first, dtype=drawn.dtype, device=device).copy_(drawn)

        return tree_map_only(Tensor, send_back, result)


def _contiguous_on_cpu(tensor: Tensor) -> Tensor:
    return tensor.to("cpu", memory_format=torch.contiguous_format, copy=True)
