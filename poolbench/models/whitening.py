"""A first layer that whitens the images' patches, and is not trained.

After "94% on CIFAR-10 in 3.29 Seconds on a Single GPU" (Jordan, 2024).
"""

import math
from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

PIXELS = 500_000  # that the statistics are taken from
NOISE_FLOOR = 5e-4  # of the pixels' variance; directions with less are not amplified further


class Whitening(nn.Conv2d):
    """Each leading principal component of a patch, and its negative, so that a ReLU keeps both."""

    def __init__(self, channels: int, width: int) -> None:
        kernel = max(3, math.ceil(math.sqrt(width / 2 / channels)) | 1)
        super().__init__(channels, width, kernel, padding=kernel // 2, bias=False)
        self.mean = nn.Buffer(torch.zeros(channels, 1, 1))
        self.requires_grad_(False)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x - self.mean)  # before bfloat16 rounds a faint contrast away

    def fit_to(self, batches: Iterable[Tensor]) -> None:
        sample: list[Tensor] = []
        for image in (image for batch in batches for image in batch):
            sample.append(image)
            if len(sample) * image[0].numel() >= PIXELS:
                break
        x = torch.stack(sample).cpu()
        self.mean.copy_(mean := x.mean((0, 2, 3))[:, None, None])
        padding = max(0, self.kernel_size[0] - min(x.shape[2:]))
        patches = F.unfold(x - mean, self.kernel_size, 1, padding, 2).mT.flatten(0, 1).double()
        variances, directions = torch.linalg.eigh(patches.T @ patches / len(patches))
        filters = (directions / (variances + NOISE_FLOOR * variances.mean() + 1e-12).sqrt()).T
        leading = filters.flip(0).unflatten(1, self.weight.shape[1:])
        self.weight.copy_(torch.stack([leading, -leading], 1).flatten(0, 1)[: self.out_channels])
