"""A few steps of a run's network on noise, to foresee its memory and its speed."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..devices import autocast, prepare
from ..models import build_network
from ..models.base import Network
from ..pooling.arguments import memory_format
from ..results.spec import RunSpec
from ..stopwatch import Stopwatch

STEP_SECONDS = 0.15  # the batch grows until a step takes this long
FEW = 2  # images, the fewest that batch norm takes


@dataclass(frozen=True)
class TrialSteps:
    spec: RunSpec
    image_shape: tuple[int, ...]
    classes: int
    batch: int

    def sizes(self) -> tuple[int, int]:
        """The bytes of the weights, and of the maps that a step saves for backward."""
        network, saved = self._network("cpu"), {}

        def note(tensor: Tensor) -> Tensor:
            saved[tensor.data_ptr()] = tensor.nbytes
            return tensor.detach()

        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            network.train()(self._images(FEW, "cpu"))
        weights = {weight.data_ptr(): weight.nbytes for weight in network.parameters()}
        maps = sum(size for address, size in saved.items() if address not in weights)
        return sum(weights.values()), maps * self.batch // FEW

    def seconds_an_image(self) -> tuple[float, float]:
        """To train on it, and to predict it."""
        spec = self.spec
        device, network = prepare(spec.device, spec.train.precision), self._network(spec.device)

        def timed(images: int, training: bool) -> float:
            x = self._images(images, spec.device)
            # Other programs lengthen the wall time, and several threads the CPU time.
            seconds = []
            for _ in range(2):  # as the first call may compile and allocate
                with Stopwatch(device, cpu_time=True) as cpu, Stopwatch(device) as wall:
                    with torch.set_grad_enabled(training), autocast(device, spec.train.precision):
                        scores = network.train(training)(x)
                    if training:
                        scores.sum().backward()
                seconds += [cpu.seconds() or math.inf, wall.seconds()]  # Windows counts in ticks
            return min(seconds) / images

        images = FEW
        while (each := timed(images, True)) * images < STEP_SECONDS and images < self.batch:
            images = min(4 * images, self.batch)
        return each, timed(images, False)

    def _network(self, device: str) -> Network:
        network = build_network(self.spec.model, self.spec.pool, self.image_shape, self.classes, 0)
        return network.to(device, memory_format=self._layout)  # type: ignore[call-overload]

    def _images(self, count: int, device: str) -> Tensor:
        return torch.rand(count, *self.image_shape).to(device, memory_format=self._layout)

    @property
    def _layout(self) -> torch.memory_format:
        return memory_format(self.spec.train.layout == "channels_last")
