"""The forward and backward pass of one batch, eagerly or as a CUDA graph."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import torch
from torch import Tensor

from ..config.schema import TrainConfig
from ..devices import autocast
from ..models.base import Network


def forward_and_backward(
    network: Network, config: TrainConfig, x: Tensor, targets: Tensor
) -> tuple[Tensor, Tensor]:
    """Sets the gradients, and returns the batch's records and losses."""
    objective = network.objective
    with autocast(x.device, config.precision):
        outputs = network(x)
        loss = objective.loss(outputs, targets, config.label_smoothing)
    network.zero_grad()
    loss.backward()
    outputs = outputs.detach()
    return objective.record(outputs, targets), objective.item_losses(outputs, targets)


@dataclass(frozen=True)
class StepGraph:
    """`forward_and_backward` for batches of one shape, with the same numbers and one launch.

    The optimizer stays outside, since its rate changes from step to step.
    """

    graph: torch.cuda.CUDAGraph
    x: Tensor
    targets: Tensor
    results: tuple[Tensor, Tensor]
    gradients: dict[Tensor, Tensor | None]

    @classmethod
    def capture(
        cls, network: Network, config: TrainConfig, x: Tensor, targets: Tensor
    ) -> Self | None:
        """It runs nothing, so no weight, statistic or generator moves. Call it after an eager step.

        None without room for the graph's own copy of a step's memory.
        """
        if torch.cuda.memory_reserved(x.device) > torch.cuda.mem_get_info(x.device)[0] // 4:
            return None
        graph, x, targets = torch.cuda.CUDAGraph(), x.clone(), targets.clone()
        for generator in network.dropout_generators(x.device).values():
            graph.register_generator_state(generator)
        with torch.cuda.graph(graph, stream=_capture_stream(x.device)):
            results = forward_and_backward(network.train(), config, x, targets)
        return cls(graph, x, targets, results, {p: p.grad for p in network.parameters()})

    def replay(self, x: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The next replay overwrites what this returns."""
        self.x.copy_(x)
        self.targets.copy_(targets)
        self.graph.replay()
        for parameter, gradient in self.gradients.items():
            parameter.grad = gradient
        return self.results


@cache
def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    """One for all runs, since cuBLAS keeps a workspace for each stream.

    PyTorch's default stream for this belongs to the first GPU that captured.
    """
    return torch.cuda.Stream(device)
