"""Avoids a fault of PyTorch's CPU convolutions, which RepVGG, MobileOne and FastViT would meet.

In channels_last, the backward pass of a strided 1x1 convolution with few input channels writes past
its buffer. It then crashes or gives wrong gradients.
See https://github.com/uxlfoundation/oneDNN/issues/6035
"""

from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

VECTOR_CHANNELS = 16  # the fault needs fewer than fit in one vector register


def subsample_first(network: nn.Module) -> list[RemovableHandle]:
    """Make such convolutions subsample their input and run at stride 1, which gives the same."""
    hooks = []
    for layer in network.modules():
        if (
            isinstance(layer, nn.Conv2d)
            and (layer.kernel_size, layer.padding) == ((1, 1), (0, 0))
            and max(layer.stride) > 1
            and layer.in_channels // layer.groups < VECTOR_CHANNELS
        ):
            hooks.append(layer.register_forward_pre_hook(_subsample))
            hooks.append(layer.register_forward_hook(partial(_restore_stride, layer.stride)))
    return hooks


def _subsample(layer: Any, inputs: tuple[Tensor]) -> tuple[Tensor] | None:
    if not inputs:  # it was called with keywords
        return None
    (down, across), layer.stride = layer.stride, (1, 1)
    return (inputs[0][..., ::down, ::across],)


def _restore_stride(stride: tuple[int, ...], layer: Any, *_: object) -> None:
    layer.stride = stride
