"""The user's own networks."""

from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ..plugins.registry import NETWORKS
from ..pooling import arguments
from ..pooling.alignment import align_branches
from ..pooling.arguments import Size
from ..pooling.copying import copy_module
from ..pooling.sites import find_sites
from ..results.spec import Pool
from ..seeding import seed_globally, stream_seed
from ..sharing import build_unshared
from .wrapped import Slot, WrappedNetwork


class _SeedEachDraw(TorchFunctionMode):
    """A stream for each call that draws, so that a layer of another size shifts no later one."""

    seed = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        before = torch.default_generator.manual_seed(self.seed).get_state()
        result = func(*args, **kwargs or {})
        if not torch.equal(before, torch.default_generator.get_state()):
            self.seed = stream_seed(self.seed)
        return result


class RegisteredNetwork(WrappedNetwork):
    """Its slots do max pooling while it is built.

    So the user's initialisation neither overwrites a pool's parameters nor depends on them.
    """

    def __init__(
        self, name: str, pool: Pool, image_shape: tuple[int, ...], classes: int, seed: int
    ) -> None:
        super().__init__()
        built = False

        def make_pool(
            channels: int,
            kernel: Size | None = None,
            stride: Size | None = None,
            padding: Size = 0,
            ceil_mode: bool = False,
        ) -> nn.Module:
            sizes = (kernel, stride) if kernel else (pool.kernel, stride or pool.stride)
            windows = arguments.windows(*sizes, padding, ceil_mode)

            def placeholder(x: Tensor) -> Tensor:
                if built:  # and this slot was not found, so max pooling would pass for the pool
                    raise RuntimeError(
                        "this pool is no submodule of the network. Make it while building, and "
                        "keep it as an attribute or in an nn.ModuleList, not in a plain list"
                    )
                return F.max_pool2d(x, *windows[:3], ceil_mode=ceil_mode)

            return Slot(arguments.positive("make_pool's channels", channels), windows, placeholder)

        def build() -> nn.Module:
            seed_globally(seed, "weights")
            draws.seed = stream_seed(seed, "weights")
            return NETWORKS[name].build(make_pool, tuple(image_shape), classes)

        with (draws := _SeedEachDraw()):
            self.body = build_unshared(build)
            if not isinstance(self.body, nn.Module):
                raise TypeError(f"it must return an nn.Module, not {type(self.body).__name__}")
            if any(map(nn.parameter.is_lazy, self.state_dict(keep_vars=True).values())):
                with torch.no_grad():
                    self.eval()(torch.zeros(2, *image_shape))
                self.train()
        built = True
        for place, slot in self.slots.items():
            seed_globally(seed, "weights", "pool", place)
            slot.pool = pool.at(slot.windows).build(slot.channels)
        if any(getattr(layer, "moves_grid", False) for layer in self.modules()):
            self._align_branches(image_shape)

    def _align_branches(self, image_shape: tuple[int, ...]) -> None:
        """Raises ValueError if a pool that moves the sampling grid would misalign two branches."""
        plain = copy_module(self)
        for slot in plain.slots.values():
            slot.pool = nn.MaxPool2d(*slot.windows[:3], ceil_mode=slot.windows.ceil_mode)
        try:
            sites = find_sites(plain, torch.zeros(2, *image_shape))
        except ValueError:  # no pool has a stride
            return
        in_slots = tuple(site for site in sites if site.name.removesuffix(".pool") in self.slots)
        align_branches(
            replace(sites, selected=in_slots), [self.get_submodule(s.name) for s in in_slots]
        )
