"""Selection and its gradient in plain PyTorch."""

import torch
from torch import Tensor


def wide_dtype(x: Tensor) -> torch.dtype:
    """The dtype that sums over `x` are taken in."""
    return torch.promote_types(x.dtype, torch.float32)


def gather(x: Tensor, index: Tensor) -> Tensor:
    positions = index.flatten(2).long().expand(-1, x.shape[1], -1)  # (N, C, h * w)
    return x.flatten(2).gather(2, positions).unflatten(2, index.shape[2:])


def scatter(
    grad: Tensor,
    index: Tensor,
    grad_x: Tensor,
    channels_last: bool,
    kernel: int | None,
    stride: int | None,
) -> None:
    """Fill `grad_x` with the sum of the gradients of the outputs that took each element."""
    positions = index.flatten(2).long().expand(-1, grad.shape[1], -1)
    total = grad.new_zeros(grad_x.flatten(2).shape, dtype=wide_dtype(grad))
    total.scatter_add_(2, positions, grad.flatten(2).to(total.dtype))
    grad_x.copy_(total.view(grad_x.shape))
