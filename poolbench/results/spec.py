"""Everything that decides a run's numbers, and the key that is derived from it."""

import math
from functools import partial
from typing import Any, Self

from pydantic import Field, JsonValue
from torch import nn

from .. import __version__
from ..config.pool_list import Option, PoolChoice
from ..config.schema import ORIGINAL, Config, DataConfig, ModelConfig, TrainConfig
from ..pooling.arguments import Windows, compact, windows
from ..pooling.registry import POOLS
from ..sharing import build_unshared
from ..storage import digest, slug
from .base import Model, omitted_if_none
from .rendering import Rendering

Size = int | tuple[int, int]
Settings = dict[str, JsonValue]  # by dotted key, such as train.lr
Differences = dict[str, list[JsonValue]]  # by dotted key, the two values
# What the user's code built and computed, by name: a random projection of tensors, a digest of
# plain values, or None for what differs from call to call.
Probe = dict[str, list[float] | str | None]

# Relative to the projection's norm. Another CPU or thread count rounds differently. That can switch
# a ReLU or a maximum, which changes gradients much more than values.
_TOLERANCE, _GRADIENT_TOLERANCE = 1e-4, 2e-2

# Data and weights are known by their hashes, the pool has its own size, and the target only reads
# the curves.
_NOT_IN_KEY = {"data.source", "model.kernel", "model.stride", "train.target", "pool.label"}
_NOT_IN_KEY |= {"model.pretrained"}
_PROBES = {"pool_probe": "pool.source", "network_probe": "network_source"}
_DIGESTS = {
    "data_hash": "the data",
    "copies_hash": "the data",
    "software": "the installed software",
    "pool.source": "the plugin's source",
    "network_source": "the plugin's source",
    "pool.code": "poolbench's pooling code",
    "code": "poolbench's training code",
}


class Pool(Model):
    """A registered pool with every option resolved."""

    label: str  # the user's label, or else the pool as the user asked for it
    name: str
    kernel: Size
    stride: Size
    # The next two are set only for the pool at one site of a network.
    padding: Size = Field(default=0, exclude_if=lambda padding: not padding)
    ceil_mode: bool = Field(default=False, exclude_if=lambda ceil_mode: not ceil_mode)
    options: dict[str, Option] = {}  # defaults included
    source: str | None = None  # a digest of the user's code, unless the pool is built in
    code: str | None = None  # a digest of poolbench's own pooling code that it may use

    @property
    def identity(self) -> tuple[object, ...]:
        return self.name, self.windows, frozenset(self.options.items())

    @property
    def all_options(self) -> dict[str, Option]:
        """With those that the pool gained after this was stored, set as it then behaved."""
        is_blur = self.name == "blur" and self.source is None
        return {"edge": "rescale", **self.options} if is_blur else self.options

    @property
    def is_original(self) -> bool:
        """Whether it stands for a timm or torchvision network as it is."""
        return self.name == ORIGINAL and self.source is None

    @property
    def has_reference(self) -> bool:
        return not self.is_original and POOLS[self.name].reference is not None

    def is_fused(self, device: str) -> bool | None:
        """Whether compiled kernels do its work. None for the user's own, and `original`."""
        if self.source or self.name not in POOLS or not POOLS[self.name].is_built_in:
            return None
        layer = self.build(channels=1)
        is_pytorchs = isinstance(layer, nn.MaxPool2d | nn.AvgPool2d)
        return is_pytorchs or device.partition(":")[0] in getattr(layer, "fused_on", ())

    @property
    def windows(self) -> Windows:
        return windows(self.kernel, self.stride, self.padding, self.ceil_mode)

    def at(self, site: Windows) -> Self:
        kernel, stride, padding = map(compact, site[:3])
        sizes = {"kernel": kernel, "stride": stride, "padding": padding}
        return self.model_copy(update=sizes | {"ceil_mode": site.ceil_mode})

    def build(
        self, channels: int, reference: bool = False, return_indices: bool = False
    ) -> nn.Module:
        entry = POOLS[self.name]
        create = partial(
            entry.create, channels, self.windows, self.all_options, reference, return_indices
        )
        return build_unshared(create) if self.source else create()


class RunSpec(Model):
    data: DataConfig
    model: ModelConfig
    train: TrainConfig
    pool: Pool
    seed: int
    fold: int | None = None  # from 0, under cross-validation
    device: str
    data_hash: str
    copies_hash: str | None = None  # of the groups of near copies, which decide the splits
    rendering: Rendering = Rendering()
    network_source: str | None = None  # a digest of the user's code, unless it is built in
    pool_probe: Probe | None = omitted_if_none()
    network_probe: Probe | None = omitted_if_none()
    library: str | None = None  # for timm or torchvision, its version and the initial weights
    code: str | None = None  # a digest of poolbench's code for data, networks and training
    software: str | None = None  # a digest of all that is installed, for a gate's runs
    poolbench: str = __version__

    @property
    def settings(self) -> Settings:
        """Two runs with equal settings are the same run."""
        flat = flatten(self.model_dump(exclude={*_PROBES}))
        flat["device"] = self.device.partition(":")[0]
        for field, key in _PROBES.items():
            if probe := getattr(self, field):
                flat[key] = f"{flat[key]}-{digest(probe)}"
        return {key: value for key, value in flat.items() if key not in _NOT_IN_KEY}

    @property
    def key(self) -> str:
        return digest(self.settings)

    def matched_to(self, other: "RunSpec") -> Self:
        """With the probes of `other` that differ only by rounding, which must change no key."""
        theirs = {field: getattr(other, field) for field in _PROBES}
        same = {
            field: probe
            for field, probe in theirs.items()
            if probe and getattr(self, field) and not probe_differences(probe, getattr(self, field))
        }
        return self.model_copy(update=same)

    @property
    def title(self) -> str:
        fold = "" if self.fold is None else f", fold {self.fold}"
        return f"{self.pool.label}, seed {self.seed}{fold}"

    @property
    def folder_name(self) -> str:
        fold = "" if self.fold is None else f"-fold{self.fold}"
        return f"{slug(self.pool.name)}-seed{self.seed}{fold}-{self.key}"

    @property
    def config(self) -> Config:
        """The config that trains this run again, given its fold."""
        (kernel, _), (stride, _), *_ = self.pool.windows
        sizes: dict[str, Option] = {"kernel": kernel, "stride": stride}
        sizes = {} if self.model.is_from_library else sizes
        pools = [PoolChoice(self.pool.name, sizes | self.pool.all_options).text]
        return Config(
            data=self.data, model=self.model, train=self.train, pools=pools, seeds=[self.seed]
        )


def differences(old: Settings, new: Settings) -> Differences:
    keys = dict.fromkeys([*old, *new])
    return {key: [old.get(key), new.get(key)] for key in keys if old.get(key) != new.get(key)}


def probe_differences(old: Probe, new: Probe) -> list[str]:
    """The names of the parts that differ by more than rounding."""
    names = []
    for name in old | new:
        before, after = old.get(name, ""), new.get(name, "")
        if isinstance(before, list) and isinstance(after, list):
            tolerance = _GRADIENT_TOLERANCE if name.startswith("gradient") else _TOLERANCE
            if math.dist(before, after) > tolerance * math.hypot(*before):
                names.append(name)
        elif before != after and None not in (before, after):
            names.append(name)
    return names


def describe_changes(old: RunSpec, new: RunSpec) -> str:
    changed = differences(old.settings, new.matched_to(old).settings)
    implied = {"poolbench": ("code", "pool.code"), "pool.name": ("pool.source", "pool.code")}
    hidden = {key for cause in implied.keys() & changed for key in implied[cause]}
    names = _DIGESTS
    if (old.pool.source, old.network_source) == (new.pool.source, new.network_source):
        names = names | dict.fromkeys(_PROBES.values(), "what the plugin computes")
    changes = [
        f"{names[key]} changed" if key in names else f"{key} was {before}, is {after}"
        for key, (before, after) in changed.items()
        if key not in hidden
    ]
    return "; ".join(dict.fromkeys(changes))


def flatten(values: dict[str, Any], prefix: str = "") -> Settings:
    flat: Settings = {}
    for key, value in values.items():
        flat |= (
            flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat
