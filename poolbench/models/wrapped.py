"""A network that others wrote, whose random streams are paired across pools without its help."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from ..objectives.classification import CLASSIFICATION
from ..pooling.arguments import Windows
from .base import Network
from .normalization import Normalize, Normalized, main_output


def draw_seed() -> int:
    return int(torch.randint(2**32, (), device="cpu"))


class Slot(nn.Module):
    """A place for the pool under test."""

    def __init__(self, channels: int, windows: Windows, pool: Any) -> None:
        super().__init__()
        self.channels, self.windows, self.pool = channels, windows, pool

    def forward(self, x: Tensor) -> Tensor:
        # One draw, whatever the pool draws, so that the network's dropout masks stay paired.
        seed, generators = draw_seed(), _generators(x.device)
        states = [generator.get_state() for generator in generators]
        for generator in generators:
            generator.manual_seed(seed)
        pooled = self.pool(x)
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)
        return pooled


def _generators(device: torch.device) -> list[torch.Generator]:
    """The default generators that a layer on `device` may draw from."""
    if device.type == "cuda":
        return [torch.default_generator, torch.cuda.default_generators[device.index]]
    if device.type == "mps":
        return [torch.default_generator, torch.mps._get_default_mps_generator()]
    return [torch.default_generator]


class WrappedNetwork(Network):
    body: nn.Module

    def __init__(self) -> None:
        super().__init__()
        self.hooks: list[RemovableHandle] = []  # that serve training alone

    def forward(self, x: Tensor) -> Tensor:
        return main_output(self.body(self.normalize(x)))

    def unwrap(self) -> nn.Module:
        for hook in self.hooks:
            hook.remove()
        for parent in list(self.modules()):
            for name, child in parent._modules.items():  # which lists a shared pool each time
                if isinstance(child, Slot):
                    parent._modules[name] = child.pool
        is_plain = self.objective is CLASSIFICATION and not isinstance(self.normalize, Normalize)
        return self.body if is_plain else Normalized(self.normalize, self.body)

    def unwrapped_keys(self) -> dict[str, str]:
        modules = self.named_modules(remove_duplicate=False)
        slots = [f"{name}.pool." for name, layer in modules if isinstance(layer, Slot)]

        def unwrapped(key: str) -> str:
            slot = next((slot for slot in slots if key.startswith(slot)), "")
            return (slot.removesuffix("pool.") + key.removeprefix(slot)).removeprefix("body.")

        return {key: unwrapped(key) for key in self.state_dict()}

    @property
    def slots(self) -> dict[str, Slot]:
        return {name: layer for name, layer in self.named_modules() if isinstance(layer, Slot)}

    @property
    def pools(self) -> list[nn.Module]:
        return [slot.pool for slot in self.slots.values()]

    @property
    def shown_layers(self) -> dict[nn.Module, str]:
        inner = {layer for pool in self.pools for layer in pool.modules()}
        return {
            layer: "convolution"
            for layer in self.modules()
            if isinstance(layer, nn.Conv2d) and layer not in inner
        }
