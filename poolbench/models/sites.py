"""The places of the pool under test in a network, and the checks that it works in each."""

from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from ..config.schema import BATCH_NORM_NETWORKS, NETWORK_DEFAULTS, ModelConfig
from ..errors import InputError, suggest
from ..objectives import OBJECTIVES
from ..plugins import user_traceback
from ..plugins.registry import NETWORKS, Registered
from ..pooling.arguments import Windows
from ..pooling.copying import copy_module
from ..results.spec import Pool, Size
from . import build_network
from .base import Network
from .pool_validation import validate_pool
from .registered import RegisteredNetwork
from .swapped import library_sites
from .wrapped import Slot

CLASSES = 7  # an unusual number, which exposes a network that hard-codes its own
Places = list[tuple[tuple[int, ...], Windows]]  # each pool's (C, H, W) input and its windows


@dataclass(frozen=True)
class PoolSite:
    pool: Pool  # with this place's kernel, stride and padding
    shape: tuple[int, ...]  # of its input, as (C, H, W)


def pool_sites(config: ModelConfig, pool: Pool, image_shape: tuple[int, ...]) -> list[PoolSite]:
    """In the order of use. `original` has none."""
    if config.name in NETWORK_DEFAULTS:
        return [PoolSite(pool, shape) for shape in _built_in_inputs(config, pool, image_shape)]
    if entry := NETWORKS.get(config.name):
        found = _registered_places(entry, tuple(image_shape), pool.kernel, pool.stride)
        return [PoolSite(pool.at(windows), shape) for shape, windows in found]
    if not config.is_from_library:
        raise InputError(
            f"model.name: {config.name} is not a network. "
            f"{suggest(config.name, [*NETWORK_DEFAULTS, *NETWORKS])} "
            "Or write timm:NAME or torchvision:NAME. For one of your own, add --plugin FILE."
        )
    sites = library_sites(config, image_shape)
    if pool.is_original:
        return []
    if isinstance(sites, str):
        raise InputError(f"model.sites: {sites}")
    return [PoolSite(pool.at(site.windows), site.input_shape[1:]) for site in sites]


def describe_sites(
    config: ModelConfig, image_shape: tuple[int, ...]
) -> tuple[list[str], list[str]]:
    """For a timm or torchvision network, a line for each site and for what is left alone."""
    sites = library_sites(config, image_shape) if config.is_from_library else ""
    return (
        ([], []) if isinstance(sites, str) else ([*map(str, sites)], [*map(str, sites.left_alone)])
    )


def validate_in_network(
    config: ModelConfig,
    pool: Pool,
    image_shape: tuple[int, ...],
    device: str,
    layout: str,
    objective: str,
) -> None:
    if config.mean and len(config.mean) not in (1, image_shape[0]):
        raise InputError(
            f"model.mean: it has {len(config.mean)} values, and the images have {image_shape[0]} "
            "channel(s). Set data.channels, or give a mean and std for each channel."
        )
    for site in pool_sites(config, pool, image_shape):
        validate_pool(site.pool, site.shape, device, layout)
    try:
        from_file = isinstance(config.pretrained, str)
        network = build_network(config, pool, image_shape, CLASSES, 0, pretrained=from_file)
        if config.name in NETWORK_DEFAULTS:
            shape = network.objective.output_shape((1, *image_shape), CLASSES)
        else:
            with torch.no_grad():
                shape = tuple(network.eval()(torch.rand(1, *image_shape)).shape)
    except ValueError as error:
        raise InputError(f"pools: {pool.label} does not fit {config.name}. {error}") from None
    if shape != OBJECTIVES[objective].output_shape((1, *image_shape), CLASSES):
        advice = "--model unet" if objective == "segmentation" else "a network that classifies"
        raise InputError(
            f"model.name: the data is for {objective}, and {config.name} is not. Use {advice}."
        )


def _built_in_inputs(
    config: ModelConfig, pool: Pool, image_shape: tuple[int, ...]
) -> list[tuple[int, ...]]:
    widths = config.widths[:-1] if config.name in BATCH_NORM_NETWORKS else config.widths[:1]
    (kernel, _), (stride, _), *_ = pool.windows
    _, height, width = image_shape
    smallest = 4 if config.name == "three-block" else 1  # what the last pool must leave
    for _ in widths:
        smallest = kernel + (smallest - 1) * stride
    if kernel <= min(height, width) < smallest:  # a larger kernel gets the pool's own error
        raise InputError(
            f"data.size: {height}x{width} images are too small for {config.name} with "
            f"{pool.label}. Use a size of at least {smallest}, or a smaller model.kernel."
        )
    shapes: list[tuple[int, ...]] = []
    for channels in widths:
        shapes.append((channels, height, width))
        height, width = ((side - kernel) // stride + 1 for side in (height, width))
    return shapes


@lru_cache(maxsize=32)
def _registered_places(
    entry: Registered, image_shape: tuple[int, ...], kernel: Size, stride: Size
) -> Places:
    """Found by running the user's network with max pooling, which also validates it."""
    name, shapes = entry.name, Places()

    def record(slot: Slot, inputs: tuple[Tensor]) -> None:
        shape = tuple(inputs[0].shape)
        if len(shape) != 4 or shape[1] != slot.channels:
            raise ValueError(
                f"the pool from make_pool({slot.channels}) is given {shape}. "
                "Give it (N, C, H, W) maps, and make_pool their C"
            )
        shapes.append((shape[1:], slot.windows))

    max_pool = Pool(label="max", name="max", kernel=kernel, stride=stride)
    layout = torch.contiguous_format
    try:
        # A copy, since training warms up on one.
        network = copy_module(RegisteredNetwork(name, max_pool, image_shape, CLASSES, seed=0))
        for slot in network.slots.values():
            slot.register_forward_pre_hook(record)
        for layout in (torch.contiguous_format, torch.channels_last):  # both are timed
            network.to(memory_format=layout)
            for training in (False, True):
                shapes.clear()
                _step(network.train(training), torch.rand(2, *image_shape).to(memory_format=layout))
    except (Exception, SystemExit) as error:
        images = "channels_last images" if layout == torch.channels_last else "images"
        raise InputError(
            f"model.name: {name} failed on {images} of {image_shape} in {CLASSES} classes, with "
            f"pools of kernel {kernel} and stride {stride}:\n{user_traceback(error)}"
        ) from None
    if not shapes:
        raise InputError(
            f"model.name: {name} never runs the pool under test, so all pools would score the "
            "same. Call make_pool(channels), and use its result in forward."
        )
    return shapes


def _step(network: Network, x: Tensor) -> None:
    scores = network(x)
    expected = [one.output_shape(x.shape, CLASSES) for one in OBJECTIVES.values()]
    found = tuple(scores.shape) if isinstance(scores, Tensor) else f"a {type(scores).__name__}"
    if found not in expected:
        raise ValueError(
            f"it returns {found}. Make it return {expected[0]}: (images, classes). For masks, "
            f"make it {expected[1]}"
        )
    if network.training:
        scores.sum().backward()
