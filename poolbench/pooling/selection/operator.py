"""Registration with `torch.library`, and the one backward of both operators.

An operator returns (values, index). `index` is int32 and holds row * width + column of the
element that each output took: (N, C, h, w), or (N, 1, h, w) where the channels share it.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..arguments import Pooled, Windows, dense, is_channels_last, memory_format, with_indices
from ..backends import implementation
from ..torch_internals import may_be_transformed, needs_dispatcher
from ..tracing import LIBRARY
from .reference import gather, wide_dtype


class Operator(NamedTuple):
    """One operator as the dispatcher knows it, and as two direct calls that skip the dispatcher."""

    registered: Callable[..., Any]
    run: Callable[..., Any]
    run_recorded: Callable[..., Any]  # by autograd


def define(
    schema: str,
    run: Callable[..., Any],
    allocate: Callable[..., Any],
    save: Callable[..., None],
    backward: Callable[..., Any],
) -> Operator:
    def forward(ctx: Any, *inputs: Any) -> Any:
        output = run(*inputs)
        save(ctx, inputs, output)
        return output

    # Not `custom_op`: its wrapper costs as much as a small map's kernel, and imports dynamo.
    name = LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"poolbench::{name}", allocate, lib=LIBRARY)
    torch.library.register_autograd(f"poolbench::{name}", backward, setup_context=save, lib=LIBRARY)
    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    function: Any = type(name, (torch.autograd.Function,), methods)
    return Operator(getattr(torch.ops.poolbench, name).default, run, function.apply)


def call_batched(operator: Operator, x: Tensor, *rest: Any, return_indices: bool = False) -> Pooled:
    """Call `operator(x, channels_last, *rest)` on batched or unbatched maps."""
    if x.dim() == 3:
        out, index = (batch.squeeze(0) for batch in _select(operator, x.unsqueeze(0), False, *rest))
    else:
        out, index = _select(operator, x, is_channels_last(x), *rest)
    return with_indices(out, index) if return_indices else out


def index_only(operator: Operator, x: Tensor, *rest: Any) -> Tensor:
    """The positions that `operator` selects in (N, C, H, W) maps."""
    return operator.registered(x.detach(), is_channels_last(x), *rest)[1]


def _select(
    operator: Operator, x: Tensor, channels_last: bool, *rest: Any
) -> tuple[Tensor, Tensor]:
    if not may_be_transformed():
        return _call(operator, x, channels_last, *rest)
    # A registered backward does not serve these transforms: tangents would silently be zero.
    index = index_only(operator, x, *rest)
    return dense(gather(x.to(wide_dtype(x)), index).to(x.dtype), channels_last), index


def _call(operator: Operator, x: Tensor, *rest: Any) -> Any:
    if needs_dispatcher(x):
        return operator.registered(x, *rest)
    recorded = x.requires_grad and torch.is_grad_enabled()
    return (operator.run_recorded if recorded else operator.run)(x, *rest)


def as_windows(
    kernel: Sequence[int], stride: Sequence[int], padding: Sequence[int], ceil_mode: bool = False
) -> Windows:
    """From an operator's arguments, which the dispatcher passes as lists."""
    return Windows(
        (kernel[0], kernel[1]), (stride[0], stride[1]), (padding[0], padding[1]), ceil_mode
    )


def empty(like: Tensor, shape: tuple[int, ...], dtype: torch.dtype, channels_last: bool) -> Tensor:
    layout = memory_format(channels_last)
    return torch.empty(shape, dtype=dtype, device=like.device, memory_format=layout)


def _allocate(
    grad: Tensor, index: Tensor, channels_last: bool, height: int, width: int, *_: Any
) -> Tensor:
    return empty(grad, (*grad.shape[:2], height, width), grad.dtype, channels_last)


def _run(
    grad: Tensor,
    index: Tensor,
    channels_last: bool,
    height: int,
    width: int,
    kernel: Sequence[int] | None,
    stride: Sequence[int] | None,
    padding: Sequence[int] | None,
    backend: str,
) -> Tensor:
    scatter = implementation("selection", backend, grad, channels_last).scatter
    grad_x = _allocate(grad, index, channels_last, height, width)
    if grad.numel():
        grad, index = dense(grad, channels_last), dense(index, channels_last)
        windows = as_windows(kernel, stride, padding) if kernel and stride and padding else None
        scatter(grad, index, grad_x, channels_last, windows)
    return grad_x


def _save_index(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(inputs[1])


def _second_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return gather(grad, ctx.saved_tensors[0]), *[None] * 8


# The windows tell which outputs may share an element; without them none do.
_scatter = define(
    "_scatter(Tensor grad, Tensor index, bool channels_last, SymInt height, SymInt width,"
    " int[]? kernel, int[]? stride, int[]? padding, str backend) -> Tensor",
    _run,
    _allocate,
    _save_index,
    _second_backward,
)


def save_selection(
    ctx: Any,
    inputs: tuple[Any, ...],
    output: tuple[Tensor, Tensor],
    backend: str,
    windows: tuple[Any, Any, Any] = (None, None, None),
) -> None:
    """Keep what backward needs: the index, not x. `windows` is (kernel, stride, padding)."""
    x, channels_last = inputs[:2]
    ctx.save_for_backward(output[1])
    ctx.set_materialize_grads(False)  # or autograd fills a gradient for the index with zeros
    ctx.scatter_arguments = (channels_last, x.shape[2], x.shape[3], *windows, backend)
    ctx.no_gradients = (None,) * (len(inputs) - 1)


def selection_backward(ctx: Any, grad: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
    grad_x = (
        None if grad is None else _call(_scatter, grad, *ctx.saved_tensors, *ctx.scatter_arguments)
    )
    return grad_x, *ctx.no_gradients
