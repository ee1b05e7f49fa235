"""The checks that a user's network must pass, with max pooling as its pool."""

from functools import lru_cache

import torch
from torch import Tensor

from ..config.schema import NETWORK_DEFAULTS
from ..errors import InputError, suggest
from ..plugins import user_traceback
from ..plugins.registry import NETWORKS, Registered
from ..pooling.arguments import Windows
from ..pooling.copying import copy_module
from ..results.spec import Pool, Size
from .base import Network
from .registered import RegisteredNetwork
from .wrapped import Slot

CLASSES = 7  # an unusual number, which exposes a network that hard-codes its own
Places = list[tuple[tuple[int, ...], Windows]]  # each pool's (C, H, W) input and its windows


def validate_network(name: str, image_shape: tuple[int, ...], kernel: Size, stride: Size) -> Places:
    """Returns the places of the pools, in the order of use."""
    if name not in NETWORKS:
        raise InputError(
            f"model.name: {name} is not a network. {suggest(name, [*NETWORK_DEFAULTS, *NETWORKS])} "
            "Or write timm:NAME or torchvision:NAME. For one of your own, add --plugin FILE."
        )
    return _validate(NETWORKS[name], name, tuple(image_shape), kernel, stride)


@lru_cache(maxsize=32)  # by the builder too, since a name can be registered again
def _validate(
    _: Registered, name: str, image_shape: tuple[int, ...], kernel: Size, stride: Size
) -> Places:
    shapes: Places = []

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
    scores, expected = network(x), network.objective.output_shape(x.shape, CLASSES)
    found = tuple(scores.shape) if isinstance(scores, Tensor) else f"a {type(scores).__name__}"
    if found != expected:
        raise ValueError(f"it returns {found}. Make it return {expected}: (images, classes)")
    if network.training:
        scores.sum().backward()
