"""From the arguments that the calls share to a config, a device and the user's code."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel

from ..config import AUTO_CONFIG, DEFAULT_CONFIG
from ..config.data_names import PLUGIN_PREFIX, is_path
from ..config.loading import Override, load_config, parse_assignment, split_override
from ..config.schema import AUTO_NETWORKS, Config
from ..config.spelling import match_name
from ..config.tasks import Task
from ..data.sources import needs_download
from ..errors import InputError
from ..models.defaults import has_masks, pools_for_masks, with_data_defaults, with_library_defaults
from ..plugins import Plugins, load_plugins
from ..plugins.registry import NETWORKS
from ..report.folder import Output
from ..study.placement import checked_count
from .folders import default_folder_name, labels_and_network

PathLike = str | Path
Paths = PathLike | Sequence[PathLike] | None
Settings = Mapping[str, object] | Sequence[str] | None  # by dotted key, or as KEY=VALUE

_KEYS = {
    "pool": "pools",
    "data": "data.source",
    "model": "model.name",
    "epochs": "train.epochs",
    "seeds": "seeds",
    "seed": "seeds",
    "no-timing": "report.timing",
    "dtype": "profile.dtype",
    "shape": "profile.cases",
    "kernel": "model.kernel",
    "stride": "model.stride",
}


@dataclass(frozen=True)
class StudyRequest:
    config: Config
    source: str  # the name of the config's file
    name: str  # for the report's title
    is_own: bool  # whether it has the data and the network that the config itself names
    changed: frozenset[str]  # the keys that the arguments or the task set

    @cached_property
    def folder_name(self) -> str:
        """Under results/."""
        return default_folder_name(self.source, self.name, [self.config], self.is_own)


def default_config(data: object, model: object, settings: Settings) -> str:
    """`auto` for the user's data, unless the user names a network that it has no recipe for."""
    given = (one for override in read_overrides(settings) for one in split_override(override))
    networks = [*as_list(model), *(one.value for one in given if one.key == "model.name")]
    has_recipe = all(match_name(name, AUTO_NETWORKS) in AUTO_NETWORKS for name in networks)
    return AUTO_CONFIG if data and has_recipe else DEFAULT_CONFIG


def read_request(
    source: PathLike | None, settings: Settings, dry_run: bool = False, **options: object
) -> StudyRequest:
    """The config, with `settings` and `options` applied. Call `start` first."""
    return request_of(source, read_overrides(settings, **options), dry_run=dry_run)


def read_source(data: PathLike | None) -> str | None:
    """`--data` as a name or an absolute path."""
    if data is None:
        return None
    return load_config(None, read_overrides(None, data=data))[1].data.source


def read_overrides(settings: Settings, **options: object) -> list[Override]:
    if isinstance(settings, Mapping):
        overrides = [Override(key, value, "--set") for key, value in settings.items()]
    else:
        overrides = [*map(parse_assignment, as_list(settings))]
    return overrides + [
        Override(_KEYS[k], v, f"--{k}") for k, v in options.items() if v is not None
    ]


def split_repeated(**options: object) -> tuple[dict[str, object], dict[str, list[Override]]]:
    """The options that have one value, and the overrides of those that have several."""
    listed = {name: list(dict.fromkeys(as_list(value))) for name, value in options.items()}
    if empty := [name for name in options if options[name] is not None and not listed[name]]:
        raise InputError(f"--{empty[0]}: the list is empty. Give a value, or leave it out.")
    single = {name: values[0] for name, values in listed.items() if len(values) == 1}
    return single, {
        name: [Override(_KEYS[name], value, f"--{name}") for value in values]
        for name, values in listed.items()
        if len(values) > 1
    }


def request_of(
    source: PathLike | None,
    overrides: list[Override],
    task: Task | None = None,
    dry_run: bool = False,
) -> StudyRequest:
    if not isinstance(source := source or DEFAULT_CONFIG, str):
        source = str(as_path(source, "config"))
    values = task.values if task else None
    name, config = load_config(source, overrides, NETWORKS, values)
    if config.model.is_from_library and source == DEFAULT_CONFIG:
        _, config = load_config(None, overrides, NETWORKS, values)
    is_plugin = config.model.name in NETWORKS
    if is_plugin and source == DEFAULT_CONFIG and has_masks(config.data, is_auto=False):
        return request_of(AUTO_CONFIG, overrides, task, dry_run)  # masks need more than 30x30
    changed = frozenset(
        one.key for override in overrides for one in split_override(override)
    ).union(task.settings if task else ())
    try:
        _, original = load_config(source, [], NETWORKS, values)
    except InputError:  # a file that only the overrides complete
        original = Config()
    # Other data or another network is another study, which must not replace the config's own.
    data, parts = config.data.source, [] if source in (DEFAULT_CONFIG, AUTO_CONFIG) else [name]
    is_alike = labels_and_network(config) == labels_and_network(original)
    is_own = is_alike and data == original.data.source
    if data != original.data.source:
        parts.append(Path(data).stem if is_path(data) else data.removeprefix(PLUGIN_PREFIX))
    if config.model.name != original.model.name:
        parts.append(config.model.name)
    title = ", ".join(parts) or name
    is_auto = source == AUTO_CONFIG
    is_named = "model.name" in changed if is_auto else "name" in config.model.model_fields_set
    if (is_auto or not is_named) and has_masks(config.data, is_auto):
        suited = [] if is_named else [Override("model.name", "unet", "data")]
        if is_auto and "pools" not in changed:
            suited.append(Override("pools", pools_for_masks(config.model.name), "data"))
        _, config = load_config(source, [*overrides, *suited], NETWORKS, values)
    if is_auto and not (dry_run and needs_download(data)):
        config = with_data_defaults(config, has_own_widths="model.widths" in changed)
    return StudyRequest(with_library_defaults(config), name, title, is_own, changed)


def start(threads: int | None, plugins: Paths) -> Plugins:
    """Set the threads, and load the user's code."""
    if count := checked_count("--threads", threads):
        torch.set_num_threads(count)
    return load_plugins(map(Path, as_list(plugins)))


def as_list(value: object) -> list[Any]:
    if isinstance(value, Iterable) and not isinstance(value, str | Mapping | BaseModel):
        return list(value)
    return [] if value is None else [value]


def as_path(value: object, option: str) -> Path:
    """A stored result stands for its file."""
    if not isinstance(path := getattr(value, "path", None) or value, str | os.PathLike):
        raise InputError(f"{option}: {type(value).__name__} is not a path. Give a file or folder.")
    return Path(path).expanduser()


def check_baseline_is_kept(baseline: PathLike | None, written: Path) -> None:
    if baseline and Path(baseline).resolve() == written.resolve():
        raise InputError(
            f"--baseline: this result would replace {baseline}. Choose another folder with --out."
        )


@contextmanager
def no_stale_ci_files(outputs: list[Output], is_gate: bool) -> Iterator[None]:
    """After a failure, remove the CI files of the last of `outputs`, which may grow meanwhile."""
    try:
        yield
    except BaseException as error:
        # A failed write leaves the earlier result whole, unless that is a verdict for CI.
        if outputs and (is_gate or not isinstance(error, OSError)):
            with suppress(InputError, OSError):
                outputs[-1].remove_ci_files()
        raise
