"""What gets timed. Cases with the same input and pass form a group, which has max pooling."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from pydantic import BaseModel, ConfigDict

from ..config.schema import (
    NETWORK_DEFAULTS,
    Config,
    Layout,
    ModelConfig,
    ProfileConfig,
    TrainConfig,
)
from ..errors import InputError
from ..models.pool_validation import validate_pool
from ..models.pools import resolve_pools
from ..models.sites import pool_sites
from ..pooling.arguments import windows
from ..results.profile import CLOCKS, Clock, Kind, Pass
from ..results.spec import Pool
from ..storage import digest
from .memory import explaining_memory_errors

SMALL_ELEMENTS = 2**22
PASSES: tuple[Pass, ...] = ("forward", "forward+backward")


class Case(BaseModel):
    model_config = ConfigDict(frozen=True)

    kind: Kind
    pool: Pool  # for a copy or a read, max pooling
    shape: tuple[int, ...]
    layout: Layout
    dtype: str  # for a network, the training precision
    passes: Pass
    clock: Clock | None = None  # on an NVIDIA GPU
    model: ModelConfig | None = None
    classes: int | None = None
    sweep: bool = False  # only a point of the throughput curve

    @property
    def group(self) -> str:
        network = []
        if self.model:
            settings = self.model.model_dump(exclude={"kernel", "stride"}, exclude_defaults=True)
            network = [f"{self.model.name}-{digest([settings, self.classes])[:6]}"]
        pool = self.pool
        windows = f"k{_sides(pool.kernel)}s{_sides(pool.stride)}"
        if pool.padding:
            windows += f"p{_sides(pool.padding)}"
        if pool.ceil_mode:
            windows += "ceil"
        size = [_sides(self.shape), windows]
        timed = f"{self.passes}@{self.clock}" if self.clock else self.passes
        return "/".join([*network, *size, self.layout, self.dtype, timed])

    @property
    def id(self) -> str:
        """The same for the same work, in any profile."""
        if self.kind in ("copy", "read"):
            return f"{self.kind}/{self.group}"
        options = [f"{key}={value}" for key, value in sorted(self.pool.options.items())]
        return f"{self.kind}/{','.join([self.pool.name, *options])}/{self.group}"

    @property
    def input(self) -> tuple[tuple[int, ...], str, Layout]:
        return self.shape, "float32" if self.model else self.dtype, self.layout

    @property
    def is_small(self) -> bool:
        is_large_network = self.model and self.model.name not in NETWORK_DEFAULTS
        return math.prod(self.shape) <= SMALL_ELEMENTS and not is_large_network

    @property
    def from_plugin(self) -> bool:
        return self.pool.source is not None

    @property
    def control(self) -> "Case":
        """The same work with max pooling, which is the control for machine load."""
        pool = Pool(label="max", name="max", kernel=1, stride=1).at(self.pool.windows)
        return self.model_copy(update={"pool": pool, "kind": "network" if self.model else "layer"})

    def on(self, clock: Clock) -> "Case":
        return self.model_copy(update={"clock": clock})


@dataclass(frozen=True)
class Subject:
    """A pool in its network."""

    pool: Pool
    model: ModelConfig
    train: TrainConfig
    image_shape: tuple[int, ...]
    classes: int
    training_images: int

    @property
    def batch(self) -> int:
        return min(self.train.batch_size, self.training_images)

    @property
    def layer_inputs(self) -> list[tuple[Pool, tuple[int, ...]]]:
        """The pool at each of its sites, with its input."""
        sites = pool_sites(self.model, self.pool, self.image_shape)
        return [(site.pool, (self.batch, *site.shape)) for site in sites]

    def layer_cases(self, layout: Layout, passes: Pass, dtype: str) -> list[Case]:
        return [
            Case(kind="layer", pool=pool, shape=shape, layout=layout, dtype=dtype, passes=passes)
            for pool, shape in self.layer_inputs
        ]

    def network_case(self, layout: Layout, passes: Pass) -> Case:
        return Case(
            kind="network",
            pool=self.pool,
            shape=(self.batch, *self.image_shape),
            layout=layout,
            dtype=self.train.precision,
            passes=passes,
            model=self.model,
            classes=self.classes,
        )


def listed_inputs(config: Config, device: str) -> list[tuple[Pool, tuple[int, ...]]]:
    """Each pool with each of `profile.cases`, tried once."""
    inputs = []
    for case, label in product(config.profile.cases, config.pools):
        stride = case.stride or (None if case.kernel else config.model.stride)
        [pool] = resolve_pools([label], case.kernel or config.model.kernel, stride)
        try:
            pool = pool.at(windows(pool.kernel, pool.stride, case.padding))
        except ValueError as error:
            raise InputError(f"profile.cases: {error}.") from None
        _validate(pool, case.sizes[1:], device, "nchw")
        inputs.append((pool, case.sizes))
    return inputs


def validate_layouts(cases: list[Case], device: str) -> None:
    """Refuse a layer that fails in one of the layouts, before any training."""
    layers = {(c.pool.identity, c.shape[1:], c.layout): c.pool for c in cases if c.kind == "layer"}
    for (_, shape, layout), pool in layers.items():
        _validate(pool, shape, device, layout)


def _validate(pool: Pool, shape: tuple[int, ...], device: str, layout: Layout) -> None:
    with explaining_memory_errors(f"checking {pool.label} on Nx{'x'.join(map(str, shape))}"):
        validate_pool(pool, shape, device, layout)


def list_cases(
    config: ProfileConfig,
    inputs: list[tuple[Pool, tuple[int, ...]]],
    subjects: list[Subject],
    device: str,
) -> list[Case]:
    inputs = [*inputs, *(pair for subject in subjects for pair in subject.layer_inputs)]
    cases = [case for pool, shape in inputs for case in _layer_cases(config, pool, shape)]
    if config.model:
        for subject, layout, passes in product(subjects, config.layouts, PASSES):
            cases.append(subject.network_case(layout, passes))
    if device.startswith("cuda"):
        cases = [case.on(clock) for case in cases for clock in CLOCKS]

    unique: dict[str, Case] = {}
    for case in sorted(cases, key=lambda case: case.sweep):
        unique.setdefault(case.control.id, case.control)
        unique.setdefault(case.id, case)
    return list(unique.values())


def _sides(size: int | tuple[int, ...]) -> str:
    return "x".join(map(str, size)) if isinstance(size, tuple) else str(size)


def _layer_cases(config: ProfileConfig, pool: Pool, shape: tuple[int, ...]) -> Iterator[Case]:
    batches = config.batch_sizes
    if batches is None:
        batches = [4**power for power in range(16) if 4**power < shape[0]]
    for layout in config.layouts:
        forward = Case(
            kind="layer",
            pool=pool,
            shape=shape,
            layout=layout,
            dtype=config.dtype,
            passes="forward",
        )
        yield forward
        yield forward.model_copy(update={"passes": "forward+backward"})
        if config.reference and pool.has_reference:
            yield forward.model_copy(update={"kind": "reference"})
        for kind in ("copy", "read"):
            yield forward.control.model_copy(update={"kind": kind})
        for batch in batches:
            yield forward.model_copy(update={"shape": (batch, *shape[1:]), "sweep": True})
