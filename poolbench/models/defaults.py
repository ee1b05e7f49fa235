"""The defaults that a timm or torchvision network brings to a config."""

from statistics import fmean
from typing import Any

from pydantic import ValidationError

from ..config.schema import ORIGINAL, Config, DataConfig
from ..errors import InputError
from .libraries import Preprocessing, library_model

_RECIPE = {"optimizer": "adamw", "lr": 1e-3, "weight_decay": 0.05, "batch_size": 32}
_RECIPE |= {"schedule": "cosine", "warmup": 0.5}
_FINE_TUNING = {"batch_size": 16, "label_smoothing": 0.1}
_FINE_TUNING |= {"head_lr_factor": 10.0}  # since the head starts from random weights
# Such a network takes far longer than its layers, so it is timed in fewer rounds.
_PROFILE = {"batch_sizes": [], "reference": False, "rounds": 2}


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
    if config.train.optimizer != "adamw" and "optimizer" in config.train.model_fields_set:
        del defaults["train"]["weight_decay"]  # which only AdamW decouples from the gradient
    given = config.model_dump(exclude_unset=True)
    sections = {name: section | given.get(name, {}) for name, section in defaults.items()}
    try:
        return Config.model_validate(
            {"pools": [ORIGINAL, "avg", "regularized", "seam"]} | given | sections
        )
    except ValidationError as error:
        raise InputError(f"{error.errors()[0]['msg'].removeprefix('Value error, ')}.") from None


def _resizing(used: Preprocessing, data: DataConfig) -> dict[str, Any]:
    resizing: dict[str, Any] = {"interpolation": used.interpolation, "crop_pct": used.crop_pct}
    if "crop_pct" in data.model_fields_set and data.crop_pct is None:
        return resizing
    resizing["crop_mode"] = used.crop_mode
    if used.crop_mode == "border":
        resizing["fill"] = round(255 * fmean(used.mean))
    return resizing
