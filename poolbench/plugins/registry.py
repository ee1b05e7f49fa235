"""The user's own networks and data sets, by name."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..config.data_names import PLUGIN_PREFIX
from ..config.schema import LIBRARY_PREFIXES, NETWORK_DEFAULTS
from ..errors import InputError, suggest


@dataclass(frozen=True)
class Registered:
    name: str
    build: Callable[..., Any]
    file: Path  # that registered it


NETWORKS: dict[str, Registered] = {}
DATASETS: dict[str, Registered] = {}


def register_network[AnyBuilder: Callable[..., Any]](
    name: str,
) -> Callable[[AnyBuilder], AnyBuilder]:
    """Register a function that builds a network around the pool under test.

    Args:
        name: The network's name, for `model.name`. A repeated name is replaced.

    Returns:
        A decorator for `build(make_pool, input_shape, classes) -> nn.Module`, where
        `make_pool(channels, kernel=, stride=, padding=, ceil_mode=)` creates a pool, by default
        with the study's sizes, and `input_shape` is an image's (C, H, W).

    Example:
        >>> @poolbench.register_network("mynet")
        ... def build(make_pool, input_shape, classes):
        ...     first = torch.nn.Conv2d(input_shape[0], 8, 3)
        ...     head = torch.nn.Flatten(), torch.nn.LazyLinear(classes)
        ...     return torch.nn.Sequential(first, make_pool(8), *head)
    """
    if name in NETWORK_DEFAULTS or str(name).startswith(LIBRARY_PREFIXES):
        raise ValueError(f"the network {name!r} is already registered; choose another name")
    return _decorator(NETWORKS, name, "register_network")


def register_dataset[AnyBuilder: Callable[..., Any]](
    name: str,
) -> Callable[[AnyBuilder], AnyBuilder]:
    """Register a function that builds a data set, as the data source `plugin:NAME`.

    Args:
        name: The data set's name. A repeated name is replaced.

    Returns:
        A decorator for `build()`, which returns a map-style torch Dataset of (image, label), or a
        dict of them under the keys "train", "val" and "test".

    Example:
        >>> @poolbench.register_dataset("noise")
        ... def build():
        ...     images, labels = torch.rand(100, 1, 8, 8), torch.arange(100) % 2
        ...     return torch.utils.data.TensorDataset(images, labels)
    """
    return _decorator(DATASETS, name, "register_dataset")


def _decorator[AnyBuilder: Callable[..., Any]](
    registry: dict[str, Registered], name: str, function: str
) -> Callable[[AnyBuilder], AnyBuilder]:
    if not isinstance(name, str) or not name or name != name.strip():
        raise ValueError(f'name must be text, as in @{function}("mine"), not {name!r}')
    file = Path(sys._getframe(2).f_code.co_filename)

    def add(build: AnyBuilder) -> AnyBuilder:
        registry[name] = Registered(name, build, file)
        return build

    return add


def find_dataset(source: str) -> Registered:
    name = source.removeprefix(PLUGIN_PREFIX)
    if name not in DATASETS:
        others = f" {suggest(name, DATASETS)}" if DATASETS else ""
        raise InputError(
            f"data.source: no plugin registers the data set {name}. Add --plugin with the file "
            f'that has @poolbench.register_dataset("{name}").{others}'
        )
    return DATASETS[name]
