import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from poolbench.config.schema import DataConfig
from poolbench.data.dataset import Dataset
from poolbench.data.splits import split
from poolbench.errors import InputError


def dataset(sizes, copies=1):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    rows = np.arange(len(labels))
    files = (rows // copies)[:, None] if copies > 1 else None
    images, classes = np.zeros((len(rows), 1, 1, 1), np.uint8), [str(n) for n in range(len(sizes))]
    return Dataset("d", images, labels, rows.astype(str), classes, fingerprints=files)


@settings(max_examples=50)
@given(sizes=st.lists(st.integers(10, 60), min_size=2, max_size=5), seed=st.integers(0, 99))
def test_parts_are_disjoint_and_stratified_and_the_test_set_is_fixed(sizes, seed):
    data = dataset(sizes)
    parts = split(data, DataConfig(), seed)
    assert sorted([*parts.train, *parts.validation, *parts.test]) == list(range(len(data)))
    assert np.abs(np.bincount(data.labels[parts.test]) - 0.2 * np.array(sizes)).max() <= 1.5
    assert np.array_equal(parts.test, split(data, DataConfig(), seed + 1).test)


def test_the_seed_moves_validation_and_the_split_seed_the_test_set():
    data = dataset([100, 100])
    first = split(data, DataConfig(), 0)
    assert set(first.validation) != set(split(data, DataConfig(), 1).validation)
    assert set(first.test) != set(split(data, DataConfig(split_seed=1), 0).test)


def test_limits():
    parts = split(dataset([100, 100]), DataConfig(train_limit=50, test_limit=12), 0)
    assert (len(parts.train), len(parts.validation), len(parts.test)) == (45, 5, 12)


@settings(max_examples=30)
@given(sizes=st.lists(st.integers(10, 40), min_size=2, max_size=4), folds=st.integers(2, 10))
def test_folds_test_each_image_once(sizes, folds):
    data, config = dataset(sizes), DataConfig(folds=folds, test_last=3)
    parts = [split(data, config, 0, fold) for fold in range(folds)]
    assert sorted(np.concatenate([part.test for part in parts])) == list(range(len(data)))
    counts = np.array([np.bincount(data.labels[part.test]) for part in parts])
    assert np.ptp(counts, axis=0).max() <= 1 and np.ptp(counts.sum(1)) <= 1
    for fold, part in enumerate(parts):
        assert sorted([*part.train, *part.validation, *part.test]) == list(range(len(data)))
        assert np.array_equal(part.test, split(data, config, 1, fold).test)


@pytest.mark.parametrize("how", [{}, {"folds": 4}, {"test_last": 4}], ids=str)
def test_copies_of_a_file_stay_on_one_side(how):
    parts = split(dataset([60, 60], copies=3), DataConfig(**how), 0, 0)
    sides = [set(rows // 3) for rows in (parts.train, parts.validation, parts.test)]
    assert all(sides) and sum(map(len, sides)) == len(set().union(*sides)) == 40


@pytest.mark.parametrize(
    ("sizes", "how"), [([30], {}), ([3, 3], {"test_last": 5}), ([3, 3], {"folds": 7})]
)
def test_too_little_data(sizes, how):
    with pytest.raises(InputError, match=r"^data"):
        split(dataset(sizes), DataConfig(**how), 0, 0)
