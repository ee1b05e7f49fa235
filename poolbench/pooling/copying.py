"""Copying a module that `copy.deepcopy` refuses."""

import copy
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode


def copy_module[Copied](module: Copied) -> Copied:
    """Like `copy.deepcopy`, also where an attribute is a computed tensor, which is then detached.

    Pruning, `weight_norm` and `spectral_norm` leave such a weight, and recompute it at each call.
    """
    with _DetachComputed():
        return copy.deepcopy(module)


class _DetachComputed(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **kwargs or {})
