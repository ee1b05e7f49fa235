"""The backward of both operators on a CPU."""

import torch
from torch import Tensor

from ..arguments import Windows
from ..cpu.launch import Fixed, count_parts, in_float32, inlined, launch, share
from ..cpu.memory import at, clear, copy, first_channel, load_first, store_first
from ..cpu.pages import ask_for_huge_pages
from ..cpu.vectors import LANES, Pointer, where

UNROLLED = 5
MOST_COVERING = 9  # of windows over one pixel; with more, scattering is less work than collecting


@inlined
def scatter_kernel(
    part: int,
    parts: int,
    grad: Pointer,
    index: Pointer,
    grad_x: Pointer,
    batch: int,
    channels: int,
    pixels: int,
    outputs: int,
    channels_last: int,
    shared_index: int,
) -> None:
    # A task is one block of memory, cleared just before use so that it is still in cache.
    tasks, depth = (batch, channels) if channels_last else (batch * channels, 1)
    for task in range(*share(tasks, part, parts)):
        source, target = at(grad, task * outputs * depth), at(grad_x, task * pixels * depth)
        clear(target, pixels * depth)
        if not shared_index:
            positions = at(index, task * outputs * depth)
            for output in range(outputs):
                for channel in range(depth):
                    cell = output * depth + channel
                    target[positions[cell] * depth + channel] += source[cell]
        elif channels_last:
            for output in range(outputs):
                pixel = at(target, index[task * outputs + output] * depth)
                copy(at(source, output * depth), pixel, depth)
        else:
            positions = at(index, task // channels * outputs)
            for output in range(outputs):
                target[positions[output]] = source[output]


@inlined
def covering(position: int, kernel: int, stride: int, padding: int, count: int) -> tuple[int, int]:
    """The range of the windows that hold this row or column."""
    first = max(position + padding - kernel + stride, 0) // stride
    return first, min((position + padding) // stride + 1, count)


@inlined
def collect_kernel(
    part: int,
    parts: int,
    grad: Pointer,
    index: Pointer,
    grad_x: Pointer,
    batch: int,
    channels: int,
    height: int,
    width: int,
    out_height: int,
    out_width: int,
    kernel_y: int,
    kernel_x: int,
    stride_y: int,
    stride_x: int,
    pad_y: int,
    pad_x: int,
    is_narrow: int,
) -> None:
    """For channels_last: each pixel sums the windows that took it, and is written once."""
    for task in range(*share(batch * height, part, parts)):
        n, y = task // height, task % height
        top, bottom = covering(y, kernel_y, stride_y, pad_y, out_height)
        for x in range(width):
            left, right = covering(x, kernel_x, stride_x, pad_x, out_width)
            for lane in range(0, channels, LANES):
                count, channel = channels if is_narrow else LANES, first_channel(lane, channels)
                total = load_first(grad, 0, 0)
                for down in range(-(-kernel_y // stride_y)):
                    for across in range(-(-kernel_x // stride_x)):
                        if top + down < bottom and left + across < right:
                            output = (n * out_height + top + down) * out_width + left + across
                            cell = output * channels + channel
                            took = load_first(index, cell, count) == y * width + x
                            total = total + where(took, load_first(grad, cell, count), 0)
                store_first(grad_x, (task * width + x) * channels + channel, count, total)


def scatter(
    grad: Tensor, index: Tensor, grad_x: Tensor, channels_last: bool, windows: Windows | None
) -> None:
    _backward(grad, grad_x, index, channels_last, windows)


def _backward(
    grad: Tensor, grad_x: Tensor, index: Tensor, channels_last: bool, windows: Windows | None
) -> None:
    batch, channels, height, width = grad_x.shape
    collects = channels_last and windows and _most_covering(windows) <= MOST_COVERING
    adds_scalars = windows and not collects
    if grad.dtype == torch.float16 or (grad.dtype == torch.bfloat16 and adds_scalars):
        return in_float32(_backward, grad, grad_x, index, channels_last, windows)
    ask_for_huge_pages(grad_x)
    if windows and collects:
        kernel, tasks = collect_kernel, batch * height
        steps: tuple[int, ...] = (
            *windows.kernel,
            *windows.bounded_stride(height, width),
            *windows.padding,
        )
        if max(steps) <= UNROLLED:  # a division by a constant is far cheaper
            steps = tuple(map(Fixed, steps))
        sizes = (*grad_x.shape, *grad.shape[2:], *steps, Fixed(channels < LANES))
    else:
        kernel, tasks = scatter_kernel, batch if channels_last else batch * channels
        areas = height * width, grad.shape[2] * grad.shape[3]
        sizes = (batch, channels, *areas, Fixed(channels_last), Fixed(windows is None))
    launch(kernel, count_parts(tasks, grad_x.numel()), (grad, index, grad_x), sizes)


def _most_covering(windows: Windows) -> int:
    (rows, columns), (down, across) = windows.kernel, windows.stride
    return -(-rows // down) * -(-columns // across)
