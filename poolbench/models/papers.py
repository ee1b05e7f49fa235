"""The two papers' networks, which have the pool under test once."""

from torch import Tensor, nn

from ..config.schema import ModelConfig
from ..results.spec import Pool
from ..seeding import seed_globally
from .base import Network, initialise, make_head


class PaperNetwork(Network):
    trains_on_one_image = True

    def __init__(
        self, config: ModelConfig, pool: Pool, image_shape: tuple[int, ...], classes: int, seed: int
    ) -> None:
        super().__init__()
        widths, channels = config.widths, image_shape[0]
        height, width = pool.windows.output_size(*image_shape[1:])
        if config.name == "two-conv":  # Jubair
            self.stem = _block(channels, widths[0], convolutions=1)
            blocks = [_block(widths[0], widths[1], convolutions=1)]
        else:  # Otsuzuki et al.
            self.stem = _block(channels, widths[0], convolutions=2)
            blocks = [
                _block(*widths[i : i + 2], convolutions=2).append(nn.MaxPool2d(2)) for i in (0, 1)
            ]
            height, width = height // 4, width // 4
        self.blocks, self.channels = nn.Sequential(*blocks), widths[-1]
        self.head = make_head(widths[-1] * height * width, config, classes)

        initialise(self, config, seed)
        seed_globally(seed, "weights", "pool")
        self.pool = pool.build(widths[0])
        self.stem[0].requires_grad_(not config.freeze_first)

    def forward(self, x: Tensor) -> Tensor:
        maps = self.blocks(self.pool(self.stem(self.normalize(x))))
        # Equal to maps.flatten(1), whose gradient would be NCHW and slow the ReLU before it.
        pixels = maps.permute(0, 2, 3, 1).flatten(1).unflatten(1, (-1, self.channels))
        return self.head(pixels.transpose(1, 2).flatten(1))

    @property
    def pools(self) -> list[nn.Module]:
        return [self.pool]

    @property
    def shown_layers(self) -> dict[nn.Module, str]:
        captions = {nn.ReLU: "convolution", nn.MaxPool2d: "max pool"}
        layers = [*self.stem.modules(), *self.blocks.modules()]
        return {layer: captions[type(layer)] for layer in layers if type(layer) in captions}


def _block(channels: int, width: int, *, convolutions: int) -> nn.Sequential:
    block = nn.Sequential()
    for inputs in [channels, width][:convolutions]:
        block.extend([nn.Conv2d(inputs, width, 3, padding=1), nn.ReLU(inplace=True)])
    return block
