"""Finds the places where a network downsamples, and says which of them a pool can replace."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Literal, overload

import torch
from torch import Tensor, nn

from . import arguments
from .arguments import Pair, Windows, compact, pair
from .copying import copy_module
from .dataflow import (
    POOL_LAYERS,
    Dataflow,
    Shape,
    TracedStep,
    is_strided,
    other_dimensions,
    record_dataflow,
)

Kind = Literal["pool", "stride"]
Selection = str | Sequence[str]

KINDS = {"pools": ("pool",), "strides": ("stride",), "all": ("pool", "stride")}
BEFORE_CONVOLUTION = Windows((3, 3), (2, 2), (1, 1))


@dataclass(frozen=True)
class Site:
    """One call of a module that a pool can replace. A module that runs twice has two sites.

    Attributes:
        name: The module's name, as in `named_modules()`.
        kind: "pool" for a pooling layer, and "stride" for a strided convolution.
        input_shape: What the module, and so the new pool, gets from the example: (N, C, H, W).
        output_shape: What the module returns. A convolution may change the channels.
        windows: The new pool's kernel, stride, padding and `ceil_mode`.
        return_indices: Whether the new pool must return (output, indices), as the old one does.
    """

    name: str
    kind: Kind
    input_shape: Shape
    output_shape: Shape
    windows: Windows
    step: int = field(repr=False, compare=False)  # its index in the dataflow
    return_indices: bool = False

    @property
    def channels(self) -> int:
        return self.input_shape[-3]

    def __str__(self) -> str:
        sizes = _sizes(self.input_shape, self.output_shape)
        indices = ", return_indices=True" if self.return_indices else ""
        return f"{self.name} ({self.kind}, {sizes}): {self.windows}{indices}"


@dataclass(frozen=True)
class LeftAlone:
    """Downsampling that is not replaced.

    Attributes:
        name: The module, or for a functional call the module whose `forward` makes it.
        reason: A sentence without its full stop, such as "it is dilated".
        input_shape: None if the module did not run.
        output_shape: None if the module did not run.
    """

    name: str
    reason: str
    input_shape: Shape | None = None
    output_shape: Shape | None = None

    def __str__(self) -> str:
        ran = self.input_shape and self.output_shape
        sizes = f" ({_sizes(self.input_shape, self.output_shape)})" if ran else ""  # type: ignore[arg-type]
        return f"{self.name or 'the model'}{sizes}: {self.reason}"


@dataclass(frozen=True, repr=False)
class Sites(Sequence[Site]):
    """The selected sites in the order in which they run, and in `left_alone` all the rest."""

    selected: tuple[Site, ...]
    left_alone: tuple[LeftAlone, ...]
    dataflow: Dataflow
    device: torch.device  # of the example
    dtype: torch.dtype

    @overload
    def __getitem__(self, index: int) -> Site: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Site]: ...
    def __getitem__(self, index: Any) -> Any:
        return self.selected[index]

    def __len__(self) -> int:
        return len(self.selected)

    def __repr__(self) -> str:
        lines = ["Sites:", *(f"  {site}" for site in self.selected)]
        if self.left_alone:
            lines += ["Left alone:", *(f"  {other}" for other in self.left_alone)]
        return "\n".join(lines)


def _sizes(*shapes: Shape) -> str:
    return " to ".join("x".join(map(str, shape[1:])) for shape in shapes)


def find_sites(model: nn.Module, example: Tensor, sites: Selection = "pools") -> Sites:
    """List where `swap` would put a pool, and what it would leave alone.

    Args:
        model: Any network. A copy of it runs once, in evaluation mode.
        example: One input batch.
        sites: "pools" for each `nn.MaxPool2d` and `nn.AvgPool2d` with a stride over 1, "strides"
            for each size-preserving convolution of stride 2, "all" for both, or a list of names.
            A pool of stride 1 is replaced only by its name.

    Returns:
        A sequence of `Site`. Its `left_alone` has the other downsampling, each with the reason.

    Raises:
        ValueError: If there is no such site, or a named module cannot be replaced.

    Example:
        >>> model = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.MaxPool2d(2))
        >>> find_sites(model, torch.zeros(1, 3, 32, 32))
        Sites:
          1 (pool, 8x16x16 to 8x8x8): kernel_size=2, stride=2
        Left alone:
          0 (3x32x32 to 8x16x16): it reads the image
    """
    if not isinstance(model, nn.Module):
        raise ValueError(f"model must be an nn.Module, not {type(model).__name__}")
    if not isinstance(example, Tensor):
        raise ValueError(f"example must be a tensor, one input batch, not {type(example).__name__}")
    model = copy_module(model).eval()
    names = _names(model, sites)
    with torch.no_grad(), own_random_state(example.device):
        try:
            dataflow = record_dataflow(model, example.clone(), names or ())
        except Exception as error:
            shape = tuple(example.shape)
            raise ValueError(f"The model fails on the example of shape {shape}: {error}") from error
        reasons = _obstacles(model, dataflow.steps)

    candidates = [
        _site(model.get_submodule(step.name), step, index)
        for index, step in enumerate(dataflow.steps)
        if index not in reasons
    ]
    if names is None:
        reasons |= _kept_unless_named(model, candidates, dataflow.steps)
        candidates = [site for site in candidates if site.step not in reasons]
    for site in candidates:
        if names is not None and site.name not in names:
            reasons[site.step] = "it is not among the named sites"
        elif names is None and site.kind not in KINDS[str(sites)]:
            reasons[site.step] = f'it is replaced only with sites="{site.kind}s" or "all"'

    selected = tuple(site for site in candidates if site.step not in reasons)
    left_alone = _left_alone(model, dataflow.steps, reasons)
    for name in sorted((names or set()) - {site.name for site in selected}):
        reason = next((other.reason for other in left_alone if other.name == name), None)
        reason = reason or "it is no 2D pooling layer, and no convolution with a stride over 1"
        raise ValueError(f"sites: {name} cannot be replaced: {reason}.")
    if not selected:
        raise ValueError(_nothing_found(sites, candidates, left_alone))
    return Sites(selected, left_alone, dataflow, example.device, example.dtype)


def own_random_state(device: torch.device) -> AbstractContextManager[None]:
    """Leave the caller's random state as it was."""
    return torch.random.fork_rng([device] if device.type == "cuda" else [], device_type="cuda")


def _names(model: nn.Module, sites: Selection) -> set[str] | None:
    """The first name of each module that `sites` lists, or None if it selects by kind."""
    if isinstance(sites, str) and sites in KINDS:
        return None
    if isinstance(sites, str) or not isinstance(sites, (Sequence, set)) or not sites:
        raise ValueError(
            f'sites must be "pools", "strides", "all" or a list of module names, not {sites!r}'
        )
    first_names = {module: name for name, module in model.named_modules()}
    modules = dict(model.named_modules(remove_duplicate=False))
    for name in sites:
        if name not in modules:
            strided = ", ".join(name for module, name in first_names.items() if is_strided(module))
            hint = f"Those with a stride are {strided}." if strided else "None has a stride."
            raise ValueError(f"sites: the model has no module {name!r}. {hint}")
    return {first_names[modules[name]] for name in sites}


def _site(module: Any, step: TracedStep, index: int) -> Site:
    shapes = step.input_shape, step.output_shape
    if isinstance(module, nn.Conv2d):
        return Site(step.name, "stride", *shapes, BEFORE_CONVOLUTION, index)
    sizes = module.kernel_size, module.stride, module.padding, bool(module.ceil_mode)
    return_indices = bool(getattr(module, "return_indices", False))
    return Site(step.name, "pool", *shapes, arguments.windows(*sizes), index, return_indices)


def _obstacles(model: nn.Module, steps: list[TracedStep]) -> dict[int, str]:
    """Why a step cannot be replaced, by its index. What rules out one call rules out the module."""
    of_modules: dict[str, str] = {}
    for step in steps:
        if not step.function and (reason := _obstacle(model.get_submodule(step.name), step)):
            of_modules.setdefault(step.name, reason)
    reasons = {i: of_modules[s.name] for i, s in enumerate(steps) if s.name in of_modules}
    for index, step in enumerate(steps):
        if step.function:
            kind = type(model.get_submodule(step.name)).__name__
            reasons[index] = f"this {kind} downsamples in its forward, with {step.function}"
            if dimensions := other_dimensions(step.function):
                reasons[index] = f"this {kind} is for {dimensions}D data, and all pools here are 2D"
    return reasons


def _obstacle(module: nn.Module, step: TracedStep) -> str | None:
    kind = type(module).__name__
    if not isinstance(module, (*POOL_LAYERS, nn.Conv2d)):
        return f"it is a {kind}, and only nn.MaxPool2d and nn.AvgPool2d are replaced"
    if not step.has_plain_input:
        return "it is called with keywords or with several arguments"
    if isinstance(module, nn.Conv2d):
        return _obstacle_in_convolution(module, step)
    if type(module).forward not in (nn.MaxPool2d.forward, nn.AvgPool2d.forward):
        return f"it is a {kind}, which has its own forward"
    return "it is dilated" if pair("dilation", getattr(module, "dilation", 1)) != (1, 1) else None


def _obstacle_in_convolution(convolution: nn.Conv2d, step: TracedStep) -> str | None:
    stride = pair("stride", convolution.stride)
    if stride != (2, 2):
        return f"its stride is {compact(stride)}, not 2"
    if hasattr(convolution, "pool"):  # whose keys would be taken for the new pool's
        return "it already has an attribute named pool"
    pooled = BEFORE_CONVOLUTION.output_size(*step.input_shape[-2:])
    size = step.input_shape[-2:]
    if step.output_shape[-2:] != pooled or _size_at_stride_one(convolution, step) != size:
        return "it is not padded so as to keep the size of a map at stride 1"
    return None


def _size_at_stride_one(convolution: nn.Conv2d, step: TracedStep) -> Pair:
    """Found by running it, since a subclass may pad in its own `forward`."""
    stride, convolution.stride = convolution.stride, (1, 1)
    out = convolution.forward(convolution.weight.new_zeros(1, *step.input_shape[-3:]))
    convolution.stride = stride
    return out.shape[-2], out.shape[-1]


def _kept_unless_named(
    model: nn.Module, sites: list[Site], steps: list[TracedStep]
) -> dict[int, str]:
    def design(site: Site) -> tuple[type, Windows]:
        return type(model.get_submodule(site.name)), site.windows

    def looks_global(site: Site) -> bool:
        kernel, _, padding, _ = site.windows
        halves = kernel == (2, 2) and isinstance(model.get_submodule(site.name), nn.MaxPool2d)
        return kernel == site.input_shape[-2:] and not any(padding) and not halves

    # On a small image an ordinary pool may cover its whole map too. It is told from a global one
    # by being a 2x2 max pool, or by an equal pool elsewhere in the network that does not.
    local = {design(site) for site in sites if site.kind == "stride" or not looks_global(site)}
    kept = {site.name: "it is global pooling" for site in sites if design(site) not in local}
    for site in sites:
        if site.kind == "stride" and steps[site.step].reads_image:
            kept[site.name] = "it reads the image"
    return {site.step: kept[site.name] for site in sites if site.name in kept}


def _left_alone(
    model: nn.Module, steps: list[TracedStep], reasons: dict[int, str]
) -> tuple[LeftAlone, ...]:
    ran = [
        LeftAlone(step.name, reasons[index], step.input_shape, step.output_shape)
        for index, step in enumerate(steps)
        if index in reasons
    ]
    called = {step.name for step in steps if not step.function}
    idle = [
        LeftAlone(name, "it does not run on the example in evaluation mode")
        for name, module in model.named_modules()
        if is_strided(module) and not any(name == c or name.startswith(f"{c}.") for c in called)
    ]
    return tuple(dict.fromkeys(ran + idle))


def _nothing_found(sites: Selection, candidates: list[Site], others: Sequence[LeftAlone]) -> str:
    if candidates:
        advice = f'Use sites="{candidates[0].kind}s", which finds {len(candidates)}.'
    else:
        advice = 'None of "pools", "strides" and "all" finds any.'
    details = "".join(f"\n  {other}" for other in others)
    found = f"\nLeft alone:{details}" if others else " It does not seem to downsample."
    return f'sites="{sites}" finds no site in this model. {advice}{found}'
