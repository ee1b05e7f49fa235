"""Puts a pool at the places where a network downsamples."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import Any

import torch
from torch import Tensor, fx, nn

from .alignment import align_branches
from .containers import PooledConv2d
from .copying import copy_module
from .registry import find_pool
from .sites import Selection, Site, Sites, find_sites, own_random_state
from .tracing import TracedAsLeaf


@dataclass(frozen=True)
class Swapped:
    """A network with new pools. `pools[i]` is the module that was built for `sites[i]`."""

    model: nn.Module
    sites: Sites
    pools: tuple[nn.Module, ...]


def swap(model: nn.Module, pool: str, example: Tensor, sites: Selection = "pools") -> nn.Module:
    """Return a copy of a network that downsamples with another pool.

    A pooling layer becomes the pool with the same kernel, stride, padding, `ceil_mode` and
    `return_indices`. A strided convolution becomes a `PooledConv2d`: the pool (kernel 3, stride 2,
    padding 1) and then the same convolution at stride 1. Hooks stay, and all other weights keep
    their values and their state-dict keys.

    Args:
        model: Any network. It is not changed.
        pool: A registered pool and its options, such as "regularized,window=5".
        example: One input batch.
        sites: "pools", "strides", "all" or a list of module names. `find_sites` shows what each
            selects, and what is left alone.

    Returns:
        The new network. Its pools have the model's device, dtype and training mode.

    Raises:
        ValueError: If the pool or an option is wrong, if there is no such site, if a site needs
            indices that the pool cannot return, or if the pool would move the sampling grid in one
            branch and not in a parallel one.

    Example:
        >>> model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.MaxPool2d(3, 2, 1))
        >>> swap(model, "regularized,window=5", torch.zeros(1, 3, 32, 32))[1]
        RegularizedPool2d(kernel_size=3, stride=2, padding=1, window=5)
    """
    name, options = parse_pool(pool)
    entry = find_pool(name, options)
    found = find_sites(model, example, sites)

    def build(site: Site) -> nn.Module:
        try:
            layer = entry.create(site.channels, site.windows, options, False, site.return_indices)
            if isinstance(layer, nn.Module):
                _check_output_size(layer, site, entry.is_built_in, example.device)
        except ValueError as error:
            raise ValueError(f"{pool} at {site.name}: {error}") from error
        return layer

    with own_random_state(example.device):
        return replace_sites(model, found, build).model


def replace_sites(model: nn.Module, sites: Sites, build: Callable[[Site], nn.Module]) -> Swapped:
    """Like `swap`, with a function that builds each pool.

    Args:
        model: The network that `sites` were found in, or one like it. It is not changed.
        sites: The result of `find_sites`.
        build: Returns a new pool for a site. If a module runs several times, it is called once
            for each number of channels.

    Returns:
        The new network, and the pool of each site.

    Raises:
        ValueError: If the network's branches would no longer line up, or a site's `return_indices`
            is not met.

    Example:
        >>> model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.MaxPool2d(2))
        >>> sites = find_sites(model, torch.zeros(1, 3, 32, 32))
        >>> replace_sites(model, sites, lambda site: nn.LPPool2d(2, site.windows.kernel)).pools
        (LPPool2d(norm_type=2, kernel_size=(2, 2), stride=None, ceil_mode=False),)
    """
    built: dict[str, dict[int, nn.Module]] = {site.name: {} for site in sites}
    for site in sites:
        if site.channels not in built[site.name]:
            pool = built[site.name][site.channels] = build(site)
            if not isinstance(pool, nn.Module):
                kind = type(pool).__name__
                raise ValueError(f"The pool for {site.name} must be an nn.Module, not {kind}.")
            if site.return_indices and not isinstance(_try_pool(pool, site, sites.device), tuple):
                raise ValueError(
                    f"The pool for {site.name} must return (output, indices), as the layer that "
                    "it replaces does. Build it with return_indices=site.return_indices."
                )
    pools = tuple(built[site.name][site.channels] for site in sites)
    align_branches(sites, pools)

    holder = nn.Sequential(copy_module(model))  # a parent, in case the model itself is a site
    placements = {name: _placement(holder[0], name, sites) for name in built}
    for name, by_channels in built.items():
        old = holder[0].get_submodule(name)
        pool = PoolByChannels(by_channels) if len(by_channels) > 1 else by_channels.popitem()[1]
        pool.to(*placements[name]).train(old.training)
        new: nn.Module
        if isinstance(old, nn.Conv2d):
            old.stride, new = (1, 1), PooledConv2d(pool, old)
        else:
            new = _with_hooks_of(old, pool)
        for path, module in list(holder.named_modules(remove_duplicate=False)):
            if module is old:
                holder.set_submodule(path, new)
    return Swapped(holder[0], sites, pools)


class PoolByChannels(TracedAsLeaf):
    """Replaces a layer that is called on maps of different numbers of channels."""

    def __init__(self, pools: dict[int, nn.Module]) -> None:
        super().__init__()
        self.pools = nn.ModuleDict({str(channels): pool for channels, pool in pools.items()})

    def forward(self, x: Tensor) -> Tensor:
        if isinstance(x, fx.Proxy):
            return self.record_call(x)
        return self.pools[str(int(x.shape[-3]))](x)


def _with_hooks_of(old: nn.Module, new: nn.Module) -> nn.Module:
    """The dicts of hooks are moved and not copied, so that the hooks' handles still remove them."""
    for name, hooks in vars(old).items():
        if name.startswith(("_forward_", "_backward_")) and isinstance(hooks, dict):
            hooks.update(getattr(new, name))
            setattr(new, name, hooks)
    if old._backward_hooks:
        new._is_full_backward_hook = new._is_full_backward_hook or old._is_full_backward_hook
    return new


def _placement(model: nn.Module, name: str, sites: Sites) -> tuple[torch.device, torch.dtype]:
    """The device and dtype of the nearest weights, or of the example if there are none."""
    parts = name.split(".")
    for length in range(len(parts), -1, -1):
        module = model.get_submodule(".".join(parts[:length]))
        for tensor in chain(module.parameters(), module.buffers()):
            if tensor.is_floating_point():
                return tensor.device, tensor.dtype
    return sites.device, sites.dtype if sites.dtype.is_floating_point else torch.float32


def _check_output_size(
    pool: nn.Module, site: Site, is_built_in: bool, device: torch.device
) -> None:
    height, width = site.input_shape[-2:]
    if getattr(pool, "uses_only_output_size", False):
        site.windows.shrunk_size(height, width)
    if is_built_in:
        return
    pooled = _try_pool(pool, site, device)
    given = (2, site.channels, height, width)
    expected = (2, site.channels, *site.windows.output_size(height, width))
    for out in pooled if isinstance(pooled, tuple) else [pooled]:
        if out.shape != expected:
            raise ValueError(
                f"it returns {tuple(out.shape)} for {given}, and must return {expected}"
            )


def _try_pool(pool: nn.Module, site: Site, device: torch.device) -> Any:
    """What a copy of `pool` returns for two blank inputs of the site."""
    with torch.no_grad(), own_random_state(device):
        x = torch.zeros(2, *site.input_shape[-3:], device=device)
        return copy_module(pool).to(device, x.dtype).eval()(x)


def parse_pool(text: str) -> tuple[str, dict[str, Any]]:
    """Split "regularized,window=5" into the name and the options."""
    if not isinstance(text, str):
        raise ValueError(f'pool must be text such as "regularized,window=5", not {text!r}')
    name, *settings = [word.strip() for word in text.split(",") if word.strip()] or [""]
    options: dict[str, Any] = {}
    for setting in settings:
        key, has_value, value = map(str.strip, setting.partition("="))
        if not has_value:
            raise ValueError(f"{text!r} must be one pool, with each option written as key=value.")
        if key in options:
            raise ValueError(f"{name} is given {key} twice. Keep one.")
        if key in ("kernel", "stride", "return_indices"):
            raise ValueError(f"{name} is given {key}, but each site sets that. Leave it out.")
        options[key] = _parse_value(value)
    return name, options


def _parse_value(text: str) -> Any:
    words = {"true": True, "false": False, "null": None}
    if text.lower() in words:
        return words[text.lower()]
    for parse in (int, float):
        try:
            return parse(text)
        except ValueError:
            pass
    return text.strip("\"'")
