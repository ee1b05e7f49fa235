"""Folders of pictures as people have them, split or not."""

import os
import shutil
import struct
import zlib
from pathlib import Path

import pytest
from samples import load, write_picture, write_pictures

from poolbench.config.schema import DataConfig
from poolbench.data import decoding
from poolbench.data.splits import split
from poolbench.errors import InputError


def photos(**counts):
    files = [f"{s}/{c}/{n}.png" for s, count in counts.items() for c in "ab" for n in range(count)]
    return write_pictures(Path("photos"), files)


def sides(dataset, fold=None, seed=0, **settings):
    """For training, validation and test: the folder that each image comes from."""
    parts = split(dataset, DataConfig(**settings), seed, fold)
    rows = parts.train, parts.validation, parts.test
    return [[name.partition("/")[0] for name in dataset.ids[own]] for own in rows]


@pytest.mark.parametrize(
    "names",
    [
        ("train", "val", "test"),
        ("TrainImages", "ValImages", "TestImages"),
        ("TRAIN", "Valid", "Test"),
        ("Training", "validation", "x_test"),
    ],
)
def test_the_users_splits_are_kept(names):
    dataset = load(photos(**dict(zip(names, (5, 2, 3), strict=True))))
    assert (dataset.classes, dataset.leaks) == (["a", "b"], [])
    for seed in range(2):
        assert sides(dataset, seed=seed) == [[names[0]] * 10, [names[1]] * 4, [names[2]] * 6]


def test_pictures_beside_the_classes_are_mentioned():
    dataset = load(write_pictures(Path("photos"), ["a/1.png", "b/2.png", "3.png"]))
    assert len(dataset) == 2
    assert dataset.notes == ["Left out 1 picture(s) in no class's folder, such as 3.png."]


def test_files_that_are_not_pictures_are_left_out_and_counted():
    plain = load(root := photos(train=2))
    for name in "0.xmp", "1.xmp", "0.png:Zone.Identifier", "LICENSE", "clip.mpg", "features.h5":
        (root / "train/a" / name).write_text("no picture")
    dataset = load(root)
    assert dataset.hash == plain.hash and plain.notes == []
    assert "Left out 6 file(s) without a picture's extension: 2 .xmp, 1 " in dataset.notes[0]


@pytest.mark.parametrize("name", ["@eaDir", "@__thumb", "#recycle", "$RECYCLE.BIN", "@Recycle"])
def test_thumbnails_and_recycle_bins_are_not_data(name):
    plain = load(root := photos(train=2))
    write_pictures(root / "train", [f"a/{name}/0.png/small.jpg", f"{name}/old.png"])
    assert load(root).hash == plain.hash


def test_links_are_followed_at_any_depth_and_each_folder_is_read_once():
    root = write_pictures(Path("d"), ["a/deep/0.png", "b/1.png"]).absolute()
    far = write_pictures(Path("far"), ["2.png"]).absolute()
    links = {"a/deep/more": far, "a/up": root, "a/top": root.parent, "a/other": root / "b"}
    for name, target in (links | {"b/other": root / "a", "b/self": root / "b/self"}).items():
        (root / name).symlink_to(target)
    (far / "back").symlink_to(root / "a")
    assert load(root).ids.tolist() == ["a/deep/0.png", "a/deep/more/2.png", "b/1.png"]


def test_a_split_that_links_to_another_is_a_leak():
    (photos(train=3, test=2) / "val").symlink_to("test")
    assert len(load("photos").leaks) == 4


def test_without_val_it_comes_from_train():
    assert sides(load(photos(train=10, test=3))) == [["train"] * 18, ["train"] * 2, ["test"] * 6]


@pytest.mark.parametrize("unlabelled", [[], ["test/1.png"], ["test/unknown/1.png"]])
def test_without_a_labelled_test_folder_val_is_tested_on(unlabelled):
    dataset = load(write_pictures(photos(train=10, val=3), unlabelled))
    assert sides(dataset) == [["train"] * 18, ["train"] * 2, ["val"] * 6]
    assert ("Left out 1 picture" in "".join(dataset.notes)) == bool(unlabelled)


def test_what_the_settings_mean_beside_a_val_folder():
    dataset = load(photos(train=12, val=4, test=4))
    assert sides(dataset, validation=0.0) == [["train"] * 24, [], ["test"] * 8]
    limited = sides(dataset, train_limit=8, test_limit=2)
    assert limited == [["train"] * 6, ["val"] * 2, ["test"] * 2]
    assert list(map(len, sides(dataset, 0, folds=2, validation=0.25))) == [15, 5, 20]
    with pytest.raises(InputError, match=r"data\.validation: 0\.3 would be ignored"):
        sides(dataset, validation=0.3)


def test_moving_an_image_from_train_to_val_changes_the_hash():
    root = photos(train=3, val=1, test=1)
    (root / "val/a/0.png").rename(root / "val/a/9.png")
    before = load(root)
    (root / "train/a/2.png").rename(root / "val/a/2.png")
    after = load(root)
    assert after.hash_of(slice(None)) == before.hash_of(slice(None)) and after.hash != before.hash


def test_a_class_missing_from_a_split_shifts_no_label():
    files = ["train/b/0.png", "train/café/1.png", "val/Cafe\u0301/2.png", "test/a/3.png"]
    dataset = load(write_pictures(Path("d"), [*files, "test/café/4.png"]))
    pairs = zip(dataset.images, dataset.labels, strict=True)
    named = {image.max(): dataset.classes[label] for image, label in pairs}
    assert named == {0: "b", 1: "café", 2: "café", 3: "a", 4: "café"}


def test_classes_that_differ_only_in_case_stay_apart():
    files = ["train/a/0.png", "train/A/1.png", "test/a/2.png"]
    assert load(write_pictures(Path("d"), files)).labels.tolist() == [0, 1, 1]


def test_wrappers_links_and_litter_change_nothing():
    plain = load(photos(train=2, test=1))
    for name in "train", "test":
        shutil.copytree(f"photos/{name}", f"zipped/set/seg_{name}/seg_{name}")
        Path("linked/set", name).mkdir(parents=True)
        for label in "ab":
            Path("linked/set", name, label).symlink_to(Path("photos", name, label).absolute())
    litter = ["__MACOSX/set/a/1.png", "set/seg_pred/1.png", "set/seg_test/.cache/a/1.png"]
    write_pictures(Path("zipped"), litter)
    Path("zipped/set/seg_train/seg_train/a/Thumbs.db").touch()
    assert load("zipped").hash == load("linked").hash == plain.hash


def test_leaks_are_listed_and_never_trained_on():
    root = photos(train=5, val=3, test=2)
    copies = {"test/a/0.png": "train/b/x.png", "test/b/0.png": "val/b/y.png"}
    copies |= {"val/a/0.png": "train/a/z.png", "train/a/0.png": "train/a/no leak.png"}
    for original, copy in copies.items():
        shutil.copy(root / original, root / copy)
    dataset = load(root)
    assert sorted(dataset.leaks) == sorted(map(list, list(copies.items())[:3]))
    assert sides(dataset) == [["train"] * 11, ["val"] * 6, ["test"] * 4]


def test_a_val_folder_that_copies_the_test_folder_picks_nothing():
    shutil.copytree(photos(train=10, test=2) / "test", "photos/val")
    assert sides(load("photos")) == [["train"] * 18, ["train"] * 2, ["test"] * 4]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ("seg_train/1 Testing/2", "seems split"),
        ("train/1 test/a/1 test/b/1", "seems split"),
        ("train/train/1 test/test/1", "seems split"),
        ("lernen/a/1 lernen/b/1 pruefen/a/2 pruefen/b/2", "seems split"),
        ("train/a/1 train/b/1 unlabelled/1", "seems split"),
        ("train/a/1 train/b/1 test/a/1 holdout/b/1", "seems split"),
        ("train_images/1 test_images/1", "seems split"),
        ("data/train/a/1 data/test/a/1 docs/1", "seems split"),
        ("a/train/1 a/test/1 b/train/1 b/test/1", "above the classes"),
        ("train/a/1 train/b/1 val/a/1 valid/a/1", "two validation folders"),
        ("train/a/1 train/b/1 test/0/1 test/1/1", "no class in common"),
    ],
)
def test_splits_are_not_taken_for_classes(files, message):
    with pytest.raises(InputError, match=message):
        load(write_pictures(Path("d"), [f"{file}.png" for file in files.split()]))


@pytest.mark.parametrize(
    "folders",
    [
        "car train",
        "bullet_train car test_tube",
        "bullet_train test_tube",
        "freight_train passenger_train",
        "freight_train/2019 passenger_train/2020",
        "bullet_train/new bullet_train/old car test_tube",
    ],
)
def test_a_class_may_be_called_train(folders):
    dataset = load(write_pictures(Path("d"), [f"{name}/1.png" for name in folders.split()]))
    assert dataset.classes == sorted({name.partition("/")[0] for name in folders.split()})


def test_a_name_that_is_not_utf8_can_be_written_down():
    root = write_pictures(Path("d"), ["a/1.png", os.fsdecode(b"caf\xe9/1.png")])
    assert load(root).classes == ["a", r"caf\xe9"]


@pytest.mark.parametrize("side", [11_000, 60_000])
def test_an_oversized_picture_is_refused_from_its_header(side, monkeypatch):
    path = photos(train=1) / "train/b/0.png"
    content = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    decoded = []
    monkeypatch.setattr(decoding, "render", decoded.append)
    with pytest.raises(InputError, match=r"b/0\.png: too large, at over 120,000,000 pixels"):
        load("photos")
    assert not decoded


def test_bad_headers_and_bad_pixels_are_named_together():
    root = photos(train=2, test=1)
    cut = write_picture(root / "test/b/cut.bmp", 9, (64, 64))
    cut.write_bytes(cut.read_bytes()[:2000])
    (root / "train/a/0.png").write_text("<html>")
    (root / "train/a/gone.png").symlink_to("nowhere")
    with pytest.raises(InputError, match=r"(?s)3 file.*a/0\.png.*gone\.png.*cut\.bmp"):
        load(root)


def test_mixed_sizes_need_a_size():
    write_picture(photos(train=1) / "train/b/wide.png", 9, (12, 8), "L")
    assert load("photos", size=5).images.shape == (3, 3, 5, 5)
    with pytest.raises(InputError, match="differ in size"):
        load("photos", size=None)


@pytest.mark.parametrize("names", [["with_mask", "without_mask"], ["gas_mask", "hat"]])
def test_classes_may_be_about_masks(names):
    files = [f"{name}/{number}.png" for name in names for number in range(4)]
    assert load(write_pictures(Path("d"), files)).classes == names
