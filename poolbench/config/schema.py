"""Every setting, with its default and one line of documentation. The defaults are `quickstart`."""

import math
import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_serializer,
    field_validator,
    model_validator,
)

from ..errors import suggest
from .spelling import match_name, normalize

Layout = Literal["nchw", "channels_last"]
Dtype = Literal["float32", "float16", "bfloat16", "float64"]
Count = Annotated[int, Field(ge=1)]
Side = Annotated[int, Field(ge=1, le=4096)]
Width = Annotated[int, Field(ge=1, le=8192)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
ClassName = Annotated[str, BeforeValidator(lambda name: str(name) if type(name) is int else name)]
Pair = Field(min_length=2, max_length=2)

MAX_POOLS = 100
MAX_SEEDS, DEFAULT_MAX_SEEDS = 1000, 12
MAX_PROFILED_ELEMENTS = 2**30
NETWORK_DEFAULTS: dict[str, dict[str, Any]] = {
    "two-conv": {"widths": [16, 32], "dropout": 0.0},
    "three-block": {"widths": [64, 128, 256], "dropout": 0.25},
    "five-conv": {"widths": [16, 32, 64], "dropout": 0.0},
    "resnet": {"widths": [16, 32, 64], "dropout": 0.0},
    "whitened": {"widths": [32, 32, 64, 128], "dropout": 0.0},
    "unet": {"widths": [32, 32, 64, 64, 64], "dropout": 0.0, "kernel": 2},
    "segnet": {"widths": [32, 32, 64, 64, 64], "dropout": 0.0, "kernel": 2},
}
SEGMENTATION_NETWORKS = ("unet", "segnet")
AUTO_NETWORKS = ("whitened", *SEGMENTATION_NETWORKS)  # which `auto` has a recipe for
BATCH_NORM_NETWORKS = ("five-conv", "resnet", *AUTO_NETWORKS)  # whose downsamplings are the pool
ORIGINAL = "original"  # the pool that leaves a timm or torchvision network unchanged
AUTO, FOLDER = "auto", "folder"  # values of seeds, data.group_by and data.label_column
LIBRARY_PREFIXES = ("timm:", "torchvision:")
BUILT_IN_ONLY = {  # other networks decide all of these themselves
    "widths": [],
    "hidden": [],
    "dropout": 0.0,
    "init": "pytorch",
    "freeze_first": False,
}


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


def setting(default: Any, description: str, **limits: Any) -> Any:
    return Field(default, description=description, **limits)


class DataConfig(Section):
    source: str = setting("mnist-5k", "a data set's name, or the path of a copy", min_length=1)
    classes: list[ClassName] | None = setting(None, "use only these classes", min_length=2)
    file_column: ClassName | None = setting(None, "the column of a table that has the pictures")
    label_column: ClassName | None = setting(
        None, "the column that has the labels, or folder for the class folders"
    )
    masks: str | None = setting(None, "the name of the masks' folder, such as gt or *annot")
    ignore: list[ClassName] | None = setting(
        None, "the mask values or #rrggbb colours that do not count; null for 255 among indices"
    )
    group_by: ClassName | None = setting(
        AUTO, "what keeps related pictures in one split: a column, folder or a pattern; or null"
    )
    size: Side | list[Side] | None = setting(
        30, "the side, or [height, width], that images are resized to; null keeps their size"
    )
    interpolation: Literal["bilinear", "bicubic", "nearest"] = setting(
        "bilinear", "how images are resized"
    )
    crop_pct: float | None = setting(
        None, "resize to size / crop_pct and crop the centre; null crops nothing", gt=0, le=2
    )
    crop_mode: Literal["center", "squash", "border"] = setting(
        "center", "which sides are resized to that: the shorter, both, or the longer"
    )
    fill: int = setting(0, "the grey level where the crop reaches past the picture", ge=0, le=255)
    channels: Literal[1, 3] | None = setting(None, "1 for grey, 3 for RGB; null keeps the data's")
    test: float = setting(0.2, "the share held out where the data has no test set", gt=0, lt=1)
    test_last: Count | None = setting(None, "test on the last so many of each class instead")
    folds: int | None = setting(None, "cross-validate over all images instead", ge=2, le=100)
    validation: Fraction = setting(0.1, "the share of the rest that picks the epoch; 0 for none")
    split_seed: Seed = setting(0, "fixes the test set for all seeds")
    train_limit: Count | None = setting(None, "use at most this many images to train and validate")
    test_limit: Count | None = setting(None, "use at most this many test images")

    @property
    def each_fold(self) -> list[int | None]:
        return [*range(self.folds)] if self.folds else [None]

    @property
    def sides(self) -> tuple[int, int] | None:
        """`size` as a height and a width."""
        if isinstance(self.size, int):
            return self.size, self.size
        return (self.size[0], self.size[1]) if self.size else None

    @field_validator("ignore", mode="before")
    @classmethod
    def _values_or_colours(cls, given: Any) -> Any:
        if given is None:
            return None
        values = []
        for value in given if isinstance(given, list) else [given]:
            if isinstance(value, list) and all(type(part) is int for part in value):
                value = "#" + "".join(f"{part:02x}" for part in value)
            if not re.fullmatch(r"[0-9]{1,5}|#[0-9a-f]{6}", text := str(value).strip().lower()):
                raise ValueError(f"data.ignore: {value!r} is no mask value. Write 255 or '#ff0000'")
            values.append(text)
        return values

    @field_validator("size", mode="before")
    @classmethod
    def _one_or_two_sides(cls, size: Any) -> Any:
        """A square is always one number, so that its runs have one key."""
        if size is None:
            return None
        given = re.split("[xX\N{MULTIPLICATION SIGN}]", size) if isinstance(size, str) else size
        sides = normalize([*given] if isinstance(given, list | tuple) else [given], list[int], "")
        if len(sides) not in (1, 2) or not all(type(s) is int and 1 <= s <= 4096 for s in sides):
            raise ValueError(
                f"data.size is {size!r:.60}. Give a side from 1 to 4096, or a height and a width "
                "as in 32x64, or null to keep the images' size"
            )
        return sides[0] if sides[0] == sides[-1] else sides

    @model_validator(mode="after")
    def _no_setting_is_ignored(self) -> Self:
        if self.crop_pct and not self.size:
            raise ValueError("data.crop_pct: a crop needs a size. Set data.size, or drop it")
        if not self.crop_pct and (self.crop_mode != "center" or self.fill):
            raise ValueError("data.crop_mode: it and data.fill need a crop. Set data.crop_pct")
        if self.folds and self.test_limit:
            raise ValueError("data.folds: folds test on every image. Set data.test_limit to null")
        return self


class ModelConfig(Section):
    name: str = setting(
        "two-conv", "a built-in's, a plugin's, timm:NAME or torchvision:NAME", min_length=1
    )
    widths: list[Width] = setting([16, 32], "the channels of each convolution or block, as a list")
    kernel: Side = setting(3, "the kernel of every pool that names none of its own")
    stride: Side | None = setting(None, "the stride of those pools; null for the kernel")
    hidden: list[Width] = setting([], "the widths of hidden linear layers, as a list", max_length=8)
    dropout: Fraction = setting(0.0, "the share dropped before each linear layer")
    init: Literal["pytorch", "he"] = setting("pytorch", "the convolutions' initial weights")
    freeze_first: bool = setting(False, "keep the first convolution at its initial weights")
    pretrained: bool | str = setting(False, "true for the library's weights, or a weights file")
    sites: Literal["pools", "strides", "all"] | list[str] = setting(
        "pools", "what the pool replaces: pools, strides, all, or a list of module names"
    )
    mean: list[float] | None = setting(None, "subtracted from each channel of the input")
    std: list[Annotated[float, Field(gt=0)]] | None = setting(None, "what each is then divided by")

    @property
    def is_from_library(self) -> bool:
        return self.name.startswith(LIBRARY_PREFIXES)

    @model_validator(mode="before")
    @classmethod
    def _network_defaults(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        name = str(values.get("name", cls.model_fields["name"].default))
        return {**NETWORK_DEFAULTS.get(name, BUILT_IN_ONLY), **values}

    @model_validator(mode="after")
    def _settings_suit_the_network(self) -> Self:
        if len(self.mean or []) != len(self.std or []):
            raise ValueError("model.mean: give it and model.std the same number of values")
        if self.is_from_library and (self.kernel != 3 or self.stride):
            raise ValueError(
                f"model.kernel: each site of {self.name} has its own kernel and stride. Drop them"
            )
        if not self.is_from_library and (self.pretrained or self.sites != "pools"):
            raise ValueError(
                f"model.{'pretrained' if self.pretrained else 'sites'}: only timm: and "
                "torchvision: networks take it. Drop it, or add --model timm:resnet18"
            )
        if self.name not in NETWORK_DEFAULTS:
            for key, unset in BUILT_IN_ONLY.items():
                if getattr(self, key) != unset:
                    raise ValueError(
                        f"model.name: {self.name} is not a built-in network, and only those take "
                        f"model.{key}. {suggest(self.name, NETWORK_DEFAULTS)} For another, "
                        f"drop the key, or add --set 'model.{key}={str(unset).lower()}'"
                    )
            return self
        if self.name in SEGMENTATION_NETWORKS and (self.hidden or self.dropout):
            raise ValueError(f"model.hidden: {self.name} has no linear layer or dropout. Drop both")
        usual = NETWORK_DEFAULTS[self.name]["widths"]
        if self.name in ("resnet", *AUTO_NETWORKS):
            if not 2 <= len(self.widths) <= 8:
                raise ValueError(f"model.widths: {self.name} takes 2 to 8 widths, such as {usual}")
        elif len(self.widths) != len(usual):
            raise ValueError(
                f"model.widths: {self.name} takes {len(usual)} widths, such as {usual}"
            )
        return self


class TrainConfig(Section):
    epochs: Count = setting(8, "the most passes over the training images", le=100_000)
    batch_size: Count = setting(50, "the images in one step")
    optimizer: Literal["sgd", "adam", "adamw", "muon"] = setting("adam", "the optimizer")
    lr: float = setting(3e-3, "the learning rate", gt=0)
    head_lr_factor: float = setting(
        1.0, "what multiplies it in the layers that score the classes", gt=0
    )
    momentum: Fraction = setting(0.0, "SGD's momentum")
    nesterov: bool = setting(False, "use Nesterov's form of that momentum")
    betas: list[Fraction] = setting([0.9, 0.999], "Adam's two betas", min_length=2, max_length=2)
    weight_decay: float = setting(0.0, "the weight decay; decoupled with adamw and muon", ge=0)
    schedule: Literal["constant", "cosine", "step", "linear"] = setting(
        "linear", "how the learning rate moves"
    )
    milestones: list[Count] = setting(
        [], "the epochs after which step decays; empty for 50% and 75%"
    )
    gamma: float = setting(0.1, "what step multiplies the learning rate by", gt=0, le=1)
    warmup: float = setting(0.0, "the epochs over which the learning rate rises from 0", ge=0)
    label_smoothing: Fraction = setting(0.0, "the label smoothing of the training loss")
    monitor: Literal["loss", "accuracy"] = setting("loss", "what validation judges epochs by")
    patience: Count | None = setting(None, "stop after this many epochs without improvement")
    flip: bool = setting(False, "mirror half of the training images, left to right")
    crop: int = setting(0, "pad by so many pixels, and crop back at random", ge=0, le=2048)
    resized_crop: float | None = setting(
        None, "crop at random to at least this share of the area, and resize back", gt=0, le=1
    )
    precision: Literal["fp32", "tf32", "bf16"] = setting("fp32", "the arithmetic")
    layout: Literal["auto", Layout] = setting(
        "auto", "the feature maps' memory format; auto takes the faster"
    )
    robustness: bool = setting(True, "after training, also score under shifts and deformations")
    target: float | None = setting(
        None, "the test accuracy that convergence is timed to; null derives it", gt=0, le=1
    )

    @model_validator(mode="after")
    def _no_setting_is_ignored(self) -> Self:
        if self.momentum and self.optimizer != "sgd":
            raise ValueError(
                "train.momentum: only SGD has it. Set train.optimizer to sgd, or drop it"
            )
        if self.nesterov and not self.momentum:
            raise ValueError("train.nesterov: it needs SGD with momentum. Set train.momentum")
        if self.schedule != "step" and (self.milestones or self.gamma != 0.1):
            raise ValueError(
                f"train.{'milestones' if self.milestones else 'gamma'}: only the schedule step has "
                "it. Set train.schedule to step, or drop it"
            )
        return self


class ShapeConfig(Section):
    shape: str = Field(description="the input as NxCxHxW, such as 100x64x60x60")
    kernel: Side | None = setting(None, "the kernel; null for model.kernel")
    stride: Side | None = setting(None, "the stride; null for the kernel")
    padding: int = setting(0, "the padding on each side", ge=0)

    @field_validator("shape")
    @classmethod
    def _four_sizes(cls, shape: str) -> str:
        if not re.fullmatch(r"[1-9][0-9]{0,9}(x[1-9][0-9]{0,9}){3}", shape):
            raise ValueError(f"shape: {shape!r} is not NxCxHxW. Write four sizes: 100x64x60x60")
        return shape

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(map(int, self.shape.split("x")))


class ProfileConfig(Section):
    cases: list[ShapeConfig] = setting([], "the inputs to time the layers on", max_length=100)
    model: bool = setting(True, "also time the whole network")
    dtype: Dtype = setting("float32", "the dtype of the timed layers' input")
    layouts: list[Layout] = setting(["nchw", "channels_last"], "the layouts to time", min_length=1)
    batch_sizes: list[Count] | None = setting(
        None, "the batches of the throughput curve; null for 1, 4, 16, ... up to the case's"
    )
    reference: bool = setting(True, "also time each pool's PyTorch reference")
    processes: Count = setting(3, "the fresh processes that repeat the timing", le=100)
    pairs: Count = setting(1, "the pairs of fresh processes that --against starts with", le=100)
    rounds: Count = setting(6, "the bursts of calls that each case gets in a process", le=1000)

    @model_validator(mode="after")
    def _inputs_fit_in_memory(self) -> Self:
        for case in self.cases:
            batch = max([case.sizes[0], *(self.batch_sizes or [])])
            if batch * math.prod(case.sizes[1:]) > MAX_PROFILED_ELEMENTS:
                raise ValueError(
                    f"shape: {case.shape} at a batch of {batch} has over "
                    f"{MAX_PROFILED_ELEMENTS:,} elements. Use a smaller one"
                )
        return self


class ReportConfig(Section):
    pairs: list[Annotated[list[ClassName], Pair]] = setting(
        [], "pairs of classes whose confusions are followed epoch by epoch", max_length=12
    )
    epochs: list[Count] = setting([], "more epochs to show the classes at", max_length=8)
    groups: dict[str, Annotated[list[ClassName], Field(min_length=1)]] = setting(
        {}, "named lists of classes, each judged on its own images", max_length=12
    )
    pictures: bool = setting(True, "show images of the data, and their feature maps")
    timing: bool = setting(True, "time the layers and the networks of a comparison")
    tensorboard: bool = setting(False, "write each run's curves for TensorBoard as it trains")


class TuneConfig(Section):
    lr: list[Annotated[float, Field(gt=0)]] = setting([], "the learning rates that each pool tries")
    options: dict[str, dict[str, list[bool | int | float | str | None]]] = setting(
        {}, "by pool, the values that each of its options tries"
    )


class Config(Section):
    description: str | None = setting(None, "a sentence for the top of the report")
    data: DataConfig = DataConfig()
    model: ModelConfig = ModelConfig()
    train: TrainConfig = TrainConfig()
    profile: ProfileConfig = ProfileConfig()
    report: ReportConfig = ReportConfig()
    tune: TuneConfig = TuneConfig()
    pools: list[str] = setting(
        ["max", "avg", "regularized", "seam"],
        "the pools; the first is the baseline",
        max_length=MAX_POOLS,
    )
    seeds: list[Seed] = setting(
        [0, 1, 2, 3, 4],
        "a number of seeds, a list of them, or auto to add seeds until there are verdicts",
        min_length=1,
        max_length=MAX_SEEDS,
    )
    # With `seeds: auto`, this is set, and `seeds` lists all that may be trained.
    max_seeds: int | None = setting(
        None, "the most seeds that auto gives a pool; null for 12", ge=2, le=MAX_SEEDS
    )
    contrasts: list[Annotated[list[str], Pair]] = setting(
        [], "[candidate, baseline] pairs to judge, in place of each pool against the first"
    )
    more_contrasts: list[Annotated[list[str], Pair]] = setting([], "pairs to judge besides those")

    @model_validator(mode="before")
    @classmethod
    def _seeds_of_rounds(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        most = values.get("max_seeds")
        if match_name(values.get("seeds", most is not None and AUTO), [AUTO]) == AUTO:
            most = DEFAULT_MAX_SEEDS if most is None else most
            is_valid = type(most) is int and 2 <= most <= MAX_SEEDS  # or else its field says so
            return values | {"seeds": most if is_valid else 1, "max_seeds": most}
        if most is not None:
            raise ValueError("max_seeds: only seeds: auto has it. Add --seeds auto, or drop it")
        return values

    @field_serializer("seeds")
    def _auto_or_list(self, seeds: list[int]) -> list[int] | str:
        return AUTO if self.max_seeds else seeds

    @field_validator("seeds", mode="before")
    @classmethod
    def _count_from_zero(cls, seeds: Any) -> Any:
        if type(seeds) is not int:
            return seeds
        if not 1 <= seeds <= MAX_SEEDS:
            raise ValueError(f"seeds is {seeds}. Give a number from 1 to {MAX_SEEDS}, or auto")
        return list(range(seeds))

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("seeds: a seed is repeated, and would count twice. List each once")
        if self.data.sides and self.train.crop > (most := min(self.data.sides) // 2):
            raise ValueError(
                f"train.crop: it is the padding, and {self.train.crop} pixels would move most of "
                f"an image out of view. Use at most {most}; an eighth of the side is usual"
            )
        has_batch_norm = self.model.name in BATCH_NORM_NETWORKS or self.model.is_from_library
        if has_batch_norm and self.train.batch_size < 2:
            raise ValueError("train.batch_size: batch norm needs 2 images or more")
        if self.train.patience and not self.data.validation:
            raise ValueError(
                "train.patience: early stopping needs validation data. "
                "Set data.validation above 0, or train.patience to null"
            )
        return self
