"""The images that a stored run is scored on: its own test set, or other data that is new to it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from pathlib import PurePosixPath

import numpy as np

from ..config.data_names import is_path
from ..config.schema import AUTO, FOLDER
from ..data.columns import LABEL_HEADINGS
from ..data.copies import has_near_copy
from ..data.dataset import Dataset, find_classes
from ..data.sources import load_dataset, needs_download
from ..data.splits import split
from ..errors import InputError
from ..results.run import Run


@dataclass(frozen=True)
class TestSet:
    dataset: Dataset  # with the run's classes
    rows: np.ndarray
    is_own: bool
    seen: int = 0  # images left out because a run learnt from them
    near_copies_checked: bool | None = None  # for other data; it takes the runs' own data


def choose_test_set(runs: Sequence[Run], source: str | None) -> TestSet:
    """Of other data, only the images that none of `runs` learnt from, so that all get the same."""
    test = load_test_set(runs[0], source)
    if test.is_own:
        return test
    dataset, rows = test.dataset, test.rows
    learnt = np.unique(np.concatenate([run.arrays["learnt"] for run in runs]))
    is_seen = np.isin(dataset.marks(rows), learnt).any(axis=0)
    if own := _own_data(runs[0]):
        is_seen |= _has_near_copies(test, own, learnt)
    elif not is_seen.any():
        is_seen = _is_converted_training_picture(test, runs[0], source)
    if is_seen.all():
        raise InputError(
            f"--data: every image of {dataset.name} was trained on, or its group was. Give other "
            "data, or other names to groups that are not the same."
        )
    return TestSet(dataset, rows[~is_seen], False, int(is_seen.sum()), own is not None)


def load_test_set(run: Run, source: str | None) -> TestSet:
    spec = run.spec
    try:
        dataset = _load(run, source or spec.data.source)
    except InputError:
        if source or not is_path(spec.data.source):
            raise
        dataset = None
    if dataset is None or not (source or dataset.hash == spec.data_hash):
        raise InputError(
            f"{run.folder} was trained on {spec.data.source}, which has moved or changed. "
            "Give a copy of it, or other data, with --data."
        )
    if dataset.hash == spec.data_hash:
        # By id where possible, since another version of poolbench may split the data otherwise.
        rows = np.flatnonzero(np.isin(dataset.ids, run.arrays["ids"]))
        if dataset.hash_of(rows) != run.data.test_hash:
            rows = split(dataset, spec.data, spec.seed, spec.fold).test
        if dataset.hash_of(rows) == run.data.test_hash:
            return TestSet(dataset, rows, is_own=True)

    if dataset.objective != run.data.objective:
        raise InputError(f"--data: {dataset.name} is not for {run.data.objective}, as the run is.")
    classes = run.data.classes
    if dataset.masks and {*dataset.masks.values} <= {*classes}:  # two of a run's 0, 1 and 2
        dataset = replace(dataset, classes=dataset.masks.values)
    try:
        places = np.array(find_classes(dataset.classes, classes, "--data"))
    except InputError:
        unknown = [name for name in dataset.classes if name not in classes]
        raise InputError(
            f"--data: {dataset.name} has classes that the run does not know "
            f"({', '.join(unknown[:5])}). Give data whose classes are among: {', '.join(classes)}."
        ) from None
    dataset = dataset.relabelled(places, classes)
    is_test = dataset.own_test
    return TestSet(
        dataset, np.arange(len(dataset)) if is_test is None else np.flatnonzero(is_test), False
    )


def _load(run: Run, source: str) -> Dataset:
    """With the run's columns and groups where the data has them, and else with the usual ones."""
    config, errors = run.spec.data, []
    labels = [config.label_column]
    if config.label_column or run.guessed_labels:
        labels += [*LABEL_HEADINGS, "y", FOLDER]
    files, groups = [config.file_column, None], [config.group_by, config.group_by and AUTO]
    for label, file, group_by in dict.fromkeys(product(labels, files, groups)):
        changes = {
            "source": source,
            "label_column": label,
            "file_column": file,
            "group_by": group_by,
        }
        try:
            return load_dataset(config.model_copy(update=changes), rendering=run.spec.rendering)
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _own_data(run: Run) -> Dataset | None:
    """None if it has moved or changed."""
    with suppress(InputError):
        if not needs_download(source := run.spec.data.source):
            dataset = _load(run, source)
            return dataset if dataset.hash == run.spec.data_hash else None
    return None


def _has_near_copies(test: TestSet, trained_on: Dataset, learnt: np.ndarray) -> np.ndarray:
    is_learnt = np.isin(trained_on.marks(np.arange(len(trained_on))), learnt).any(axis=0)
    labels, found = test.dataset.labels[test.rows], np.zeros(len(test.rows), bool)
    for label in np.unique(labels):
        found[labels == label] = has_near_copy(
            test.dataset.thumbnails_of(test.rows[labels == label]),
            trained_on.thumbnails_of(np.flatnonzero(is_learnt & (trained_on.labels == label))),
        )
    return found


def _is_converted_training_picture(test: TestSet, run: Run, source: str | None) -> np.ndarray:
    """The run's own data has all its test files' names: in its place, or with other extensions."""
    if source != run.spec.data.source and np.isin(run.arrays["ids"], test.dataset.ids).any():
        return np.zeros(len(test.rows), bool)
    names, tested = (
        [str(PurePosixPath(file).with_suffix("")) for file in files if "." in file]
        for files in (test.dataset.ids[test.rows], run.arrays["ids"])
    )
    if not tested or len(names) < len(test.rows) or not {*tested} <= {*names}:
        return np.zeros(len(test.rows), bool)
    return ~np.isin(names, tested)
