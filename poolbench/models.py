"""The two papers' networks. Each takes the pool under test from a factory."""

from collections import OrderedDict
from collections.abc import Callable

import torch
from torch import Tensor, nn

from .config.schema import ModelConfig
from .errors import InputError
from .pooling.arguments import pooled_size
from .pools import Pool
from .seeding import seed_globally, stream_seed

PoolFactory = Callable[[int], nn.Module]  # from the number of channels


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


class Network(nn.Module):
    def __init__(
        self,
        config: ModelConfig,
        make_pool: PoolFactory,
        channels: int,
        pooled: tuple[int, int],
        classes: int,
        seed: int,
    ) -> None:
        super().__init__()
        widths, (height, width) = config.widths, pooled
        if config.name == "two-conv":  # Jubair
            self.stem = _block(channels, widths[0], convolutions=1)
            blocks = [_block(widths[0], widths[1], convolutions=1)]
        else:  # Otsuzuki et al.
            self.stem = _block(channels, widths[0], convolutions=2)
            blocks = [
                _block(*widths[i : i + 2], convolutions=2).append(nn.MaxPool2d(2)) for i in (0, 1)
            ]
            height, width = height // 4, width // 4
        self.blocks = nn.Sequential(*blocks)
        self.head = _head(widths[-1] * height * width, config, classes)

        # Seeded by name, so that a layer starts the same whatever is built before it.
        for name, layer in self.named_modules():
            if isinstance(layer, (nn.Conv2d, nn.Linear)):
                seed_globally(seed, "weights", name)
                layer.reset_parameters()
            if isinstance(layer, nn.Conv2d) and config.init == "he":
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        seed_globally(seed, "weights", "pool")
        self.pool = make_pool(widths[0])
        self.stem[0].requires_grad_(not config.freeze_first)

    def forward(self, x: Tensor) -> Tensor:  # (N, C, H, W) -> (N, classes)
        return self.head(self.blocks(self.pool(self.stem(x))).flatten(1))

    def start_epoch(self, seed: int, epoch: int, device: torch.device) -> None:
        seed_globally(seed, "pool", epoch)
        for name, layer in self.named_modules():
            if isinstance(layer, PairedDropout):
                layer.generator = torch.Generator(device)
                layer.generator.manual_seed(stream_seed(seed, "dropout", name, epoch))


def _block(channels: int, width: int, *, convolutions: int) -> nn.Sequential:
    block = nn.Sequential()
    for inputs in [channels, width][:convolutions]:
        block.extend([nn.Conv2d(inputs, width, 3, padding=1), nn.ReLU(inplace=True)])
    return block


def _head(features: int, config: ModelConfig, classes: int) -> nn.Sequential:
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    for number, width in enumerate([*config.hidden, classes]):
        if number:
            layers[f"relu{number}"] = nn.ReLU(inplace=True)
        if config.dropout:
            layers[f"dropout{number}"] = PairedDropout(config.dropout)
        layers[f"linear{number}"] = nn.Linear(features, width)
        features = width
    return nn.Sequential(layers)


def build_network(
    config: ModelConfig, pool: Pool, image_shape: tuple[int, ...], classes: int, seed: int
) -> Network:
    channels, height, width = image_shape
    pooled = pooled_size(height, width, pool.kernel, pool.stride)
    return Network(config, pool.build, channels, pooled, classes, seed)


def pool_input_shape(config: ModelConfig, image_shape: tuple[int, ...]) -> tuple[int, ...]:
    return (config.widths[0], *image_shape[1:])


def check_fits(config: ModelConfig, pool: Pool, image_shape: tuple[int, ...]) -> None:
    height, width = pooled_size(image_shape[1], image_shape[2], pool.kernel, pool.stride)
    if config.name == "three-block" and min(height, width) < 4:
        raise InputError(
            f"data.size: {pool.label} leaves {height}x{width} maps, and three-block needs 4x4. "
            f"Use a size of at least {pool.kernel + 3 * pool.stride}, or a smaller model.kernel."
        )
