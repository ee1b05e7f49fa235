"""What every reader returns."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    images: np.ndarray  # (N, C, H, W) uint8, as stored
    labels: np.ndarray  # (N,) int64, places in `classes`
    ids: np.ndarray  # (N,) text that names an image whatever the split
    classes: list[str]
    is_test: np.ndarray | None = None  # (N,) bool, where the data comes with a test set
    credit: str | None = None

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def hash(self) -> str:
        own_test = 0 if self.is_test is None else int(self.is_test.sum())
        return hashlib.sha256(f"{self.hash_of(slice(None))} {own_test}".encode()).hexdigest()

    def hash_of(self, rows: np.ndarray | slice) -> str:
        """Of the content alone: a copy elsewhere, or gzipped, is the same data."""
        images = np.ascontiguousarray(self.images[rows])
        state = hashlib.sha256(json.dumps([images.shape, self.classes]).encode())
        state.update(images.data)
        state.update(self.labels[rows].astype("<i8").tobytes())
        return state.hexdigest()
