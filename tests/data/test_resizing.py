"""Sizes, interpolation and the centre crop."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from samples import save, write_idx

from poolbench.config.loading import load_config, parse_assignment
from poolbench.config.schema import DataConfig
from poolbench.data import resizing
from poolbench.data.sources import load_dataset
from poolbench.data.tensors import Batches, image_shape
from poolbench.errors import InputError
from poolbench.plugins.registry import register_dataset

GREY = np.random.default_rng(0).integers(0, 256, (2, 12, 12), np.uint8)


def served(source, **settings):
    config = DataConfig(source=str(source), **settings)
    dataset = load_dataset(config)
    rows, shape = np.arange(len(dataset)), image_shape(dataset, config)
    return Batches.of(dataset, rows, shape, 1, torch.device("cpu"), "nchw").images


def configured(*assignments):
    return load_config(None, [parse_assignment(text) for text in assignments])[1].data


@pytest.mark.parametrize(
    ("interpolation", "crop_mode"),
    [(kind, "center") for kind in ("bilinear", "bicubic", "nearest")]
    + [("bicubic", "squash"), ("bicubic", "border")],
)
@pytest.mark.parametrize(
    ("size", "crop_pct"), [(24, 0.875), (17, 1.0), ([15, 28], 0.95), (25, 1.15)]
)
def test_picture_files_get_the_pixels_of_timm(size, crop_pct, interpolation, crop_mode):
    timm_data = pytest.importorskip("timm.data")
    random, settings = (
        np.random.default_rng(0),
        {"crop_pct": crop_pct, "interpolation": interpolation, "crop_mode": crop_mode},
    )
    paths = [Path(f"d/{n // 10}/{n:02}.jpg") for n in range(20)]
    for path in paths:
        save(random.integers(0, 256, (*random.integers(9, 90, 2), 3), np.uint8), path)
    sides = DataConfig(size=size).sides
    transform = timm_data.create_transform((3, *sides), normalize=False, mean=[0.5] * 3, **settings)
    settings["fill"] = 128 if crop_mode == "border" else 0
    expected = torch.stack([transform(Image.open(path).convert("RGB")) for path in paths])
    assert torch.equal(served("d", size=size, **settings), expected)


@pytest.mark.parametrize("size", [12, [9, 20]])
@pytest.mark.parametrize(
    "settings", [{"interpolation": "bicubic"}, {"interpolation": "nearest"}, {"crop_pct": 0.8}]
)
def test_every_kind_of_source_is_resized_alike(size, settings):
    for label, image in enumerate(GREY):
        save(image, f"d/{label}/0.png")
    np.savez("d.npz", x=GREY, y=[0, 1])
    register_dataset("mine")(lambda: list(zip(GREY, [0, 1], strict=True)))
    plain, expected = (
        served("d", size=size, channels=3),
        served("d", size=size, channels=3, **settings),
    )
    assert expected.shape == (2, 3, *DataConfig(size=size).sides)
    assert torch.equal(plain, expected) == (size == 12 and "crop_pct" not in settings)
    for source in ("d.npz", "plugin:mine", write_idx(Path("idx"), (GREY, np.arange(2)))):
        assert served(source, size=size, channels=3).shape == expected.shape
        assert torch.equal(served(source, size=size, channels=3, **settings), expected)


def test_a_thin_strip_is_cropped_before_it_is_enlarged(monkeypatch):
    strip = Image.fromarray(np.tile(np.arange(200, dtype=np.uint8), (2, 1)))
    crop = resizing.Resizing((16, 16), "bilinear", 0.8)
    expected = np.asarray(crop.apply(strip))
    monkeypatch.setattr(resizing, "MAX_PIXELS", 1000)
    np.testing.assert_allclose(np.asarray(crop.apply(strip)), expected, atol=1)


@pytest.mark.parametrize(
    ("text", "size"),
    [("32", 32), ("'32'", 32), ("32.0", 32), ("[32, 32]", 32), ("none", None)]
    + [(text, [32, 64]) for text in ("32x64", "32 X 64", "[32, 64]")],
)
def test_the_spellings_of_a_size(text, size):
    assert configured(f"data.size={text}").model_dump()["size"] == size


@pytest.mark.parametrize(
    ("assignments", "message"),
    [([f"data.size={text}"], "as in 32x64") for text in ("0", "true", "3x32x32", "[]", "8x5000")]
    + [
        (["data.size=null", "data.crop_pct=0.9"], "needs a size"),
        (["data.crop_pct=87.5"], "data.crop_pct is 87.5"),
        (["data.size=8x64", "train.crop=5"], "at most 4"),
    ],
)
def test_what_is_refused(assignments, message):
    with pytest.raises(InputError, match=message):
        configured(*assignments)
