"""The forward and backward pass of one batch, eagerly or as a CUDA graph."""

from dataclasses import dataclass
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from ..config.schema import TrainConfig
from ..devices import autocast
from ..models.base import Network


def forward_and_backward(
    network: Network, config: TrainConfig, x: Tensor, labels: Tensor
) -> Tensor:
    """Adds to the gradients, and returns the scores: (batch, classes)."""
    with autocast(x.device, config.precision):
        scores: Tensor = network(x)
        loss = F.cross_entropy(scores, labels, label_smoothing=config.label_smoothing)
    loss.backward()
    return scores.detach()


def has_room_for_graph(device: torch.device) -> bool:
    """A graph keeps its own copy of a step's memory. Ask after an eager step."""
    if device.type != "cuda":
        return False
    return torch.cuda.memory_reserved(device) < torch.cuda.mem_get_info(device)[0] // 4


@dataclass(frozen=True)
class StepGraph:
    """`forward_and_backward` for batches of one shape, with the same numbers and one launch.

    The optimizer stays outside, since its rate changes from step to step.
    """

    graph: torch.cuda.CUDAGraph
    x: Tensor
    labels: Tensor
    scores: Tensor
    gradients: dict[Tensor, Tensor | None]

    @classmethod
    def capture(
        cls, network: Network, config: TrainConfig, x: Tensor, labels: Tensor
    ) -> "StepGraph":
        """It runs nothing, so no weight, statistic or generator moves."""
        graph, x, labels = torch.cuda.CUDAGraph(), x.clone(), labels.clone()
        for generator in network.dropout_generators(x.device).values():
            graph.register_generator_state(generator)
        network.train().zero_grad()
        # PyTorch's default stream for this belongs to the first GPU that captured.
        with torch.cuda.graph(graph, stream=_capture_stream(x.device)):
            scores = forward_and_backward(network, config, x, labels)
        gradients: dict[Tensor, Tensor | None] = {p: p.grad for p in network.parameters()}
        return cls(graph, x, labels, scores, gradients)

    def replay(self, x: Tensor, labels: Tensor) -> Tensor:
        """Sets the gradients, and returns the scores."""
        self.x.copy_(x)
        self.labels.copy_(labels)
        self.graph.replay()
        for parameter, gradient in self.gradients.items():
            parameter.grad = gradient
        return self.scores.clone()


@cache
def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    """One for all runs, since cuBLAS keeps a workspace for each stream."""
    return torch.cuda.Stream(device)
