"""The networks of timm and torchvision, and the input that each was trained on."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch

from torch import Tensor, nn

from ..errors import InputError, suggest
from .base import with_versions

_OLD_DENSENET_KEY = re.compile(r"(denselayer\d+\.(?:norm|conv))\.([12])")
_AUXILIARY_HEAD = re.compile(r"(aux\d|AuxLogits|aux_classifier)\.")


@dataclass(frozen=True)
class Preprocessing:
    size: tuple[int, int]
    crop_pct: float | None
    crop_mode: str
    interpolation: str
    mean: list[float]
    std: list[float]


class TimmModel:
    def __init__(self, name: str) -> None:
        if not find_spec("timm"):
            raise InputError(
                f"model.name: timm:{name} needs timm, which is not installed. Run: pip install timm"
            )
        import timm

        # Only names in timm's registry, since other sources can be any repository or folder.
        known = timm.list_models(include_tags="." in name)
        if name not in known and name not in timm.list_models():
            advice = suggest(name, known, most=0)
            raise InputError(
                f"model.name: timm has no model {name}. {advice}See timm.list_models()."
            )
        found = timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
        self.name, self.version = name, f"timm {timm.__version__}"
        self.weights_name = (found.tag or "default") if found.has_weights else None
        crop = found.crop_pct, found.crop_mode
        self.preprocessing = Preprocessing(
            found.input_size[1:], *crop, found.interpolation, [*found.mean], [*found.std]
        )

    def create(self, channels: int, classes: int, is_pretrained: bool) -> nn.Module:
        """With random weights. `is_pretrained` means that trained ones will be loaded."""
        import timm

        return timm.create_model(self.name, in_chans=channels, num_classes=classes)

    def load(self, state: Mapping[str, Tensor], channels: int, classes: int) -> nn.Module:
        """timm renames the keys of its older checkpoints, and adapts the stem to the channels."""
        import timm

        # It loads strictly only if the weights are said to have as many classes as the model.
        source = {"state_dict": dict(state), "num_classes": classes, "label_offset": 0}
        return timm.create_model(
            self.name,
            pretrained=True,
            pretrained_cfg_overlay=source | {"custom_load": False},
            in_chans=channels,
            num_classes=classes,
        )

    def create_pretrained(self) -> nn.Module:
        import timm

        return timm.create_model(self.name, pretrained=True)


class TorchvisionModel:
    def __init__(self, name: str) -> None:
        import torchvision
        from torchvision import models

        self.name, _, tag = name.partition(".")
        segmenting = models.list_models(models.segmentation)
        self.segments = self.name in segmenting
        if self.name not in (known := models.list_models(models) + segmenting):
            raise InputError(f"model.name: torchvision has no model {name}. {suggest(name, known)}")
        tags = models.get_model_weights(self.name).__members__
        if (tag.upper() or "DEFAULT") not in tags:
            raise InputError(f"model.name: {self.name} has no weights {tag}. {suggest(tag, tags)}")
        self.weights = tags[tag.upper() or "DEFAULT"]
        self.version, self.weights_name = (
            f"torchvision {torchvision.__version__}",
            self.weights.name,
        )
        used = self.weights.transforms()
        side, share = used.resize_size[0], None
        if not self.segments:
            # Half a pixel more, since the resized side is rounded down.
            side, share = used.crop_size[0], min(1.0, round(used.crop_size[0] / (side + 0.5), 4))
        self.preprocessing = Preprocessing(
            (side, side), share, "center", used.interpolation.value, used.mean, used.std
        )

    def create(self, channels: int, classes: int, is_pretrained: bool) -> nn.Module:
        from torchvision import models

        # Without this, a segmentation model would download its backbone's weights.
        options: dict[str, Any] = {"weights_backbone": None} if self.segments else {}
        if self.name in ("googlenet", "inception_v3"):  # which otherwise return several outputs
            options = {
                "aux_logits": False,
                "init_weights": True,
                "transform_input": is_pretrained,
            }
        return models.get_model(self.name, num_classes=classes, **options)

    def load(self, state: Mapping[str, Tensor], channels: int, classes: int) -> nn.Module:
        """torchvision loads only its own downloads, so this repeats what it does to their keys."""
        module = self.create(channels, classes, is_pretrained=True)
        kept = {
            _OLD_DENSENET_KEY.sub(r"\1\2", key): value
            for key, value in state.items()
            if not _AUXILIARY_HEAD.match(key)
        }
        counters = {k: v for k, v in module.state_dict().items() if "num_batches_tracked" in k}
        module.load_state_dict(with_versions(counters | kept, module))
        return module

    def create_pretrained(self) -> nn.Module:
        from torchvision import models

        return models.get_model(self.name, weights=self.weights)


@cache
def library_model(name: str) -> TimmModel | TorchvisionModel:
    """For a name such as timm:resnet18.a1_in1k or torchvision:vgg16_bn."""
    library, _, model = name.partition(":")
    return TimmModel(model) if library == "timm" else TorchvisionModel(model)


@cache
def download_weights(name: str) -> dict[str, Tensor]:
    """The pretrained state dict, from the library's own cache where it is there already."""
    try:
        # By default torch.hub unpickles a download with no restriction.
        with patch.dict(os.environ, TORCH_FORCE_WEIGHTS_ONLY_LOAD="1"):
            return library_model(name).create_pretrained().state_dict()
    except Exception as error:  # the hubs' clients raise errors of many kinds
        raise InputError(
            f"model.pretrained: the weights of {name} could not be downloaded: {error}\n"
            "Check the connection, or set model.pretrained to a weights file."
        ) from None
