"""What a network costs apart from time: its FLOPs, and the memory of a training step."""

import weakref
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

from ..devices import autocast
from ..models.base import Network


def count_flops(network: nn.Module, x: Tensor) -> int:
    """Of the forward pass for one image. PyTorch counts convolutions and matrix products alone."""
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        network.eval()(x)
    return int(counter.get_total_flops()) // len(x)


def peak_step_bytes(network: Network, x: Tensor, labels: Tensor, precision: str) -> int:
    """The most that the tensors of a forward and backward pass hold at once, without weights."""
    with _LiveTensors() as live:
        with autocast(x.device, precision):
            loss = network.objective.loss(network.train()(x), labels)
        loss.backward()
    return live.peak


class _LiveTensors(TorchDispatchMode):
    watches_only_memory = True  # so that the pools run their kernels, as they do in training

    def __init__(self) -> None:
        super().__init__()
        self.current = self.peak = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if not func.is_view:
            reused = [a.untyped_storage() for a in args if isinstance(a, Tensor)]
            for output in result if isinstance(result, tuple | list) else [result]:
                if isinstance(output, Tensor):
                    storage = output.untyped_storage()
                    if not any(storage is other for other in reused):
                        self._add(storage.nbytes())
                        weakref.finalize(storage, self._add, -storage.nbytes())
        return result

    def _add(self, size: int) -> None:
        self.current += size
        self.peak = max(self.peak, self.current)
