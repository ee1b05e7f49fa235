""".npz files, Parquet files, and Datasets with dict rows or array labels."""

import io
import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from samples import bars, load, write_pictures

from poolbench.data import rows
from poolbench.errors import InputError
from poolbench.plugins.registry import register_dataset

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 5, 7, 3), np.uint8)
PIXELS[0] //= 200  # a dark image, which alone would pass for values from 0 to 1
NCHW = PIXELS.transpose(0, 3, 1, 2)
LABELS = np.array([0, 1, 2, 0, 1, 2])
NAMES = ["dog", "cat", "ant"]


def npz(**arrays):
    np.savez_compressed("d.npz", **arrays)
    return load("d.npz", size=None)


def png(image):
    Image.fromarray(image).save(content := io.BytesIO(), "png")
    return content.getvalue()


def write_parquet(path, images=PIXELS, names=None, image_column="image", **columns):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    cells = [{"bytes": png(image), "path": None} for image in images]
    features = {key: {"names": own, "_type": "ClassLabel"} for key, own in (names or {}).items()}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})} if names else None
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    table = arrow.table({image_column: cells, **columns}, metadata=metadata)
    parquet.write_table(table, path, row_group_size=2)
    return path


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    "form",
    [
        np.squeeze,
        np.asfortranarray,
        lambda x: x.transpose(0, 3, 1, 2),
        lambda x: x / 255,
        lambda x: x.astype("f2"),
        lambda x: x.astype(int),
        lambda x: x.astype(">u2") * 257,
        lambda x: (x / 255 * 4095).round().astype("u2"),
    ],
)
def test_every_form_of_an_array_is_the_same_data(form, channels):
    dataset = npz(images=form(PIXELS[..., :channels]), labels=LABELS)
    assert np.array_equal(dataset.images, NCHW[:, :channels]) and dataset.is_test is None
    assert dataset.hash == npz(x=PIXELS[..., :channels], y=LABELS).hash


@pytest.mark.parametrize(
    "labels", [LABELS[:, None], np.eye(3)[LABELS], LABELS * 1.0, LABELS.astype("S"), [*"012012"]]
)
def test_every_form_of_labels(labels):
    dataset = npz(X=PIXELS, y=labels)
    assert (dataset.classes, dataset.labels.tolist()) == ([*"012"], LABELS.tolist())


def test_a_medmnist_file_is_the_same_data_as_its_dataset():
    parts = {"train": slice(3), "val": slice(3, 4), "test": slice(4, 6)}
    arrays = {"images": PIXELS, "labels": LABELS[:, None]}
    dataset = npz(**{f"{p}_{k}": arrays[k][own] for p, own in parts.items() for k in arrays})
    assert dataset.ids[dataset.is_validation].tolist() == ["validation/0"]
    assert dataset.is_test.tolist() == [False] * 4 + [True] * 2
    pairs = list(zip(map(Image.fromarray, PIXELS), arrays["labels"], strict=True))
    register_dataset("mine")(lambda: {part: pairs[own] for part, own in parts.items()})
    assert load("plugin:mine").hash == dataset.hash


def test_keras_keys_class_names_and_a_file_for_each_split():
    train, test = {"x": PIXELS[:4], "y": LABELS[:4]}, {"x": PIXELS[4:], "y": LABELS[4:]}
    tested = {f"{key}_test": test[key] for key in test} | {"class_names": NAMES}
    dataset = npz(**tested, x_train=train["x"], y_train=train["y"])
    assert dataset.classes == NAMES and dataset.is_test.sum() == 2
    assert np.array_equal(load("d.npz", None, ["ant", "dog"]).images, NCHW[[0, 2, 3, 5]])
    assert npz(**tested, **train).hash == dataset.hash
    Path("d").mkdir()
    np.savez("d/train.npz", **train, classes=NAMES), np.savez("d/test.npz", **test)
    assert load("d").hash == dataset.hash


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"y": np.ones((6, 14), int)}, "Multi-label"),
        ({"y": LABELS.astype(object)}, "Python objects"),
        ({"x": PIXELS.astype(object)}, "an array of object"),
        ({"y": LABELS[:5]}, "6 images for 5 labels"),
        ({"y": LABELS - 1}, "its label is -1"),
        ({"y": LABELS / 2}, "its label is 0.5"),
        ({"classes": NAMES[:2]}, "0 to 1"),
        ({"x": PIXELS / 127.5 - 1}, "without normalising"),
        ({"x": PIXELS * np.nan}, "from nan"),
        ({"x": np.zeros((6, 8, 8, 8))}, r"the shape \(6, 8, 8, 8\)"),
    ],
)
def test_arrays_that_cannot_be_used(arrays, message):
    with pytest.raises(InputError, match=message):
        npz(**{"x": PIXELS, "y": LABELS} | arrays)


def test_other_keys_and_damaged_files_are_refused():
    with pytest.raises(InputError, match="its arrays are weights"):
        npz(weights=PIXELS)
    for path in (Path("d.npz"), write_parquet(Path("d.parquet"), label=LABELS)):
        path.write_bytes(path.read_bytes()[:-30])
        with pytest.raises(InputError, match="cannot be read"):
            load(path)


def test_a_file_is_decoded_again_only_when_it_changes(monkeypatch):
    npz(x=PIXELS, y=LABELS)
    assert np.array_equal(npz(x=PIXELS[::-1], y=LABELS).images, NCHW[::-1])
    monkeypatch.setattr(rows, "decode_pictures", None)
    assert np.array_equal(load("d.npz", size=None).images, NCHW[::-1])


@pytest.mark.parametrize("file", ["data/{}-0000{}-of-00002-{}.parquet", "default/{}/000{}.parquet"])
def test_a_repository_with_shards_and_an_unlabelled_test_split(file):
    shards = [("train", 0, slice(3)), ("train", 1, slice(3, 5)), ("validation", 0, slice(5, 6))]
    for part, number, own in [*shards, ("test", 0, slice(2)), ("extra", 0, slice(2))]:
        labels = [-1, -1] if part == "test" else LABELS[own]
        path = "d/" + file.format(part, number, "ab"[number] * 16)
        write_parquet(path, PIXELS[own], {"label": NAMES}, label=labels)
    write_pictures(Path("d"), ["assets/0.png", "figures/1.png"])
    dataset = load("d", size=None)
    assert np.array_equal(dataset.images, NCHW) and np.array_equal(dataset.labels, LABELS)
    assert (dataset.classes, dataset.is_test, dataset.is_validation.argmax()) == (NAMES, None, 5)
    assert "2 image(s) without a label" in str(dataset.notes) and "extra" in str(dataset.notes)


@pytest.mark.parametrize("column", ["fine_label", "animal"])
def test_the_columns_are_found_under_other_names(column):
    others = {"coarse_label": [*"xy"]} if column == "fine_label" else {}
    columns = {"coarse_label": LABELS % 2, column: LABELS}
    write_parquet("blob", PIXELS, others | {column: NAMES}, "photo", **columns)
    dataset = load("blob")
    assert (
        dataset.classes == NAMES
        and f"The pictures come from column photo, and the labels from {column}." in dataset.notes
    )


def test_copies_are_found_among_rows():
    write_parquet("d/train.parquet", label=LABELS)
    write_parquet("d/test.parquet", PIXELS[2:3], label=[2])
    assert load("d").leaks == [["train/2", "test/0"]]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"label": [[0], [0, 1]] * 3}, "Multi-label"),
        ({"artist": LABELS, "style": LABELS}, "image, artist, style"),
        ({"label": [-1] * 6, "names": {"label": NAMES}}, "none of its images has a label"),
        ({"label": LABELS, "image": ["text"] * 6}, "no column of d.parquet holds"),
        ({"label": LABELS, "image": [{"bytes": None, "path": "a.png"}] * 6}, "the path a.png"),
        ({"label": LABELS, "image": [png(PIXELS[0])] * 5 + [b"?"]}, "item/5: not a picture"),
    ],
)
def test_tables_that_cannot_be_used(columns, message):
    with pytest.raises(InputError, match=message):
        load(write_parquet("d.parquet", **columns))


def test_two_subsets_of_a_repository_are_not_mixed():
    for subset in ("32", "64"):
        write_parquet(f"d/{subset}/train-00000-of-00001.parquet", label=LABELS)
    with pytest.raises(InputError, match="several data sets"):
        load("d")


def test_only_parquet_data_needs_pyarrow(monkeypatch):
    write_pictures(Path("d"), [f"{n % 2}/{n}.png" for n in range(12)])
    write_parquet("d/notes.parquet", image=["text"] * 6)
    assert len(load("d")) == 12
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert len(load("d")) == 12
    with pytest.raises(InputError, match="`parquet` extra"):
        load("d/notes.parquet")


def test_dict_rows_are_named_by_their_features():
    class Rows(list):
        @property
        def features(self):
            return {"photo": object(), "animal": SimpleNamespace(names=NAMES)}

    train = Rows({"id": 7, "photo": x, "animal": y} for x, y in zip(PIXELS, LABELS, strict=True))
    register_dataset("mine")(lambda: {"train": train, "test": Rows([train[0] | {"animal": -1}])})
    dataset = load("plugin:mine", size=None)
    assert (dataset.classes, dataset.is_test) == (NAMES, None)
    assert np.array_equal(dataset.images, NCHW) and np.array_equal(dataset.labels, LABELS)


def test_training_and_evaluating_at_a_size_that_is_not_square(cli):
    np.savez("d.npz", *bars(60))
    settings = "--set data.size=12x16 --set data.crop_pct=0.9 --set data.interpolation=bicubic"
    trained = cli(f"train tiny.yaml --data d.npz {settings} --pool max --out run --json").json
    assert cli("evaluate run --json").json["confusion"] == trained["confusion"]


@pytest.mark.parametrize("white", [1, 255])
def test_floats_may_overshoot_their_range(white):
    images = np.arange(0, 256, 8, dtype=np.uint8).reshape(2, 4, 4)
    floats = images * (white / 255)
    floats[0, 0, 0], floats[1, 3, 3], images[1, 3, 3] = -0.06 * white, 1.04 * white, 255
    np.savez("d.npz", images=floats, labels=[0, 1])
    assert np.array_equal(load("d.npz", size=None).images[:, 0], images)


@pytest.mark.parametrize("highest", [0.004, 2.5])
def test_floats_that_would_be_black_are_refused(highest):
    np.savez("d.npz", images=np.linspace(0, highest, 32).reshape(2, 4, 4), labels=[0, 1])
    with pytest.raises(InputError, match="its values run from 0 to"):
        load("d.npz")
