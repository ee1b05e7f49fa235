"""A small ResNet, after "Deep Residual Learning for Image Recognition" (He et al., 2016),
and two cheaper networks without its skip connections.

No convolution has a stride: each downsampling is the pool under test.
"""

from collections.abc import Iterable
from itertools import pairwise, starmap

from torch import Tensor, nn

from ..config.schema import ModelConfig
from ..results.spec import Pool
from ..seeding import seed_globally
from .base import Network, initialise, make_head
from .whitening import Whitening


class Block(nn.Module):
    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            *_normalised(channels, width, 3), nn.ReLU(inplace=True), *_normalised(width, width, 3)
        )
        self.skip = nn.Identity() if channels == width else _normalised(channels, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return (self.branch(x) + self.skip(x)).relu_()


class ResNet(Network):
    def __init__(
        self, config: ModelConfig, pool: Pool, image_shape: tuple[int, ...], classes: int, seed: int
    ) -> None:
        super().__init__()
        widths = config.widths
        if config.name == "whitened":
            self.stem = nn.Sequential(Whitening(image_shape[0], widths[0]))
        else:
            self.stem = _normalised(image_shape[0], widths[0], 3)
            self.stem[0].requires_grad_(not config.freeze_first)
        self.stem.append(nn.ReLU(inplace=True))
        if config.name == "resnet":
            self.blocks = nn.ModuleList(Block(*pair) for pair in pairwise([widths[0], *widths]))
        else:
            self.blocks = nn.ModuleList([nn.Identity(), *starmap(plain_block, pairwise(widths))])
        self.head = make_head(widths[-1], config, classes)

        initialise(self, config, seed)
        self.downsampling = nn.ModuleList()
        for number, width in enumerate(widths[:-1]):
            seed_globally(seed, "weights", "pool", number)
            self.downsampling.append(pool.build(width))

    def fit_to(self, batches: Iterable[Tensor]) -> None:
        if isinstance(self.stem[0], Whitening):
            self.stem[0].fit_to(map(self.normalize, batches))

    def forward(self, x: Tensor) -> Tensor:
        first, *others = self.blocks
        x = first(self.stem(self.normalize(x)))
        for pool, block in zip(self.downsampling, others, strict=True):
            # Before the branches part: pooled apart, they would keep different pixels to add up.
            x = block(pool(x))
        # Equal to x.mean((2, 3)), whose gradient would be NCHW and slow the ReLU before it.
        return self.head(x.permute(0, 2, 3, 1).flatten(1, 2).mean(1))

    @property
    def pools(self) -> list[nn.Module]:
        return list(self.downsampling)

    @property
    def shown_layers(self) -> dict[nn.Module, str]:
        blocks = [block for block in self.blocks if not isinstance(block, nn.Identity)]
        return {self.stem: "convolution", **dict.fromkeys(blocks, "block")}


def plain_block(channels: int, width: int) -> nn.Sequential:
    return convolution(channels, width) + convolution(width, width)


def convolution(channels: int, width: int, kernel: int = 3) -> nn.Sequential:
    return _normalised(channels, width, kernel).append(nn.ReLU(inplace=True))


def _normalised(channels: int, width: int, kernel: int) -> nn.Sequential:
    layer = nn.Conv2d(channels, width, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(width))
