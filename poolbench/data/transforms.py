"""Shifts, deformations and augmentation of a batch. Borders are padded by reflection."""

import torch
import torch.nn.functional as F
from torch import Tensor


def shift(x: Tensor, offsets: Tensor) -> Tensor:
    """Move each image of (N, C, H, W) down and right by its (N, 2) whole pixels."""
    moved = x
    for axis, offset in zip((2, 3), offsets.T, strict=True):
        side = x.shape[axis]
        places = (torch.arange(side, device=x.device) - offset[:, None]) % (2 * side)
        places = torch.minimum(places, 2 * side - 1 - places)  # (N, side)
        moved = moved.gather(axis, places[:, None].unsqueeze(5 - axis).expand(x.shape))
    return _laid_out_as(x, moved)


def deform(x: Tensor, knots: Tensor, strength: float) -> Tensor:
    """Displace pixels by the smooth field through `knots`, (N, 2, rows, columns).

    The field has no mean, which would be a shift. Its root mean square is `strength` of the side.
    """
    height, width = x.shape[2:]
    field = F.interpolate(knots, (height, width), mode="bicubic", align_corners=True)
    field = field - field.mean((2, 3), keepdim=True)
    field = field / field.square().sum(1, keepdim=True).mean((2, 3), keepdim=True).sqrt()
    # A side spans -1 to 1.
    centres = [(2 * torch.arange(side, device=x.device) + 1) / side - 1 for side in (width, height)]
    grid = torch.stack(torch.meshgrid(centres, indexing="xy")) + 2 * strength * field
    # Bicubic, since bilinear sampling blurs, and a texture would lose more to that than to moving.
    moved = F.grid_sample(x, grid.movedim(1, 3), "bicubic", "reflection", align_corners=False)
    return _laid_out_as(x, moved.clamp_(0, 1))


def augment(x: Tensor, flip: bool, crop: int, generator: torch.Generator) -> Tensor:
    """Mirror half of the images, and cut each from itself padded by `crop` pixels."""
    if flip:
        mirrored = torch.rand(len(x), 1, 1, 1, generator=generator, device=x.device) < 0.5
        x = _laid_out_as(x, torch.where(mirrored, x.flip(3), x))
    if crop:
        offsets = torch.randint(-crop, crop + 1, (len(x), 2), generator=generator, device=x.device)
        x = shift(x, offsets)
    return x


def random_resized_crop(
    x: Tensor, least_area: float, generator: torch.Generator, mode: str = "bilinear"
) -> Tensor:
    """Cut a part with an aspect ratio from 3/4 to 4/3 out of each image, and resize it back."""
    area, ratio, across, down = torch.rand(4, len(x), generator=generator, device=x.device)
    area, ratio = least_area + (1 - least_area) * area, (4 / 3) ** (2 * ratio - 1)
    width = (area * ratio).sqrt().clamp(min=area).clamp(max=1)  # so that the part fits
    height, zero = area / width, torch.zeros_like(area)
    to_x = torch.stack([width, zero, (1 - width) * (2 * across - 1)], 1)
    to_y = torch.stack([zero, height, (1 - height) * (2 * down - 1)], 1)
    grid = F.affine_grid(torch.stack([to_x, to_y], 1), [*x.shape], align_corners=False)
    return _laid_out_as(x, F.grid_sample(x, grid, mode, "border", align_corners=False))


def _laid_out_as(x: Tensor, values: Tensor) -> Tensor:
    return torch.empty_like(x).copy_(values)
