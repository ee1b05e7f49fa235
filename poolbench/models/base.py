"""What every network offers to training and to the reports."""

from collections import OrderedDict
from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn

from ..config.schema import ModelConfig
from ..objectives import Objective
from ..objectives.classification import CLASSIFICATION
from ..seeding import seed_globally, stream_seed


class Network(nn.Module):
    """From images (N, C, H, W) to scores (N, classes, ...), through the pool under test."""

    objective: Objective = CLASSIFICATION
    trains_on_one_image = False  # batch norm has no statistics to take from one

    def __init__(self) -> None:
        super().__init__()
        self.normalize: nn.Module = nn.Identity()

    @property
    def pools(self) -> list[nn.Module]:
        """Each instance of the pool under test."""
        raise NotImplementedError

    @property
    def shown_layers(self) -> dict[nn.Module, str]:
        """The other layers whose output a report shows, with their captions."""
        raise NotImplementedError

    def unwrap(self) -> nn.Module:
        """The module as a user would build it. This network must not be used afterwards."""
        return self

    def unwrapped_keys(self) -> dict[str, str]:
        """What each key of this state dict is called in the unwrapped module's."""
        return {key: key for key in self.state_dict()}

    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        self.load_state_dict(with_versions(weights, self))

    def fit_to(self, batches: Iterable[Tensor]) -> None:
        """Set the weights that are computed from training images, before the first step."""

    def start_epoch(self, seed: int, epoch: int, device: torch.device) -> None:
        seed_globally(seed, "pool", epoch)
        for name, layer in self.named_modules():
            if isinstance(layer, PairedDropout):
                layer.generator = torch.Generator(device)
                layer.generator.manual_seed(stream_seed(seed, "dropout", name, epoch))


def with_versions(weights: Mapping[str, Tensor], module: nn.Module) -> dict[str, Tensor]:
    """`weights` as a state dict of `module`. MNASNet refuses one without its layers' versions."""
    state = OrderedDict(weights)
    state._metadata = module.state_dict()._metadata  # type: ignore[attr-defined]
    return state


class PairedDropout(nn.Module):
    """Dropout with a generator of its own, so that a pool that draws numbers shifts no mask."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share
        self.generator: torch.Generator | None = None

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        kept = torch.rand(x.shape, generator=self.generator, device=x.device) >= self.share
        return x * kept / (1 - self.share)


def make_head(features: int, config: ModelConfig, classes: int) -> nn.Sequential:
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    for number, width in enumerate([*config.hidden, classes]):
        if number:
            layers[f"relu{number}"] = nn.ReLU(inplace=True)
        if config.dropout:
            layers[f"dropout{number}"] = PairedDropout(config.dropout)
        layers[f"linear{number}"] = nn.Linear(features, width)
        features = width
    return nn.Sequential(layers)


def initialise(network: nn.Module, config: ModelConfig, seed: int) -> None:
    """Seeded by name, so that a layer starts the same whatever is built before it."""
    for name, layer in network.named_modules():
        if isinstance(layer, (nn.Conv2d, nn.Linear)):
            seed_globally(seed, "weights", name)
            layer.reset_parameters()
        if isinstance(layer, nn.Conv2d) and config.init == "he":
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
