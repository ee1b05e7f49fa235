"""The base class of the published pools, and the checks of their options."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, fx

from .. import arguments
from ..arguments import Pair, Pooled, Windows, dense, with_indices
from ..tracing import TracedAsLeaf


class PublishedPool(TracedAsLeaf):
    """Returns the size, dtype and memory format that `max_pool2d` would.

    Args:
        channels: The number of channels of the input.
        windows: The sizes that `nn.MaxPool2d` takes. Padding repeats the edge.
    """

    uses_only_output_size = False
    fused_on: tuple[str, ...] = ()  # the devices on which compiled kernels do all its work
    backend = "auto"  # or "reference", for plain PyTorch
    return_indices = False

    def __init__(self, channels: int, windows: Windows) -> None:
        super().__init__()
        self.windows, self.kernel, self.stride = windows, windows.kernel, windows.stride

    def forward(self, x: Tensor) -> Pooled:
        if isinstance(x, fx.Proxy):
            return self.record_call(x)
        arguments.check_maps(x)
        if x.dim() == 3:
            batch = self.forward(x[None])
            return (batch[0][0], batch[1][0]) if self.return_indices else batch[0]
        measure = (
            self.windows.shrunk_size if self.uses_only_output_size else self.windows.output_size
        )
        pooled = self.pool(x, measure(x.shape[2], x.shape[3]))
        out = pooled[0] if self.return_indices else pooled
        out = dense(out.to(x.dtype), arguments.is_channels_last(x))
        return with_indices(out, pooled[1]) if self.return_indices else out

    def pool(self, x: Tensor, size: Pair) -> Pooled:
        """(N, C, H, W) -> (N, C, *size), and with `return_indices` the positions too."""
        raise NotImplementedError

    def extra_repr(self) -> str:
        return str(self.windows)


def unfused(pool: Callable[..., PublishedPool]) -> Callable[..., PublishedPool]:
    """A builder of the pool that uses no compiled kernel."""

    def build(channels: int, windows: Windows, **options: Any) -> PublishedPool:
        layer = pool(channels, windows, **options)
        layer.backend = "reference"
        return layer

    return build


def number(name: str, value: Any, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not low <= value <= high:
        raise ValueError(f"{name} must be a number from {low} to {high}, not {value!r}")
    return float(value)


def integer(name: str, value: Any, allowed: range) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value not in allowed:
        raise ValueError(
            f"{name} must be one of {allowed[0]}, {allowed[1]}, ... {allowed[-1]}, not {value!r}"
        )
    return value
