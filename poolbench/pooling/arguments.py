"""Checks and geometry that all pools share."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .torch_internals import may_be_transformed

Size = int | Sequence[int]
Pair = tuple[int, int]
# A tensor, or with `return_indices` a pair of them. A union would make every caller narrow it.
Pooled = Any

DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
MAX_PIXELS = 2**31 - 1  # a position in a map is an int32


def positive(name: str, value: Any, least: int = 1) -> int:
    is_integer = isinstance(value, (int, torch.SymInt, Integral)) and not isinstance(value, bool)
    if not is_integer or value < least:
        kind = "positive" if least else "non-negative"
        raise ValueError(f"{name} must be a {kind} integer, not {value!r}")
    return value if isinstance(value, (int, torch.SymInt)) else int(value)  # type: ignore[return-value]


def pair(name: str, value: Size, least: int = 1) -> Pair:
    if type(value) is int and value >= least:  # the usual case, which every call pays for
        return value, value
    sides = value if isinstance(value, (tuple, list)) else [value]
    if len(sides) not in (1, 2):
        raise ValueError(f"{name} must be an integer or (height, width), not {value!r}")
    return positive(name, sides[0], least), positive(name, sides[-1], least)


def compact(sides: Pair) -> int | Pair:
    """One integer where both sides are equal."""
    return sides[0] if sides[0] == sides[1] else sides


class Windows(NamedTuple):
    """Where `max_pool2d` puts its windows. Each pair is (height, width)."""

    kernel: Pair
    stride: Pair
    padding: Pair = (0, 0)
    ceil_mode: bool = False

    def output_size(self, height: int, width: int) -> Pair:
        # The result takes no branch on the size, so that a traced layer is right for any size.
        kernel, stride, padding, ceil_mode = self
        down, across = height + 2 * padding[0] - kernel[0], width + 2 * padding[1] - kernel[1]
        if ceil_mode:  # the last window may reach past the padding, but must start on the map
            down = down + min(stride[0], kernel[0] - padding[0]) - 1
            across = across + min(stride[1], kernel[1] - padding[1]) - 1
        rows, columns = down // stride[0] + 1, across // stride[1] + 1
        if rows < 1 or columns < 1:
            padded = f" with padding {compact(self.padding)}" if any(self.padding) else ""
            sides = compact(kernel)
            raise ValueError(f"kernel_size {sides} is larger than the {height}x{width} map{padded}")
        return rows, columns

    def shrunk_size(self, height: int, width: int) -> Pair:
        """The output size, for a pool that takes only this size and cannot enlarge a map."""
        rows, columns = self.output_size(height, width)
        if rows > height or columns > width:
            raise ValueError(
                f"padding {compact(self.padding)} would enlarge the {height}x{width} map to"
                f" {rows}x{columns}, and this pool can only shrink it"
            )
        return rows, columns

    def margins(self, height: int, width: int) -> tuple[int, int, int, int]:
        """How far a map is extended to the left, right, top and bottom, in the order of `F.pad`."""
        after = list(self.padding)
        if self.ceil_mode:
            counts = self.output_size(height, width)
            for axis, side in enumerate((height, width)):
                reach = (counts[axis] - 1) * self.stride[axis] + self.kernel[axis]
                beyond = reach - side - 2 * self.padding[axis]
                after[axis] += (beyond + abs(beyond)) // 2  # max(beyond, 0) without a branch
        return self.padding[1], after[1], self.padding[0], after[0]

    def leave_the_map(self, height: int, width: int) -> bool:
        return self.padding != (0, 0) or (self.ceil_mode and any(self.margins(height, width)))

    def bounded_stride(self, height: int, width: int) -> Pair:
        """A stride that gives the same windows, and is small enough for 32-bit arithmetic."""
        limit = max(height + self.padding[0], width + self.padding[1])
        return min(self.stride[0], limit), min(self.stride[1], limit)

    def __str__(self) -> str:
        text = f"kernel_size={compact(self.kernel)}, stride={compact(self.stride)}"
        if any(self.padding):
            text += f", padding={compact(self.padding)}"
        return f"{text}, ceil_mode=True" if self.ceil_mode else text


def windows(
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    dilation: Size = 1,
) -> Windows:
    """Check the arguments as `max_pool2d` does."""
    kernel, margin = pair("kernel_size", kernel_size), pair("padding", padding, 0)
    has_stride = stride is not None and not (isinstance(stride, (tuple, list)) and not stride)
    if 2 * margin[0] > kernel[0] or 2 * margin[1] > kernel[1]:
        raise ValueError(f"padding {padding} must be at most half of kernel_size {kernel_size}")
    if pair("dilation", dilation) != (1, 1):
        raise ValueError(f"dilation must be 1, not {dilation}: no pool here has dilated windows")
    if not isinstance(ceil_mode, bool):
        raise ValueError(f"ceil_mode must be True or False, not {ceil_mode!r}")
    return Windows(kernel, pair("stride", stride) if has_stride else kernel, margin, ceil_mode)  # type: ignore[arg-type]


def with_indices(out: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
    """As `max_pool2d` returns them: int64, in the shape and memory format of `out`."""
    return out, dense(index.expand_as(out), out.dim() == 4 and is_channels_last(out)).long()


def check_maps(x: Tensor) -> None:
    if x.dim() not in (3, 4):
        raise ValueError(f"x must be (N, C, H, W) or (C, H, W), not {tuple(x.shape)}")
    if x.dtype not in DTYPES:
        raise ValueError(f"x must be float16, bfloat16, float32 or float64, not {x.dtype}")
    channels, height, width = x.shape[-3:]
    if channels == 0 or height == 0 or width == 0:
        raise ValueError(f"x may be empty only along the batch, but is {tuple(x.shape)}")
    if height * width > MAX_PIXELS:
        raise ValueError(f"x has maps of {height}x{width}; the limit is {MAX_PIXELS} pixels")


def is_channels_last(x: Tensor) -> bool:
    """Whether `max_pool2d` would return channels_last: strides grow from C to W to H to N."""
    (n, c, h, w), (_, channels, height, width) = x.stride(), x.shape
    if not 0 < c * channels <= w or w * width > h or h * height > n:
        return False
    return bool(h * height != c)


def memory_format(channels_last: bool) -> torch.memory_format:
    return torch.channels_last if channels_last else torch.contiguous_format


def dense(x: Tensor, channels_last: bool) -> Tensor:
    if channels_last and may_be_transformed():  # since `vmap` refuses that memory format
        return x.movedim(1, 3).contiguous().movedim(3, 1)
    return x.contiguous(memory_format=memory_format(channels_last))
