"""PyTorch's own pools, which the others are measured against."""

from torch import nn

from .registry import register


@register("max")
def build_max(channels: int, kernel: int, stride: int) -> nn.Module:
    return nn.MaxPool2d(kernel, stride)


@register("avg")
def build_avg(channels: int, kernel: int, stride: int) -> nn.Module:
    return nn.AvgPool2d(kernel, stride)
