"""The window kernel as a differentiable function."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..arguments import dense
from ..backends import implementation
from ..selection.operator import empty
from ..torch_internals import may_be_transformed, needs_dispatcher
from .axes import Axes


class Reduction(NamedTuple):
    formula: str  # a name in `cpu_formulas.py`
    axes: Axes
    draws: Tensor | None = None  # (N, h, w, C) float32


def can_fuse(x: Tensor) -> bool:
    """Compilers, tracers and `torch.func` get a pool's PyTorch version, which they can follow."""
    if needs_dispatcher(x) or may_be_transformed():
        return False
    return x.is_cpu and x.dtype != torch.float64 and x.numel() > 0


def reduce_windows(
    x: Tensor, setting: Tensor, reduction: Reduction, reference: Callable[[Tensor, Tensor], Tensor]
) -> Tensor:
    """In float32 and channels_last. `reference(x, setting)` is the same function in PyTorch."""
    x, setting = dense(x, channels_last=True).float(), setting.float()
    if torch.is_grad_enabled() and (x.requires_grad or setting.requires_grad):
        return _Recorded.apply(x, setting, reduction, reference)
    return _forward(x, setting, reduction)


def _forward(x: Tensor, setting: Tensor, reduction: Reduction) -> Tensor:
    formula, axes, draws = reduction
    shape = (*x.shape[:2], axes[0].weights.shape[0], axes[1].weights.shape[0])
    out = empty(x, shape, x.dtype, channels_last=True)
    return implementation("window", "numba", x).run(formula, axes, x, out, setting, draws)


class _Recorded(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, setting: Tensor, reduction: Reduction, reference: Any
    ) -> Tensor:
        ctx.save_for_backward(x, setting)
        ctx.reduction, ctx.reference = reduction, reference
        return _forward(x, setting, reduction)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, setting = ctx.saved_tensors
        # The kernel has no second derivative, and cannot serve batched gradients.
        if (again := torch.is_grad_enabled()) or not can_fuse(grad):
            with torch.enable_grad():
                out = ctx.reference(x, setting)
            wanted = [tensor for tensor in (x, setting) if tensor.requires_grad]
            grads = iter(torch.autograd.grad(out, wanted, grad, create_graph=again))
            return *(next(grads) if t.requires_grad else None for t in (x, setting)), None, None
        x = dense(x, channels_last=True).float()  # a saved-tensor hook may have changed it
        (formula, axes, draws), grad_x = ctx.reduction, torch.empty_like(x)
        run, grad = implementation("window", "numba", x).run, dense(grad, channels_last=True)
        return grad_x, run(formula, axes, x, grad, setting.float(), draws, grad_x), None, None
