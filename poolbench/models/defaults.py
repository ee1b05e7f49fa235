"""The defaults that the data brings to `auto`, and a timm or torchvision network to any config."""

import math
from contextlib import suppress
from statistics import fmean
from typing import Any

from pydantic import ValidationError

from ..config.data_names import NAMED_DATA, NAMED_MASKS
from ..config.schema import AUTO_NETWORKS, ORIGINAL, Config, DataConfig
from ..data.dataset import Dataset
from ..data.sources import load_at_suitable_size, load_dataset
from ..devices import cpu_has_bfloat16
from ..errors import InputError
from .libraries import Preprocessing, library_model

_RECIPE = {"optimizer": "adamw", "lr": 1e-3, "weight_decay": 0.05, "batch_size": 32}
_RECIPE |= {"schedule": "cosine", "warmup": 0.5}
_FINE_TUNING = {"batch_size": 16, "label_smoothing": 0.1}
_FINE_TUNING |= {"head_lr_factor": 10.0}  # since the head starts from random weights
# Such a network takes far longer than its layers, so it is timed in fewer rounds.
_PROFILE = {"batch_sizes": [], "reference": False, "rounds": 2}
_SMALLEST_MAP = 3  # the side that the last pool leaves
_MOST_EPOCHS = 40
# The epochs are the square root of this over the training set's pixels: 2 for CIFAR-10.
_EPOCH_SCALE = {"classification": 3e8, "segmentation": 6e8}


def pools_for_masks(network: str) -> list[str]:
    if network == "segnet":
        return ["max", "regularized", "seam"]  # which return indices
    return ["max", "avg", "regularized", "blur"]  # seam pooling does not suit skip connections


def has_masks(data: DataConfig, is_auto: bool) -> bool:
    if data.source in NAMED_DATA:
        return data.source in NAMED_MASKS
    loaded = _load(data, is_auto)
    return bool(loaded and loaded[0].masks)


def _load(data: DataConfig, is_auto: bool) -> tuple[Dataset, tuple[int, ...]] | None:
    """The data and its size. None for an error, which the plan reports for that task alone."""
    with suppress(InputError):
        if is_auto and "size" not in data.model_fields_set:
            return load_at_suitable_size(data)
        dataset = load_dataset(data)
        return dataset, data.sides or dataset.images.shape[2:]
    return None


def with_data_defaults(config: Config, has_own_widths: bool) -> Config:
    """Whatever the user has set stays as it is. Nothing here reads a pool or a test image."""
    if not (loaded := _load(data := config.data, is_auto=True)):
        return config
    dataset, size = loaded
    own_parts = [part for part in (dataset.is_test, dataset.is_validation) if part is not None]
    images = len(dataset) - sum(int(part.sum()) for part in own_parts)
    images = max(1, images if own_parts else round(images * (1 - data.test)))
    images = min(images, data.train_limit or images)
    epochs = round(math.sqrt(_EPOCH_SCALE[dataset.objective] / (images * math.prod(size))))
    train = {
        "epochs": min(max(1, epochs), _MOST_EPOCHS),
        "batch_size": 8 if dataset.masks else min(max(16, 2 ** round(math.log2(images) / 2)), 64),
        "label_smoothing": 0.0 if dataset.masks else 0.1,
        "precision": "bf16" if cpu_has_bfloat16() else "fp32",
        "robustness": bool(dataset.masks),
    }
    model = config.model
    if model.name in AUTO_NETWORKS and not has_own_widths:
        pools = max(1, int(math.log2(min(size) / _SMALLEST_MAP)))
        model = model.model_copy(update={"widths": model.widths[: 1 + pools]})
    sections: dict[str, dict[str, Any]] = {"data": {"size": [*size]}, "train": train}
    if not (config.train.patience or config.tune.lr or config.tune.options):
        sections["data"]["validation"] = 0.0  # under a falling rate, the last epoch is the best
    return _with_defaults(config.model_copy(update={"model": model}), sections)


def with_library_defaults(config: Config) -> Config:
    """Whatever the user has set stays as it is."""
    if not config.model.is_from_library:
        return config
    used = library_model(config.model.name).preprocessing
    height, width = used.size
    defaults: dict[str, dict[str, Any]] = {
        "data": {"size": height if height == width else [height, width], "channels": 3},
        "model": {},
        "train": dict(_RECIPE),
        "profile": _PROFILE,
    }
    if config.model.pretrained:
        defaults["model"] = {"mean": used.mean, "std": used.std}
        if config.data.channels == 1:
            defaults["model"] = {key: [fmean(values)] for key, values in defaults["model"].items()}
        defaults["train"] |= _FINE_TUNING
        if "size" not in config.data.model_fields_set or config.data.size:
            defaults["data"] |= _resizing(used, config.data)
    is_decoupled = config.train.optimizer in ("adamw", "muon")
    if not is_decoupled and "optimizer" in config.train.model_fields_set:
        del defaults["train"]["weight_decay"]
    return _with_defaults(config, defaults, pools=[ORIGINAL, "avg", "regularized", "seam"])


def _with_defaults(config: Config, sections: dict[str, dict[str, Any]], **others: Any) -> Config:
    given = config.model_dump(exclude_unset=True)
    sections = {name: section | given.get(name, {}) for name, section in sections.items()}
    try:
        return Config.model_validate(others | given | sections)
    except ValidationError as error:
        raise InputError(f"{error.errors()[0]['msg'].removeprefix('Value error, ')}.") from None


def _resizing(used: Preprocessing, data: DataConfig) -> dict[str, Any]:
    resizing: dict[str, Any] = {"interpolation": used.interpolation, "crop_pct": used.crop_pct}
    if not used.crop_pct or ("crop_pct" in data.model_fields_set and data.crop_pct is None):
        return resizing
    resizing["crop_mode"] = used.crop_mode
    if used.crop_mode == "border":
        resizing["fill"] = round(255 * fmean(used.mean))
    return resizing
