"""Pools by name: registering them, and building them."""

import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from torch import nn

from . import arguments
from .arguments import Size, Windows, compact
from .padding import Padded

Builder = Callable[..., nn.Module]

# Reports and timings rely on what these names mean, so they cannot be replaced.
RESERVED_NAMES = ("max", "avg", "strided", "regularized", "seam")
PADDING_KEYWORDS = frozenset({"padding", "ceil_mode"})


@dataclass(frozen=True)
class Entry:
    name: str
    build: Builder
    reference: Builder | None
    file: Path  # the file that registered the pool

    @property
    def is_built_in(self) -> bool:
        return self.file.is_relative_to(Path(__file__).parent)

    @property
    def options(self) -> dict[str, inspect.Parameter]:
        """The builder's keywords, other than those that a site decides."""
        of_site = {"return_indices", *(PADDING_KEYWORDS if _pads_itself(self.build) else ())}
        return {name: key for name, key in _keywords(self.build).items() if name not in of_site}

    @property
    def returns_indices(self) -> bool:
        """Whether it can be created with `return_indices`."""
        return "return_indices" in _keywords(self.build)

    def create(
        self,
        channels: int,
        windows: Windows,
        options: Mapping[str, Any],
        reference: bool = False,
        return_indices: bool = False,
    ) -> nn.Module:
        """Build the pool, or its reference if it has one, with any padding that it needs."""
        build = self.reference if reference and self.reference else self.build
        if return_indices and not self.returns_indices:
            able = ", ".join(name for name, entry in POOLS.items() if entry.returns_indices)
            raise ValueError(
                f"{self.name} cannot return indices. The pools that can are {able}, and any "
                "whose builder takes return_indices."
            )
        if return_indices or "return_indices" in _keywords(build):
            options = {**options, "return_indices": return_indices}
        if _takes_windows(build):
            return build(channels, windows, **options)
        sizes = (channels, compact(windows.kernel), compact(windows.stride))
        if _pads_itself(build):
            padding = compact(windows.padding)
            return build(*sizes, padding=padding, ceil_mode=windows.ceil_mode, **options)
        pool = build(*sizes, **options)
        needs_padding = windows.ceil_mode or any(windows.padding)
        # What is no module is left for the caller to refuse.
        return Padded(pool, windows) if needs_padding and isinstance(pool, nn.Module) else pool


def _takes_windows(build: Builder) -> bool:
    """A built-in pool that does its own padding is built from (channels, windows, **options)."""
    return any(p.annotation is Windows for p in inspect.signature(build).parameters.values())


def _keywords(build: Builder) -> dict[str, inspect.Parameter]:
    first = 2 if _takes_windows(build) else 3
    further = list(inspect.signature(build).parameters.values())[first:]
    return {p.name: p for p in further if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}


def _pads_itself(build: Builder) -> bool:
    return _keywords(build).keys() >= PADDING_KEYWORDS


POOLS: dict[str, Entry] = {}


def register[AnyBuilder: Builder](
    name: str, *, reference: Builder | None = None
) -> Callable[[AnyBuilder], AnyBuilder]:
    """Register a function or class that builds a pooling layer. A repeated name is replaced.

    Args:
        name: The pool's name, for `--pool` and `pools=`.
        reference: Builds a plain version of the layer from the same arguments. The layer's
            outputs and gradients are checked against it.

    Returns:
        A decorator for `build(channels, kernel, stride, **options) -> nn.Module`. A size is an
        integer where it is square, and otherwise (height, width). A builder that also takes
        `padding` and `ceil_mode` is given them; any other layer gets a padded input. One that
        takes `return_indices` can be asked for a layer that returns (output, indices).

    Example:
        >>> import poolbench, torch
        >>> @poolbench.register("mine")
        ... def build(channels, kernel, stride, p=2):
        ...     return torch.nn.LPPool2d(p, kernel, stride)
    """
    if not isinstance(name, str) or not name or name != name.strip() or set(name) & {",", "="}:
        raise ValueError(
            f'name must be text without commas or "=", as in @register("mine"), not {name!r}'
        )
    file = Path(sys._getframe(1).f_code.co_filename)

    def add(build: AnyBuilder) -> AnyBuilder:
        if name in POOLS and name in RESERVED_NAMES:
            raise ValueError(f"name {name!r} is already registered; choose another")
        POOLS[name] = Entry(name, build, reference, file)
        return build

    return add


def create_pool(
    name: str,
    channels: int,
    kernel_size: Size,
    stride: Size | None = None,
    *,
    padding: Size = 0,
    ceil_mode: bool = False,
    dilation: Size = 1,
    return_indices: bool = False,
    **options: Any,
) -> nn.Module:
    """Build any registered pool, in place of `nn.MaxPool2d`.

    Args:
        name: A built-in pool, or one that was given to `register`.
        channels: The number of channels of its input.
        kernel_size: The size of a window. Each size is an integer or (height, width).
        stride: The distance between windows. The default is `kernel_size`.
        padding: How far the edge is repeated on each side, at most half of `kernel_size`.
        ceil_mode: Whether a last window that reaches past the padding counts, as in `max_pool2d`.
        dilation: Must be 1.
        return_indices: Whether the layer returns (output, indices), for `nn.MaxUnpool2d`.
        **options: The pool's own options, such as `taps` for "blur".

    Returns:
        A layer whose output has the shape that `nn.MaxPool2d` would give.

    Raises:
        ValueError: If the name, a size or an option is wrong, or the pool has no indices.

    Example:
        >>> import torch
        >>> pool = create_pool("blur", channels=64, kernel_size=3, stride=2, padding=1, taps=5)
        >>> pool(torch.randn(1, 64, 56, 56)).shape
        torch.Size([1, 64, 28, 28])
    """
    windows = arguments.windows(kernel_size, stride, padding, ceil_mode, dilation)
    return find_pool(name, options).create(
        arguments.positive("channels", channels), windows, options, return_indices=return_indices
    )


def find_pool(name: str, options: Mapping[str, Any]) -> Entry:
    """The pool of this name, once it is known to take these options and to need no others."""
    if name not in POOLS:
        close = get_close_matches(str(name), POOLS, 1)
        hint = f"Did you mean {close[0]}?" if close else f"The pools are {', '.join(POOLS)}."
        raise ValueError(f"{name!r} is not a pool. {hint}")
    known = POOLS[name].options
    for key in options:
        if key not in known:
            hint = f"Its options are: {', '.join(known)}." if known else "It has no options."
            raise ValueError(f"{name} has no option {key}. {hint}")
    for key, parameter in known.items():
        if parameter.default is parameter.empty and key not in options:
            raise ValueError(f"{name} needs a value for its option {key}.")
    return POOLS[name]
