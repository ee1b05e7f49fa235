"""Stratified splits: one test set for all seeds, and one validation set for all pools of a seed."""

from dataclasses import dataclass

import numpy as np

from ..config.schema import DataConfig
from ..errors import InputError
from ..seeding import stream_seed
from .dataset import Dataset
from .groups import Groups


@dataclass(frozen=True)
class Splits:
    """Rows of a data set, in ascending order."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    own: list[str]  # of validation and test, those that came with the data

    def untrained(self, dataset: Dataset) -> list[str]:
        """The classes with test images, and none to train on."""
        labels = np.setdiff1d(dataset.labels[self.test], dataset.labels[self.train])
        return [dataset.classes[label] for label in labels]


def split(dataset: Dataset, config: DataConfig, seed: int, fold: int | None = None) -> Splits:
    rows, related = np.arange(len(dataset)), dataset.related

    def take(rows: np.ndarray, count: int | None, purpose: str, *stream: int) -> np.ndarray:
        if count is None:
            return rows
        # A limit only drops images, and so may cut through a group.
        firsts = dataset.originals if purpose.endswith("limit") else related
        rank = _rank(dataset.labels, firsts[rows], stream_seed(config.split_seed, purpose, *stream))
        if dataset.groups:  # a very large one, such as the patient "unknown", is left for training
            rank += len(rows) * (np.bincount(rank)[rank] > 2 * count)
        return rows[rank <= np.sort(rank)[:count][-1]] if count and len(rows) else rows[:0]

    def without(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Neither copies nor a group lie on both sides of a split."""
        return np.asarray(rows[~np.isin(related[rows], related[others])])

    own_validation = None if config.folds or config.test_last else dataset.own_validation
    _check_nothing_is_ignored(dataset, config, own_validation is not None)
    _check_groups_can_be_split(dataset)
    given_validation = rows[:0] if own_validation is None else rows[own_validation]
    others = without(rows, given_validation)
    if config.folds:
        test = rows[_folds(dataset, config) == fold]
    elif config.test_last:
        members = [rows[dataset.labels == label] for label in np.unique(dataset.labels)]
        test = np.sort(np.concatenate([of_class[-config.test_last :] for of_class in members]))
    elif dataset.own_test is not None:
        test = rows[dataset.own_test]
    else:
        test = take(others, max(1, round(config.test * len(others))), "test")
    given_validation, rest = without(given_validation, test), without(others, test)
    test = take(test, config.test_limit, "test_limit")

    limit = config.train_limit
    if len(given_validation) and config.validation:
        available = len(given_validation) + len(rest)
        share = max(1, round(limit * len(given_validation) / available)) if limit else None
        validation = take(given_validation, share, "validation_limit")
        rest = take(rest, limit and max(0, limit - len(validation)), "train_limit")
    else:
        rest = take(rest, limit, "train_limit")
        held_out = max(1, round(config.validation * len(rest))) if config.validation else 0
        validation = take(rest, held_out, "validation", seed)
    train = np.setdiff1d(rest, validation)

    if len(train if dataset.masks else np.unique(dataset.labels[train])) < 2 or not len(test):
        raise InputError(
            f"data: {dataset.name} leaves {len(test)} image(s) for testing and {len(train)} for "
            f"training, of {len(np.unique(dataset.labels[train]))} class(es). Training needs two "
            "classes, and testing an image: use more data, or hold out less."
            + (f" {_about_groups(dataset.groups)}" if dataset.groups else "")
        )
    is_own = {
        "validation": len(given_validation) and config.validation,
        "test": dataset.own_test is not None and not config.folds and not config.test_last,
    }
    return Splits(train, validation, test, [part for part in is_own if is_own[part]])


def _check_nothing_is_ignored(dataset: Dataset, config: DataConfig, has_validation: bool) -> None:
    usual = DataConfig()
    is_decided = config.test_last or dataset.own_test is not None
    if is_decided and not config.folds and config.test != usual.test:
        decider = "data.test_last" if config.test_last else f"{dataset.name}'s own test set"
        raise InputError(
            f"data.test: {config.test} would be ignored, since {decider} decides. "
            f"Leave it at {usual.test}, or use data.folds or data.test_limit."
        )
    if has_validation and config.validation not in (0, usual.validation):
        raise InputError(
            f"data.validation: {config.validation} would be ignored, since {dataset.name} has its "
            f"own validation set. Set it to {usual.validation} to use that, or to 0 for none."
        )


def _check_groups_can_be_split(dataset: Dataset) -> None:
    if not dataset.groups:
        return
    labels = np.unique(np.stack([dataset.labels, dataset.related]), axis=1)[0]
    if np.bincount(labels).max() < 2:
        raise InputError(
            f"data.group_by: each class of {dataset.name} is in one group, so none could be both "
            f"trained on and tested. {_about_groups(dataset.groups)}"
        )


def _about_groups(groups: Groups) -> str:
    return (
        f"Pictures are grouped by {groups.by}, and a group stays in one split. If they are not "
        "related, set data.group_by to null."
    )


def _shuffled(labels: np.ndarray, firsts: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The labels of the distinct rows in `firsts`, shuffled, and the place of each in that."""
    distinct, copy_of = np.unique(firsts, return_inverse=True)
    # RandomState's stream is frozen, so a stored run finds its test set with any later NumPy.
    order = np.random.RandomState(seed).permutation(len(distinct))
    return labels[distinct[order]], np.argsort(order)[copy_of]


def _rank(labels: np.ndarray, firsts: np.ndarray, seed: int) -> np.ndarray:
    """A random order of `firsts` whose every beginning has the classes in proportion."""
    labels, places = _shuffled(labels, firsts, seed)
    progress = np.empty(len(labels))  # how far through its class each comes, from 0 to 1
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        progress[members] = (np.arange(len(members)) + 0.5) / len(members)
    return np.asarray(np.argsort(np.argsort(progress, kind="stable"))[places])


def _folds(dataset: Dataset, config: DataConfig) -> np.ndarray:
    """Each row's fold: the shuffled images go to the folds in turn, a class at a time."""
    assert config.folds
    seed = stream_seed(config.split_seed, "folds")
    labels, places = _shuffled(dataset.labels, dataset.related, seed)
    if config.folds > len(labels):
        kind = "groups" if dataset.groups else "images"
        raise InputError(f"data.folds: there are only {len(labels)} {kind}. Use fewer folds.")
    return np.asarray(np.argsort(np.argsort(labels, kind="stable"))[places] % config.folds)
