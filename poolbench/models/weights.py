"""Pretrained weights for a timm or torchvision network, from its library or from a file."""

import textwrap
from argparse import Namespace
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import torch
from torch import Tensor, nn

from ..config.schema import ModelConfig
from ..errors import InputError
from ..storage import checksum
from .libraries import download_weights, library_model

# Where training scripts put the weights. Like timm, this prefers their moving average.
_CHECKPOINT_KEYS = ("state_dict_ema", "model_ema", "state_dict", "model_state_dict", "model")
_WRAPPER_PREFIXES = ("module.", "_orig_mod.", "model.")  # DataParallel, torch.compile, Lightning


def describe_origin(config: ModelConfig) -> str:
    """The library's version and the initial weights, which are part of a run's key."""
    model = library_model(config.name)
    if isinstance(config.pretrained, str):
        return f"{model.version}, weights {checksum(_file(config).read_bytes())[:12]}"
    if config.pretrained and not model.weights_name:
        raise InputError(
            f"model.pretrained: {config.name} has no pretrained weights. Give a weights file, or "
            "choose another model."
        )
    return model.version + (f", weights {model.weights_name}" if config.pretrained else "")


def pretrained_state(config: ModelConfig) -> Mapping[str, Tensor]:
    if config.pretrained is True:
        return download_weights(config.name)
    path = _file(config)
    return _read(path, path.stat().st_mtime_ns)


def create_pretrained(config: ModelConfig, channels: int, classes: int) -> nn.Module:
    """A head for another number of classes is replaced by one with random weights."""
    library, given = library_model(config.name), dict(pretrained_state(config))
    fresh = library.create(channels, classes, is_pretrained=True).state_dict()
    for prefix in _WRAPPER_PREFIXES * 2:
        if all(key.startswith(prefix) and key not in fresh for key in given):
            given = {key.removeprefix(prefix): value for key, value in given.items()}
    other = library.create(channels, classes + 1, is_pretrained=True).state_dict()
    head = {key: fresh[key] for key in keys_of_other_shape(fresh, other)}
    if keys_of_other_shape(head, given):
        given |= head
    try:
        return library.load(given, channels, classes)
    except Exception as error:  # the libraries' filters of keys raise errors of many kinds
        raise InputError(
            f"model.pretrained: the weights do not fit {config.name}. "
            + textwrap.shorten(str(error), 300, placeholder=" ...")
        ) from None


def keys_of_other_shape(state: Mapping[str, Tensor], other: Mapping[str, Tensor]) -> set[str]:
    """The keys of `state` that `other` lacks, or has with another shape."""
    return {key for key in state if key not in other or state[key].shape != other[key].shape}


def _file(config: ModelConfig) -> Path:
    if not (path := Path(str(config.pretrained))).is_file():
        raise InputError(f"model.pretrained: {path} is not a file. Give true, or a weights file.")
    return path


@lru_cache(maxsize=1)
def _read(path: Path, _modified: int) -> Mapping[str, Tensor]:
    try:
        if path.suffix == ".safetensors":
            from safetensors.torch import load_file

            return dict(load_file(path))
        with torch.serialization.safe_globals([Namespace]):  # a training script's arguments
            state = torch.load(path, map_location="cpu", weights_only=True)
    except ImportError:
        raise InputError("model.pretrained: run `pip install safetensors` to read it.") from None
    except Exception:  # a damaged file raises nearly anything
        state = None
    if isinstance(state, Mapping):
        parts = map(state.get, _CHECKPOINT_KEYS)
        state = next((part for part in parts if isinstance(part, Mapping)), state)
        state = {key: value for key, value in state.items() if key != "n_averaged"}  # AveragedModel
    if not isinstance(state, Mapping) or not all(isinstance(v, Tensor) for v in state.values()):
        raise InputError(
            f"model.pretrained: {path} is damaged, or holds more than tensors, which could run "
            "code. Save the weights with torch.save(model.state_dict(), path)."
        )
    return state
