"""Small pictures with masks."""

from pathlib import Path

import numpy as np
from PIL import Image


def boxes(seed, classes=3):
    """A 16x24 picture whose strongest colour at each pixel is its class, and its mask."""
    random, mask = np.random.default_rng(seed), np.zeros((16, 24), np.uint8)
    for value in range(1, classes):
        top, left = random.integers(0, (10, 15))
        mask[top : top + 6, left : left + 9] = value
    picture = 130 * np.eye(3)[mask] + random.integers(0, 120, (16, 24, 3))
    return picture.astype(np.uint8), mask


def write_pairs(
    root, seeds, picture="images/{}.png", mask="masks/{}.png", encode=Image.fromarray, classes=3
):
    """Returns the masks. `encode` makes a Pillow image of one."""
    pairs = [boxes(seed, classes) for seed in seeds]
    for seed, (pixels, values) in zip(seeds, pairs, strict=True):
        for name, image in (picture, Image.fromarray(pixels)), (mask, encode(values)):
            path = Path(root, name.format(seed))
            path.parent.mkdir(parents=True, exist_ok=True)
            image.save(path)
    return np.stack([values for _, values in pairs])
