"""The checks that a pool must pass before it is trained or timed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from ..devices import prepare
from ..errors import InputError, RunError
from ..plugins.tracebacks import user_traceback, where_defined
from ..pooling import arguments
from ..pooling.copying import copy_module
from ..pooling.registry import POOLS
from ..results.spec import Pool
from ..seeding import seed_globally


def validate_pool(
    pool: Pool, map_shape: tuple[int, ...], device: str, layout: str = "nchw"
) -> None:
    """Run the pool on (C, H, W) maps, so that a bad one is refused before any training."""
    channels, height, width = map_shape
    try:
        size = pool.windows.output_size(height, width)
    except ValueError:
        raise InputError(
            f"pools: {pool.label}: kernel {pool.kernel} is larger than the {height}x{width} map. "
            f"Use a kernel of at most {min(height, width)} (model.kernel), or a larger input."
        ) from None
    with _reporting_errors(pool, "as it was built"):
        layer = pool.build(channels)
        # The built-in pools are covered by tests, and running them would only compile them.
        if pool.source is None:
            return
        if not isinstance(layer, nn.Module):
            raise TypeError(f"the builder must return an nn.Module, not {type(layer).__name__}")
        layer = copy_module(layer).to(device)  # training warms up on a copy

    x = torch.empty(2, *map_shape, device=prepare(device))  # which turns tf32 off
    x = x.contiguous(memory_format=arguments.memory_format(layout == "channels_last"))
    expected = (2, channels, *size)
    for mode in ("training", "eval"):
        leaf = _fractions(x).requires_grad_()
        with _reporting_errors(pool, f"in {mode} mode", layout):
            y = layer.train(mode == "training")(leaf.relu())
        found = tuple(y.shape) if isinstance(y, Tensor) else f"a {type(y).__name__}"
        if found != expected:
            raise InputError(
                f"pools: {pool.label} returns {found} for the input {tuple(x.shape)} in {mode} "
                f"mode. Make it return {expected}, as max pooling does.\n"
                + where_defined(POOLS[pool.name].build, layer.forward)
            )
        if y.dtype != x.dtype:
            raise InputError(f"pools: {pool.label} returns {y.dtype}. Keep the input's {x.dtype}.")
        with _reporting_errors(pool, f"in the backward pass in {mode} mode", layout):
            _gradient(y, leaf, torch.ones_like(y))
    with _reporting_errors(pool, "in the check against its reference", layout):
        try:
            for values in (_small_integers, _fractions):
                check_against_reference(pool, x, values)
        except RunError as error:
            raise InputError(f"pools: {error}\nCorrect the one that is wrong.") from None


@contextmanager
def _reporting_errors(pool: Pool, when: str, layout: str = "nchw") -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        if pool.source is None:
            raise InputError(f"pools: {pool.label}: {error}.") from None
        message = f"pools: {pool.label} failed {when}:\n{user_traceback(error)}"
        if layout != "nchw":
            message += (
                f"\nThe input was {layout}. Correct the layer, or keep to nchw in train.layout "
                "and with --set 'profile.layouts=[nchw]'."
            )
        raise InputError(message) from None


def _small_integers(like: Tensor) -> Tensor:
    """Many ties, and sums that are exact in any order."""
    values = torch.randint(-4, 8, like.shape, generator=torch.Generator().manual_seed(0)).relu()
    return torch.empty_like(like).copy_(values)


def _fractions(like: Tensor) -> Tensor:
    values = 4 * torch.rand(like.shape, generator=torch.Generator().manual_seed(0))
    return torch.empty_like(like).copy_(values)


def _gradient(y: Tensor, x: Tensor, upstream: Tensor) -> Tensor:
    if not y.requires_grad:
        return torch.zeros_like(x)
    return torch.autograd.grad(y, x, upstream, materialize_grads=True)[0]


def passes_gradient(layer: nn.Module, like: Tensor) -> bool:
    """Whether any gradient gets from the output to an input such as `like`, as the layer trains."""
    x = _fractions(like).requires_grad_()
    y = copy_module(layer).train()(x.relu())
    return bool(_gradient(y, x, _fractions(y)).any())


def check_against_reference(
    pool: Pool, like: Tensor, values: Callable[[Tensor], Tensor] = _small_integers
) -> None:
    """Compare values and gradients with the reference's, in the shape and layout of `like`."""
    if not pool.has_reference:
        return
    x = values(like[:4]).requires_grad_()

    def build(reference: bool) -> nn.Module:
        seed_globally(0, "reference")  # equal parameters, also where their names differ
        return pool.build(x.shape[1], reference).to(x.device, x.dtype).eval()

    reference, layer = build(True), build(False)
    layer.load_state_dict(reference.state_dict(), strict=False)

    def results(module: nn.Module) -> dict[str, Tensor]:
        seed_globally(0, "reference")  # for pools that draw numbers even now
        y = module(x)
        return {"output": y, "gradient": _gradient(y, x, values(y))}

    expected, actual = results(reference), results(layer)
    # Sums of fractions depend on their order.
    tolerance: dict[str, Any] = {} if values is _small_integers else {"rtol": 1e-3, "atol": 1e-4}
    for what in expected:
        try:
            torch.testing.assert_close(actual[what], expected[what], **tolerance)
        except AssertionError as error:
            raise RunError(
                f"{pool.label} differs from its reference on {tuple(x.shape)}, in the {what}.\n"
                f"{error}"
            ) from None
