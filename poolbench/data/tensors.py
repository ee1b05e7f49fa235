"""Images as the network sees them: cut into batches with no loader."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..config.schema import DataConfig
from ..errors import InputError
from ..pooling.arguments import memory_format
from .dataset import Dataset
from .rendering import channels_first, picture_of
from .resizing import Resizing

MAX_BYTES = 16 * 2**30  # of a data set that is not in the cache
MOST_COPIED = 2**25  # bytes; more are left in the cache, and read from it batch by batch
MOST_RESIZED = 2**30  # bytes; more, as for CIFAR at 224x224, are resized batch by batch
_ELEMENTS_AT_ONCE = 2**24
_LUMA = (0.299, 0.587, 0.114)


def image_shape(dataset: Dataset, config: DataConfig) -> tuple[int, ...]:
    channels, *sides = dataset.images.shape[1:]
    shape = (config.channels or channels, *(config.sides or sides))
    limits = config.train_limit, config.test_limit
    images = min(len(dataset), sum(limit or len(dataset) for limit in limits))
    if dataset.cache is None and images * math.prod(shape) > MAX_BYTES:
        raise InputError(
            f"data.size: {images:,} images of {shape[1]}x{shape[2]} take over "
            f"{MAX_BYTES // 2**30} GiB. Use a smaller size, or fewer images."
        )
    return shape


def resize(images: np.ndarray, shape: tuple[int, ...], resizing: Resizing) -> Tensor:
    """(N, C, H, W) uint8 images with the channels and size of `shape`."""
    source = torch.from_numpy(images)
    if source.shape[1:] == shape and not resizing.crop_pct:
        return source
    resized = torch.empty((len(source), *shape), dtype=torch.uint8)
    step = max(1, _ELEMENTS_AT_ONCE // max(resized.shape[1:].numel(), source.shape[1:].numel()))
    for start in range(0, len(source), step):
        pixels = images[start : start + step]
        if resizing != Resizing():  # by Pillow, whose pixels pretrained networks expect
            apply = replace(resizing, size=(shape[1], shape[2])).apply
            pictures = map(picture_of, np.moveaxis(pixels, 1, 3))
            pixels = np.stack([channels_first(apply(picture)) for picture in pictures])
        chunk = torch.from_numpy(pixels).float()
        if chunk.shape[1] > shape[0]:
            chunk = (chunk * torch.tensor(_LUMA)[:, None, None]).sum(1, keepdim=True)
        chunk = F.interpolate(chunk, shape[1:], mode="bilinear", antialias=True)
        resized[start : start + step] = chunk.round_()  # grey spreads over three channels
    return resized


@dataclass(frozen=True)
class MappedImages:
    """Rows of a data set. Indexing reads and resizes them, as a uint8 tensor."""

    read: Callable[[np.ndarray], np.ndarray]
    rows: np.ndarray
    image_shape: tuple[int, ...]
    resizing: Resizing

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, places: slice | list[int] | Tensor) -> Tensor:
        chosen = places.numpy() if isinstance(places, Tensor) else places
        return resize(self.read(self.rows[chosen]), self.image_shape, self.resizing)

    def to(self, device: torch.device) -> Tensor:
        """All of them, with no more than a piece in main memory on the way."""
        whole = torch.empty((len(self), *self.image_shape), dtype=torch.uint8, device=device)
        step = max(1, _ELEMENTS_AT_ONCE // math.prod(self.image_shape))
        for start in range(0, len(self), step):
            whole[start : start + step] = self[start : start + step]
        return whole


@dataclass(frozen=True)
class Batches:
    images: "Tensor | MappedImages"  # uint8; on the device where that leaves room to train
    labels: Tensor
    batch_size: int
    device: torch.device
    channels_last: bool
    read_masks: Callable[[np.ndarray], np.ndarray] | None = None  # by their places among these

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        rows: np.ndarray,
        shape: tuple[int, ...],
        batch_size: int,
        device: torch.device,
        layout: str,
    ) -> "Batches":
        images: Tensor | MappedImages
        labels, size = torch.from_numpy(dataset.labels[rows]), len(rows) * math.prod(shape)
        if dataset.cache or size > MOST_RESIZED:
            read = dataset.cache.read if dataset.cache else dataset.images.__getitem__
            images = MappedImages(read, rows, shape, dataset.resizing)
        else:
            images = resize(dataset.images[rows], shape, dataset.resizing)
        room = torch.cuda.mem_get_info(device)[0] // 4 if device.type == "cuda" else MOST_COPIED
        if size < room:
            images, labels = images.to(device), labels.to(device)
        masks = dataset.masks
        read_masks = (lambda places: masks.read(rows[places])) if masks else None
        return cls(images, labels, batch_size, device, layout == "channels_last", read_masks)

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        """The images of each batch, and their labels or masks."""
        return self.in_order(torch.arange(len(self)))

    def shuffled_order(self, seed: int) -> Tensor:
        return torch.randperm(len(self), generator=torch.Generator().manual_seed(seed))

    def in_order(self, order: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        images, layout = self.images, memory_format(self.channels_last)
        sent = _send(order, self.labels.device)
        for start in range(0, len(order), self.batch_size):
            rows = sent[start : start + self.batch_size]
            chosen = images.index_select(0, rows) if isinstance(images, Tensor) else images[rows]
            x = _send(chosen, self.device).to(torch.float32, memory_format=layout).div_(255)
            if self.read_masks:
                masks = self.read_masks(order[start : start + self.batch_size].numpy())
                yield x, _send(torch.from_numpy(masks), self.device).long()
            else:
                yield x, _send(self.labels.index_select(0, rows), self.device)


def _send(tensor: Tensor, device: torch.device) -> Tensor:
    """To the device. Only a copy from pinned memory is safe without waiting for it to end."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
