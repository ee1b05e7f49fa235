"""Runs a network once, and records where it downsamples and where its branches meet."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from .arguments import pair
from .tracing import TracedAsLeaf

Shape = tuple[int, ...]
# The downsampling steps that a tensor has been through, as indices into `Dataflow.steps`.
Ancestry = frozenset[int]

POOL_LAYERS = (nn.MaxPool2d, nn.AvgPool2d)
_MAY_DOWNSAMPLE = re.compile("pool|interpolate|unshuffle|grid_sample")


@dataclass(frozen=True)
class TracedStep:
    """One call that downsamples."""

    name: str  # of the module that was called, or in whose `forward` the function was
    function: str | None  # None for a call of a pooling layer or a convolution
    input_shape: Shape
    output_shape: Shape
    reads_image: bool  # no convolution or linear layer comes before it
    has_plain_input: bool = True  # the module was called as module(x)


class Dataflow(NamedTuple):
    steps: list[TracedStep]  # in the order in which they ran
    merges: list[tuple[Ancestry, Ancestry]]  # of maps that were combined pixel by pixel


class _Origin(NamedTuple):
    ancestry: Ancestry
    is_image: bool


def is_strided(module: nn.Module) -> bool:
    """Whether this is a pooling layer or a convolution with a stride over 1."""
    if not isinstance(module, (*POOL_LAYERS, nn.Conv2d)):
        return False
    return max(pair("stride", module.stride or module.kernel_size)) > 1


def record_dataflow(model: nn.Module, example: Tensor, named: Collection[str]) -> Dataflow:
    """Run `model` on `example`. The model keeps the hooks that this adds, so pass a copy.

    A pooling layer in `named` is a step even at stride 1.
    """
    modules = [*map(model.get_submodule, named)]
    recorder = _Recorder(example, [module for module in modules if isinstance(module, POOL_LAYERS)])
    for name, module in model.named_modules():
        if not isinstance(module, torch.jit.ScriptModule):  # which takes no hooks
            module.register_forward_pre_hook(partial(recorder.enter, name), with_kwargs=True)
            module.register_forward_hook(recorder.leave, with_kwargs=True)
    with recorder:
        model(example)
    return Dataflow(recorder.steps, list(recorder.merges))


class _Recorder(TorchFunctionMode):
    def __init__(self, example: Tensor, named_pools: list[nn.Module]) -> None:
        super().__init__()
        self.named_pools = named_pools
        self.steps: list[TracedStep] = []
        self.merges: dict[tuple[Ancestry, Ancestry], None] = {}  # an ordered set
        self.origins = WeakIdKeyDictionary()
        self.origins[example] = _Origin(frozenset(), True)
        self.names: list[str] = []  # of the modules that are running
        self.layers: list[nn.Module] = []  # those of them that count as one step

    def _is_step(self, module: nn.Module) -> bool:
        return is_strided(module) or module in self.named_pools

    def enter(self, name: str, module: nn.Module, args: Any, kwargs: Any) -> None:
        self.names.append(name)
        if self._is_step(module) or isinstance(module, TracedAsLeaf):
            self.layers.append(module)

    def leave(self, module: nn.Module, args: Any, kwargs: Any, output: Any) -> None:
        name = self.names.pop()
        if not self.layers or self.layers[-1] is not module:
            return
        self.layers.pop()
        if not self.layers:
            x, outputs = next(_tensors([args, kwargs])), list(_tensors(output))
            if self._is_step(module) or outputs[0].shape[-2:] != x.shape[-2:]:
                self._add_step(name, None, x, outputs, len(args) == 1 and not kwargs)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        name = getattr(func, "__name__", "")
        outputs = list(_tensors(args[0] if name == "__setitem__" else result))
        inputs = [x for x in _tensors([args, kwargs]) if x in self.origins]
        if not outputs or not inputs:
            return result

        maps = [x for x in inputs if _has_pixels(x)]
        for other in maps[1:]:
            ancestries = self.origins[maps[0]].ancestry, self.origins[other].ancestry
            if other.shape[-2:] == maps[0].shape[-2:] and ancestries[0] != ancestries[1]:
                self.merges[ancestries] = None
        is_learned = "conv" in name or "linear" in name
        ancestry = frozenset().union(*(self.origins[x].ancestry for x in maps))
        if name == "max_unpool2d":  # which undoes the step that made its indices, their last
            made = sorted(self.origins[inputs[-1]].ancestry)
            ancestry = ancestry.union(made).difference(made[-1:])
        origin = _Origin(ancestry, not is_learned and all(self.origins[x].is_image for x in inputs))
        for output in outputs:
            self.origins[output] = origin
        if not self.layers and _downsamples(name, args, kwargs or {}, inputs[0], outputs[0]):
            function = "a slice with a step" if name == "__getitem__" else name.strip("_")
            self._add_step(self.names[-1] if self.names else "", function, inputs[0], outputs)
        return result

    def _add_step(
        self,
        name: str,
        function: str | None,
        x: Tensor,
        outputs: list[Tensor],
        has_plain_input: bool = True,
    ) -> None:
        unknown = _Origin(frozenset(), False)
        before, after = self.origins.get(x, unknown), self.origins.get(outputs[0], unknown)
        for output in outputs:
            self.origins[output] = _Origin(after.ancestry | {len(self.steps)}, after.is_image)
        shapes = tuple(x.shape), tuple(outputs[0].shape)
        self.steps.append(TracedStep(name, function, *shapes, before.is_image, has_plain_input))


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, (list, tuple, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors(item)


def _has_pixels(x: Tensor) -> bool:
    """False after global pooling, when it no longer matters where the values came from."""
    return x.dim() >= 3 and x.shape[-2:] != (1, 1)


def _downsamples(function: str, args: Any, kwargs: Any, x: Tensor, y: Tensor) -> bool:
    if re.fullmatch("conv[123]d", function):  # which shrinks a map at stride 1 too, if unpadded
        stride = args[3] if len(args) > 3 else kwargs.get("stride", 1)
        return max(stride if isinstance(stride, (list, tuple)) else [stride]) > 1
    if dimensions := other_dimensions(function):
        pooled = y.shape[-dimensions:].numel()
        return pooled < x.shape[-dimensions:].numel() and (pooled > 1 or "adaptive" not in function)
    if x.dim() != 4 or y.dim() != 4:
        return False
    if function == "__getitem__":
        parts = args[1] if isinstance(args[1], tuple) else ()
        return any(isinstance(part, slice) and (part.step or 1) > 1 for part in parts[1:])
    is_smaller = y.shape[2] * y.shape[3] < x.shape[2] * x.shape[3]
    is_global = "adaptive" in function and not _has_pixels(y)
    return is_smaller and not is_global and bool(_MAY_DOWNSAMPLE.search(function))


def other_dimensions(function: str) -> int | None:
    """1 or 3 for a function such as `max_pool1d` or `conv3d`."""
    found = re.search("(?:pool|conv)([13])d", function)
    return int(found[1]) if found else None
