"""Two small networks for segmentation, with the pool under test at every downsampling.

`unet` follows "U-Net: Convolutional Networks for Biomedical Image Segmentation" (Ronneberger et
al., 2015), and joins each upsampled map with the one before its pool. `segnet` follows "SegNet"
(Badrinarayanan et al., 2017), and has no such joins: it unpools to the places that its pools chose.
"""

from collections.abc import Iterable
from itertools import pairwise, starmap

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..config.schema import ModelConfig
from ..objectives.segmentation import SEGMENTATION
from ..results.spec import Pool
from ..seeding import seed_globally
from .base import Network, initialise
from .resnet import convolution, plain_block
from .whitening import Whitening


class EncoderDecoder(Network):
    objective = SEGMENTATION

    def __init__(
        self, config: ModelConfig, pool: Pool, image_shape: tuple[int, ...], classes: int, seed: int
    ) -> None:
        super().__init__()
        widths, self.unpools = config.widths, config.name == "segnet"
        self.stem = nn.Sequential(Whitening(image_shape[0], widths[0]), nn.ReLU(inplace=True))
        self.encoder = nn.ModuleList(starmap(plain_block, pairwise(widths)))
        self.narrowing = nn.ModuleList(convolution(deep, width) for width, deep in pairwise(widths))
        # At full size, a U-Net's 3x3 convolution would take as long as the rest of the network.
        self.decoder = nn.ModuleList(
            convolution(width, width)
            if self.unpools
            else convolution(2 * width, width, 3 if level else 1)
            for level, width in enumerate(widths[:-1])
        )
        self.head = nn.Conv2d(widths[0], classes, 1)

        initialise(self, config, seed)
        self.downsampling = nn.ModuleList()
        for number, width in enumerate(widths[:-1]):
            seed_globally(seed, "weights", "pool", number)
            self.downsampling.append(pool.build(width, return_indices=self.unpools))
        if not self.unpools and any(getattr(m, "moves_grid", False) for m in self.modules()):
            raise ValueError(
                "It moves the sampling grid, so the skip connections would no longer line up. "
                "Use --model segnet, which puts each feature back in its place."
            )

    def fit_to(self, batches: Iterable[Tensor]) -> None:
        self.stem[0].fit_to(map(self.normalize, batches))  # type: ignore[operator]

    def forward(self, x: Tensor) -> Tensor:
        x, levels = self.stem(self.normalize(x)), []
        for pool, block in zip(self.downsampling, self.encoder, strict=True):
            pooled, indices = pool(x) if self.unpools else (pool(x), None)
            levels.append((x, indices))
            x = block(pooled)
        for level, (before, indices) in reversed([*enumerate(levels)]):
            x = self.narrowing[level](x)
            if indices is None:
                x = torch.cat([F.interpolate(x, before.shape[2:]).to(before.dtype), before], 1)
            else:
                x = _unpool(x, indices, before)
            x = self.decoder[level](x)
        return self.head(x)

    @property
    def pools(self) -> list[nn.Module]:
        return [] if self.unpools else list(self.downsampling)  # which then return two tensors

    @property
    def shown_layers(self) -> dict[nn.Module, str]:
        return {self.stem: "convolution", **dict.fromkeys(self.encoder, "block")}


def _unpool(x: Tensor, indices: Tensor, like: Tensor) -> Tensor:
    """As `max_unpool2d`, except that values add up where two windows chose one place."""
    values, places = (t.flatten(2).mT for t in (x, indices))  # (N, pixels, C), as in channels_last
    empty = x.new_zeros(x.shape[0], like.shape[2] * like.shape[3], x.shape[1])
    return empty.scatter_add(1, places, values).mT.unflatten(2, like.shape[2:])
