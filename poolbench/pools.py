"""A pool with every option settled, and the trials that it must pass before it is used."""

import inspect
from typing import Any

import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor, nn

from .config.pool_list import Option, PoolChoice, parse_pools
from .errors import InputError, RunError, suggest
from .plugins import Plugins, user_traceback
from .pooling import BUILT_IN, arguments
from .pooling.registry import POOLS
from .storage import Document


class Pool(BaseModel):
    model_config = ConfigDict(frozen=True)

    label: str  # as the user asked for it
    name: str
    kernel: int
    stride: int
    options: dict[str, Option] = {}  # defaults included
    source: str | None = None  # the digest of the plugins, where one of them defines it

    @property
    def identity(self) -> Document:
        return self.model_dump(exclude={"label"})

    @property
    def has_reference(self) -> bool:
        return POOLS[self.name].reference is not None

    def build(self, channels: int, reference: bool = False) -> nn.Module:
        entry = POOLS[self.name]
        build = entry.reference if reference and entry.reference else entry.build
        return build(channels, self.kernel, self.stride, **self.options)


def settle_pools(
    labels: list[str], kernel: int, stride: int | None, plugins: Plugins
) -> list[Pool]:
    """Pools from their labels; `kernel` and `stride` serve those that name none."""
    pools: list[Pool] = []
    for choice in parse_pools(",".join(labels), "pools"):
        pool = _settle(choice, kernel, stride, plugins)
        if twin := next((other for other in pools if other.identity == pool.identity), None):
            raise InputError(f"pools: {twin.label} and {pool.label} are the same pool. Keep one.")
        pools.append(pool)
    return pools


def _settle(choice: PoolChoice, kernel: int, stride: int | None, plugins: Plugins) -> Pool:
    if choice.name not in POOLS:
        raise InputError(
            f"pools: {choice.name} is not a pool. {suggest(choice.name, POOLS)} "
            "For one of your own, add --plugin FILE."
        )
    parameters = POOLS[choice.name].options
    # A default that is no plain value cannot be stored, and stays the builder's business.
    given: dict[str, Any] = {
        k: p.default for k, p in parameters.items() if isinstance(p.default, Option)
    }
    given |= {"kernel": kernel, "stride": stride}
    known = ["kernel", "stride", *parameters]
    for key in choice.options:
        if key not in known:
            raise InputError(f"pools: {choice.name} has no option {key}. {suggest(key, known)}")
    given |= choice.options
    for key, parameter in parameters.items():
        if parameter.default is inspect.Parameter.empty and key not in given:
            raise InputError(f"pools: {choice.name} needs {key}. Write {choice.label},{key}=VALUE")
    try:
        kernel = arguments.positive("kernel", given.pop("kernel"))
        kernel, stride = arguments.kernel_and_stride(kernel, given.pop("stride"))
    except ValueError as error:
        raise InputError(f"pools: {choice.label}: {error}.") from None
    source = None if choice.name in BUILT_IN else plugins.source
    return Pool(
        label=choice.label,
        name=choice.name,
        kernel=kernel,
        stride=stride,
        options=given,
        source=source,
    )


def check_available(pool: Pool, plugins: Plugins) -> None:
    """Refuse a stored pool whose code is not loaded, or is not the code that was trained."""
    if pool.name not in POOLS:
        raise InputError(f"The pool {pool.name} comes from a plugin. Add --plugin with its file.")
    if pool.source not in (None, plugins.source):
        raise InputError(
            f"The pool {pool.name} was trained with other plugin code than --plugin gives. "
            "Give the files as they were, or train again."
        )


def try_pool(pool: Pool, map_shape: tuple[int, ...], device: str, layout: str = "nchw") -> None:
    """Run the pool once on (C, H, W) maps, so that a bad one is refused before any training."""
    channels, height, width = map_shape
    if pool.kernel > min(height, width):
        raise InputError(
            f"pools: {pool.label}: kernel {pool.kernel} is larger than the {height}x{width} map. "
            f"Use a kernel of at most {min(height, width)} (model.kernel), or a larger input."
        )
    expected = (2, channels, *arguments.pooled_size(height, width, pool.kernel, pool.stride))
    try:
        layer = pool.build(channels)
        # PyTorch's pools and ours vouch for their output, and would only be compiled here.
        if pool.source is None:
            return
        x = torch.rand(2, *map_shape, device=device)
        x = x.contiguous(memory_format=arguments.memory_format(layout == "channels_last"))
        shape = tuple(layer.to(device)(x).shape)
    except Exception as error:
        cause = f" {error}." if pool.source is None else f"\n{user_traceback(error)}"
        if pool.source and layout != "nchw":
            cause += f"\nThe input was {layout}. Mend the layer, or keep to nchw in train.layout "
            cause += "and with --set 'profile.layouts=[nchw]'."
        raise InputError(f"pools: {pool.label}:{cause}") from None
    if shape != expected:
        raise InputError(
            f"pools: {pool.label} returns {shape} for the input {(2, *map_shape)}. "
            f"Make it return {expected}, as unpadded max pooling does."
        )


def check_against_reference(pool: Pool, like: Tensor) -> None:
    """Compare values and gradients with the reference's, in the shape and layout of `like`."""
    if not pool.has_reference:
        return
    generator = torch.Generator().manual_seed(0)

    def small_integers(template: Tensor) -> Tensor:  # whose sums are exact in any order
        values = torch.randint(-4, 8, template.shape, generator=generator).relu()
        return torch.empty_like(template).copy_(values)

    x = small_integers(like[:4]).requires_grad_()
    reference = pool.build(x.shape[1], reference=True).to(x.device, x.dtype).eval()
    layer = pool.build(x.shape[1]).to(x.device, x.dtype).eval()
    layer.load_state_dict(reference.state_dict(), strict=False)
    expected, actual = reference(x), layer(x)
    grad = small_integers(expected)
    try:
        torch.testing.assert_close(actual, expected)
        if expected.requires_grad:
            torch.testing.assert_close(
                *(torch.autograd.grad(y, x, grad) for y in (actual, expected))
            )
    except AssertionError as error:
        raise RunError(
            f"{pool.label} differs from its reference on {tuple(x.shape)}.\n{error}"
        ) from None
