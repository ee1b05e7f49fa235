"""New picture files as the input of a trained network."""

from pathlib import Path

import torch
from torch import Tensor

from ..config.schema import DataConfig
from ..errors import InputError
from ..results.rendering import Rendering
from .decoding import decode_pictures, import_pillow_plugins, tolerant_pillow
from .resizing import Resizing
from .tensors import resize


def read_pictures(
    paths: list[Path], config: DataConfig, shape: tuple[int, ...], rendering: Rendering
) -> Tensor:
    """(N, *shape) floats from 0 to 1."""
    if not paths:
        raise InputError("files: the list is empty. Give one or more picture files.")
    size = shape[1], shape[2]
    resizing = Resizing(size, config.interpolation, config.crop_pct, config.crop_mode, config.fill)
    import_pillow_plugins(map(str, paths))
    try:
        with tolerant_pillow():
            decoded = decode_pictures(lambda: paths, len(paths), resizing, rendering)
            images = [resize(one.pixels[None].copy(), shape, Resizing()) for one in decoded.images]
    except InputError as error:
        raise InputError(str(error).replace("data.source", "files", 1)) from None
    return torch.cat(images) / 255
