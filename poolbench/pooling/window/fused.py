"""The window kernel as a differentiable function."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from ..arguments import dense
from ..backends import implementation
from ..selection.operator import empty
from ..torch_internals import may_be_transformed, needs_dispatcher
from .axes import Reduction


def can_fuse(x: Tensor) -> bool:
    """Compilers, tracers and `torch.func` get a pool's PyTorch version, which they can follow."""
    if needs_dispatcher(x) or may_be_transformed():
        return False
    return x.is_cpu and x.dtype != torch.float64 and x.numel() > 0


def reduce_windows(
    x: Tensor,
    reduction: Reduction,
    reference: Callable[[Tensor, Tensor], Tensor],
    setting: Tensor | float | None = None,
) -> Tensor:
    """In channels_last. `reference(x, setting)` is the same function in PyTorch."""
    x = _for_kernel(x)
    setting = setting.float() if isinstance(setting, Tensor) else _as_tensor(setting or 0.0)
    if torch.is_grad_enabled() and (x.requires_grad or setting.requires_grad):
        return _Recorded.apply(x, setting, reduction, reference)
    return _forward(x, setting, reduction)


@lru_cache(1024)
@torch.inference_mode(False)  # so that autograd may save it
def _as_tensor(setting: float) -> Tensor:
    return torch.tensor(setting, dtype=torch.float32, device="cpu")


def _for_kernel(x: Tensor) -> Tensor:
    x = dense(x, channels_last=True)
    return x if x.dtype == torch.bfloat16 else x.float()


def _forward(x: Tensor, setting: Tensor, reduction: Reduction) -> Tensor:
    channels, dtype = (1, torch.float32) if reduction.sums_channels else (x.shape[1], x.dtype)
    size = [axis.forward.weights.shape[0] for axis in reduction.axes]
    out = empty(x, (x.shape[0], channels, *size), dtype, channels_last=True)
    return implementation("window", "numba", x).run(reduction, x, out, setting)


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
                out = ctx.reference(x.float(), setting).to(grad.dtype)
            wanted = [tensor for tensor in (x, setting) if tensor.requires_grad]
            grads = iter(torch.autograd.grad(out, wanted, grad, create_graph=again))
            return *(next(grads) if t.requires_grad else None for t in (x, setting)), None, None
        x = _for_kernel(x)  # a saved-tensor hook may have changed it
        run, grad_x = implementation("window", "numba", x).run, torch.empty_like(x)
        return grad_x, run(ctx.reduction, x, _for_kernel(grad), setting.float(), grad_x), None, None
