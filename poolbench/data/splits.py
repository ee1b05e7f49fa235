"""Stratified splits: one test set for all seeds, and one validation set for all pools of a seed."""

from dataclasses import dataclass

import numpy as np

from ..config.schema import DataConfig
from ..errors import InputError
from ..seeding import stream_seed
from .dataset import Dataset


@dataclass(frozen=True)
class Splits:
    """Rows of a data set, in ascending order."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def split(dataset: Dataset, config: DataConfig, seed: int) -> Splits:
    def take(
        rows: np.ndarray, count: int | None, *stream: int | str
    ) -> tuple[np.ndarray, np.ndarray]:
        return _take(rows, dataset.labels[rows], count, stream_seed(config.split_seed, *stream))

    rows = np.arange(len(dataset))
    if dataset.is_test is None:
        test, rest = take(rows, max(1, round(config.test * len(rows))), "test")
    else:
        test, rest = rows[dataset.is_test], rows[~dataset.is_test]
    test, _ = take(test, config.test_limit, "test_limit")
    rest, _ = take(rest, config.train_limit, "train_limit")
    held_out = max(1, round(config.validation * len(rest))) if config.validation else 0
    validation, train = take(rest, held_out, "validation", seed)

    if len(np.unique(dataset.labels[train])) < 2:
        raise InputError(
            f"data: {dataset.name} leaves {len(train)} training image(s), of fewer than "
            "two classes. Use more data, or lower data.test and data.validation."
        )
    return Splits(train, validation, test)


def _take(
    rows: np.ndarray, labels: np.ndarray, count: int | None, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """`count` of the rows with the classes in proportion, and the others."""
    if count is None:
        return rows, rows[:0]
    # RandomState's stream is frozen, so a stored run finds its test set with any later NumPy.
    order = np.random.RandomState(seed).permutation(len(rows))
    place = np.empty(len(rows))  # how far through its class each row comes, from 0 to 1
    for label in np.unique(labels):
        members = np.flatnonzero(labels[order] == label)
        place[members] = (np.arange(len(members)) + 0.5) / len(members)
    ranked = rows[order[np.argsort(place, kind="stable")]]
    return np.sort(ranked[:count]), np.sort(ranked[count:])
