"""The normalisation of a network's input, as a module."""

from typing import Any

import torch
from torch import Tensor, nn

from ..pooling.containers import KeepsKeys


class Normalize(nn.Module):
    """Subtracts `mean` from each channel, and divides by `std`. Neither is in the state dict."""

    def __init__(self, mean: list[float], std: list[float]) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.tensor(mean)[:, None, None], persistent=False)
        self.std = nn.Buffer(torch.tensor(std)[:, None, None], persistent=False)
        self.description = f"mean={mean}, std={std}"

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.std

    def extra_repr(self) -> str:
        return self.description


class Normalized(KeepsKeys):
    """`normalize` and then `network`, with the state-dict keys of `network` alone."""

    main = "network"

    def __init__(self, normalize: nn.Module, network: nn.Module) -> None:
        super().__init__()
        self.normalize, self.network, self.training = normalize, network, network.training

    def forward(self, x: Tensor) -> Tensor:
        return main_output(self.network(self.normalize(x)))


def main_output(outputs: Any) -> Tensor:
    """torchvision's segmentation models return a dict."""
    return outputs["out"] if isinstance(outputs, dict) and "out" in outputs else outputs
