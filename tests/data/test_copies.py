"""Copies of a picture stay on one side of a split, and pictures that only look alike do not."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from samples import bars, blobs, load, save, write_idx

from poolbench.config.schema import DataConfig
from poolbench.data.copies import THUMBNAIL, group_copies, thumbnail
from poolbench.data.splits import split


def groups(pictures, labels=None):
    small = b"".join(thumbnail(Image.fromarray(np.uint8(picture))) for picture in pictures)
    labels = np.zeros(len(pictures), int) if labels is None else np.array(labels)
    return group_copies(np.arange(len(pictures)), np.frombuffer(small, THUMBNAIL), labels)


def test_each_kind_of_copy_stays_with_its_original():
    noise = np.random.default_rng(0).integers(-1, 2, (32, 32, 3))
    for seed in range(24):
        picture, stem = blobs(seed), f"d/{seed % 2}/{seed:02}"
        save(picture, f"{stem}.png")
        save(picture, f"{stem}.bmp")
        save(picture, f"{stem}.jpg", quality=60)
        save(picture.resize((75, 50)), f"{stem}.webp")
        save((picture + noise).clip(0, 255).astype("u1"), f"{stem}.tif")
    dataset = load("d")
    assert dataset.copies == 96 and "Found 96 identical or nearly" in dataset.notes[0]
    assert dataset.copies_hash and load("d", size=5).copies_hash == dataset.copies_hash
    seeds = np.array([Path(name).stem for name in dataset.ids])
    for config in DataConfig(), DataConfig(folds=3), DataConfig(test_last=7):
        parts = split(dataset, config, seed=0, fold=1)
        sides = [set(seeds[rows]) for rows in (parts.train, parts.validation, parts.test)]
        assert all(sides) and sum(map(len, sides)) == 24


def test_a_near_copy_in_the_users_own_splits_is_reported_and_not_trained_on():
    for seed in range(20):
        save(blobs(seed), f"d/{'train' if seed < 16 else 'test'}/{seed % 2}/{seed}.png")
    assert (load("d").copies, load("d").copies_hash) == (0, None)
    save(blobs(18), "d/train/0/copy.jpg")
    dataset = load("d")
    assert dataset.leaks == [["test/0/18.png", "train/0/copy.jpg"]]
    parts = split(dataset, DataConfig(validation=0.0), seed=0)
    assert len(parts.train) == 16 and "train/0/copy.jpg" not in dataset.ids[parts.train]


def test_copies_in_the_users_own_idx_files():
    images, labels = bars(30)
    dataset = load(write_idx(Path("d"), (np.concatenate([images, images ^ 1]), np.tile(labels, 2))))
    assert dataset.originals.tolist() == [*range(30)] * 2


def test_a_chain_of_near_copies_does_not_take_in_a_class():
    first, last = (np.asarray(blobs(seed), float) for seed in (0, 1))
    frames = [first + (last - first) * step for step in np.linspace(0, 1, 300)]
    assert 10 < np.bincount(groups(frames)).max() <= 60


def test_small_marks_on_one_background_are_different_pictures():
    pictures = [np.array(blobs(0, side=64)) // 2 for _ in range(49)]
    for place, picture in enumerate(pictures):
        picture[9 * (place // 7) :, 9 * (place % 7) :][:3, :3] = 255
    assert len(set(groups(pictures))) == 49


@pytest.mark.parametrize("labels", [[0] * 21, [0] * 20 + [1]])
def test_near_copies_need_the_same_class_and_colour(labels):
    pictures = [blobs(seed) for seed in range(19)]
    red = np.asarray(blobs(0).convert("L").convert("RGB")) // 2 + [100, 0, 0]
    found = groups([*pictures, red, blobs(1)], labels)
    assert found.tolist() == [*range(20), 20 if labels[-1] else 1]


def test_hardly_any_real_digits_are_taken_for_copies():
    digits = load("mnist-5k")
    assert digits.copies == 0  # a named data set keeps its splits
    assert len(set(groups(digits.images[:, 0], digits.labels))) >= 4995


@pytest.mark.parametrize("turn", list(Image.Transpose), ids=lambda turn: turn.name)
def test_a_mirrored_or_turned_copy_is_a_copy_within_its_class(turn):
    pictures = [blobs(seed).resize((40, 28)) for seed in range(30)]
    found = groups([*pictures, *(p.transpose(turn) for p in pictures)], [0] * 59 + [1])
    assert found.tolist() == [*range(30), *range(29), 59]
