"""Building a user's module so that training it changes nothing outside it."""

from collections.abc import Callable

import torch
from torch import nn

from .pooling.copying import copy_module


def build_unshared[Built](build: Callable[[], Built]) -> Built:
    """A copy if the builder reuses tensors, such as a backbone that it loaded once.

    Otherwise each run would start from the weights that the run before it had trained.
    """
    with torch.random.fork_rng([]):
        first = build()
    second = build()
    return copy_module(second) if _addresses(first) & _addresses(second) else second


def _addresses(module: object) -> set[int]:
    tensors = [*module.parameters(), *module.buffers()] if isinstance(module, nn.Module) else []
    return {id(t) if nn.parameter.is_lazy(t) else t.data_ptr() for t in tensors} - {0}
