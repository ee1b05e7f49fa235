"""Masks in every format and layout, and the errors of those that have no one reading."""

import hashlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from mask_samples import boxes, write_pairs
from PIL import Image

import poolbench
from poolbench.config.schema import DataConfig
from poolbench.data import download, sources
from poolbench.data.splits import split
from poolbench.errors import InputError
from poolbench.results.run import IGNORED

COLOURS = np.array([[0, 0, 0], [0, 128, 0], [200, 0, 0]], np.uint8)
HEX = ["#000000", "#008000", "#c80000"]
BINARY = ["background", "foreground"]


def load(source="d", size=None, **settings):
    sources.forget_datasets()
    return sources.load_dataset(DataConfig(source=source, size=size, **settings))


def masks_of(dataset):
    return dataset.masks.read(np.arange(len(dataset)))


def valued(*values, kind=np.uint8):
    return lambda mask: Image.fromarray(np.array(values, kind)[mask])


def with_palette(mask, order=(0, 1, 2)):
    image = Image.fromarray(np.array(order, np.uint8)[mask])
    image.putpalette(COLOURS[np.argsort(order)].tobytes())
    return image


def with_own_palette(mask):
    return with_palette(mask, np.random.default_rng(mask.argmax()).permutation(3))


FORMATS = {
    "indices": (Image.fromarray, ["0", "1", "2"]),
    "grey levels": (valued(0, 128, 255), ["0", "128", "255"]),
    "16 bits": (valued(0, 300, 1000, kind=np.uint16), ["0", "300", "1000"]),
    "grey as RGB": (lambda mask: Image.fromarray(mask).convert("RGB"), ["0", "1", "2"]),
    "palette": (with_palette, ["0", "1", "2"]),
    "a palette for each file": (with_own_palette, HEX),
    "colours": (valued(*COLOURS), HEX),
    "0 and 1": (Image.fromarray, BINARY),
    "0 and 255": (valued(0, 255), BINARY),
    "1 bit": (valued(False, True, kind=bool), BINARY),
    "transparent": (valued([255, 255, 255, 0], [255, 255, 255, 255]), BINARY),
}


@pytest.mark.parametrize("name", FORMATS)
def test_formats(name):
    encode, classes = FORMATS[name]
    expected = write_pairs("d", range(4), encode=encode, classes=len(classes))
    dataset = load()
    assert dataset.classes == classes and np.array_equal(masks_of(dataset), expected)


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_binary_jpeg_masks_are_two_classes(mode):
    def encode(mask):
        return Image.fromarray(255 * mask).convert(mode)

    expected = write_pairs("d", range(4), mask="masks/{}.jpg", encode=encode, classes=2)
    assert len(np.unique(Image.open("d/masks/0.jpg"))) > 10
    assert load().classes == BINARY and np.array_equal(masks_of(load()), expected)


@pytest.mark.parametrize(
    "encode, ignore",
    [(valued(0, 1, 255), None), (Image.fromarray, 2), (valued(*COLOURS), [[200, 0, 0]])],
)
def test_pixels_that_do_not_count(encode, ignore):
    written = write_pairs("d", range(4), encode=encode)
    assert np.array_equal(masks_of(load(ignore=ignore)), np.where(written == 2, IGNORED, written))


@pytest.mark.parametrize("size", [(8, 12), (48, 72), (11, 7)])
def test_masks_are_resized_by_nearest_neighbour(size):
    written = write_pairs("d", range(4))
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int)
        for new, old in zip(size, (16, 24), strict=True)
    )
    dataset = load(size=list(size), interpolation="bicubic")
    assert np.array_equal(masks_of(dataset), written[:, rows][:, :, columns])


def test_a_mask_is_cropped_and_padded_as_its_picture_is():
    write_pairs("d", range(4))
    dataset = load(size=24, crop_pct=1.0, crop_mode="border")
    masks = masks_of(dataset)
    assert np.array_equal(masks == IGNORED, dataset.images.max(1) == 0) and IGNORED in masks
    assert np.array_equal(masks[:, 4:20], dataset.images.argmax(1)[:, 4:20])


@pytest.mark.parametrize(
    "picture, mask, settings",
    [
        ("PART/images/{}.jpg", "PART/masks/{}.png", {}),
        ("images/PART/{}.png", "annotations/PART/{}.png", {}),
        ("PART/{}.png", "PARTannot/{}.png", {}),
        ("PART_images/{}.png", "PART_labels/{}_mask.png", {}),
        ("PART/{}.png", "PART/{}_mask.png", {}),
        ("PART/images/{}.png", "PART/Ground Truth/{}_segmentation.png", {}),
        ("PART/JPEGImages/{}.jpg", "PART/SegmentationClass/{}.png", {}),
        ("PART/raw/{}.png", "PART/drawn/{}.png", {"masks": "drawn"}),
    ],
)
def test_layouts_with_splits(picture, mask, settings):
    written = {}
    for part, seeds in ("train", range(4)), ("test", range(4, 6)):
        names = (name.replace("PART", part) for name in (picture, mask))
        written |= zip(seeds, write_pairs("d", seeds, *names), strict=True)
    dataset = load(**settings)
    seeds = [int(Path(file).stem) for file in dataset.ids]
    assert sorted(seeds) == [*range(6)] and dataset.is_test.tolist() == [n > 3 for n in seeds]
    assert np.array_equal(masks_of(dataset), [written[seed] for seed in seeds])


def remove(path):
    Path(path).unlink()


def overwrite(image):
    return lambda path: image.save(path)


@pytest.mark.parametrize(
    "spoil, message",
    [
        (remove, r"data.masks: 1 picture\(s\) have no mask .*images.2.png"),
        (overwrite(Image.new("L", (9, 8))), r"data.masks: .*masks.2.png is 8x9, .* is 16x24"),
        (lambda path: Path(path).write_text("no"), r"data.masks: .*2.png cannot be read"),
        (lambda path: shutil.copy(path, "d/masks/2.bmp"), r"data.masks: .*2.bmp .* one name"),
        (overwrite(valued(0, 255, 0)(boxes(2)[1])), r"data.ignore: .*2.png has 255, but no mask"),
        (overwrite(Image.fromarray(boxes(2)[0])), r"data.masks: with .*2.png, .* over 254 values"),
    ],
)
def test_a_bad_mask_is_named_with_the_key_to_set(spoil, message):
    write_pairs("d", range(4))
    spoil("d/masks/2.png")
    with pytest.raises(InputError, match=message):
        load()


@pytest.mark.parametrize(
    "mask, encode, settings, message",
    [
        ("masks/{}.jpg", valued(0, 128, 255), {}, "data.masks: .*jpg is not black and white"),
        ("masks/{}.jpg", valued(*COLOURS), {}, "data.masks: .*jpg is not black and white"),
        ("masks/{}.jpg", Image.fromarray, {}, "data.masks: .*jpg is not black and white"),
        ("masks/{}.png", valued(0, 0, 0), {}, r"data.masks: .*0.png, have 1 value\(s\)"),
        ("masks/{}.png", Image.fromarray, {"masks": "gt"}, "data.masks: .* has no folder gt"),
        ("masks/{}.png", Image.fromarray, {"classes": ["1", "2"]}, "data.classes: with masks"),
        ("masks/x{}.png", Image.fromarray, {}, r"data.masks: 4 picture\(s\) have no mask"),
    ],
)
def test_masks_without_one_reading_are_refused(mask, encode, settings, message):
    write_pairs("d", range(4), mask=mask, encode=encode)
    with pytest.raises(InputError, match=message):
        load(**settings)


def test_an_edited_mask_changes_the_hash():
    write_pairs("d", range(4))
    before = load().hash
    Image.fromarray(boxes(9)[1]).save("d/masks/0.png")
    assert load().hash != before and np.array_equal(masks_of(load())[0], boxes(9)[1])


def test_copies_and_groups_stay_on_one_side():
    for video in range(10):
        names = (f"{folder}/v{video}_{{}}.png" for folder in ("images", "masks"))
        write_pairs("d", [video // 2, 10 + video], *names)  # each two videos share a picture
    config = DataConfig(source="d", size=None, group_by="(v.)_", test=0.4, validation=0)
    dataset = sources.load_dataset(config)
    splits = split(dataset, config, seed=0)
    train, test = (
        {int(Path(file).name[1]) // 2 for file in dataset.ids[rows]}
        for rows in (splits.train, splits.test)
    )
    assert train and test and not train & test


def test_oxford_pets_from_its_archives(tmp_path, monkeypatch):
    names = "images/cat_{}.jpg", "annotations/trimaps/cat_{}.png"
    written = write_pairs("d", range(6), *names, encode=valued(2, 1, 3))
    Path("d/annotations/trimaps/._cat_0.png").write_text("macOS")
    Path("d/images/cat_0.mat").write_text("MATLAB")
    for name, listed in ("trainval", [0, 1, 2]), ("test", [3, 4]), ("list", range(5)):
        Path(f"d/annotations/{name}.txt").write_text("".join(f"cat_{n} 1 1 1\n" for n in listed))
    resources = []
    for file in (resource.file for resource in download.resources("oxford-pets")):
        name = file.removesuffix(".tar.gz")
        archive = Path(shutil.make_archive(f"cache/oxford-pets/{name}", "gztar", "d", name))
        resources.append(download.Resource(file, hashlib.md5(archive.read_bytes()).hexdigest(), []))
    monkeypatch.setattr(download, "resources", lambda _: resources)
    dataset = load("oxford-pets")
    assert dataset.classes == ["pet", "background"] and dataset.is_test.tolist() == [0, 0, 0, 1, 1]
    assert np.array_equal(masks_of(dataset), np.array([1, 0, IGNORED])[written[:5]])


@pytest.mark.parametrize(
    "encode",
    [Image.fromarray, lambda mask: mask[None].astype(float), lambda mask: mask.astype(np.int64)],
)
def test_a_plugins_dataset(encode):
    pairs = [boxes(seed) for seed in range(4)]
    poolbench.register_dataset("boxes")(lambda: [(x, encode(mask)) for x, mask in pairs])
    assert np.array_equal(masks_of(load("plugin:boxes")), [mask for _, mask in pairs])


@pytest.mark.parametrize(
    "mask, message",
    [
        (boxes(1)[1][:8], "Give both one size"),
        (boxes(1)[1] / 4, "its mask is not HxW whole numbers"),
        (1, "has no mask, and other items have"),
    ],
)
def test_a_plugins_bad_mask(mask, message):
    poolbench.register_dataset("boxes")(lambda: [boxes(0), (boxes(1)[0], mask)])
    with pytest.raises(InputError, match=message):
        load("plugin:boxes")


@pytest.mark.parametrize("quality", [95, 100])
def test_binary_masks_that_were_once_jpeg_are_two_classes(quality):
    def encode(mask):
        Image.fromarray(255 * mask).save("once.jpg", quality=quality)
        return Image.open("once.jpg").copy()

    expected = write_pairs("d", range(8), encode=encode, classes=2)
    assert load().classes == BINARY and np.array_equal(masks_of(load()), expected)


def test_a_colour_is_ignored_in_masks_with_a_palette():
    expected = np.array(write_pairs("d", range(4), encode=with_palette))
    dataset = load(ignore=[HEX[2]])
    assert dataset.classes == BINARY
    assert np.array_equal(masks_of(dataset), np.where(expected == 2, IGNORED, expected))


def test_a_named_test_set_beside_unnamed_pairs_is_the_test_set():
    write_pairs("d", range(6))
    write_pairs("d", range(6, 9), picture="test_images/{}.png", mask="test_masks/{}.png")
    dataset = load()
    test = split(dataset, DataConfig(source="d"), 0).test
    assert [dataset.ids[row].partition("/")[0] for row in test] == ["test_images"] * 3


def test_a_picture_does_not_take_the_spare_mask_of_another_folder():
    for folder in "ab":
        write_pairs(f"d/{folder}", range(4))
    Path("d/a/masks/3.png").unlink()
    next(Path("d/b/images").glob("3.*")).unlink()
    with pytest.raises(InputError, match=r"no mask of the same name.*a.images.3"):
        load()
