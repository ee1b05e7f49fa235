"""The tasks of a suite: a config's `tasks`, and each combination of repeated data and networks."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..errors import InputError, suggest
from ..storage import digest, slug
from .data_names import PLUGIN_PREFIX
from .loading import TASKS, Override, anchor_paths, read_config, settings_of, split_override
from .schema import Config
from .spelling import match_name, normalize, plain

MAX_TASKS = 100
_DATA_AND_NETWORK = {"data.source", "model.name"}  # by which tasks are usually named
_OWN_FOLDERS = ("figures", "runs", "profiles", "ci")


@dataclass(frozen=True)
class Task:
    name: str
    values: dict[str, Any] = field(default_factory=dict)  # that change the rest of the config
    overrides: tuple[Override, ...] = ()

    @property
    def settings(self) -> dict[str, Any]:
        """`values` by dotted key."""
        return {own.key: own.value for own in settings_of(self.values, f"{TASKS}.{self.name}")}

    def with_overrides(self, overrides: list[Override]) -> "Task":
        """These replace any of the same keys."""
        keys = {override.key for override in overrides}
        earlier = (single for override in self.overrides for single in split_override(override))
        return replace(self, overrides=(*(o for o in earlier if o.key not in keys), *overrides))


def task_folder(name: str) -> str:
    """Different names get different folders, also where the file system ignores case."""
    is_plain = re.fullmatch("[a-z0-9][a-z0-9-]{0,47}", name) and name not in _OWN_FOLDERS
    return name if is_plain else f"{slug(name)}-{digest(name)[:6]}"


def list_tasks(
    source: str, overrides: list[Override], repeated: Mapping[str, Sequence[Override]]
) -> list[Task]:
    """Empty for a single study. `repeated` has the values of each option that has several."""
    about_tasks = [o for o in overrides if match_name(o.key.partition(".")[0], [TASKS]) == TASKS]
    for_all_tasks = tuple(override for override in overrides if override not in about_tasks)
    written = read_config(source).get(TASKS)
    tasks = {} if written is None else _read_tasks(written, source, for_all_tasks)
    for override in about_tasks:
        _change(tasks, override, for_all_tasks)
    if not tasks and (written is not None or about_tasks):
        raise InputError(f"{TASKS}: no task is left. Give at least one, or drop the key.")
    if not tasks and not repeated:
        return []

    for override in (*for_all_tasks, *(options[0] for options in repeated.values())):
        for key in {single.key for single in split_override(override)} & _DATA_AND_NETWORK:
            if len({str(task.settings.get(key)) for task in tasks.values()}) > 1:
                raise InputError(
                    f"{override.flag}: the tasks differ in {key}, and this would replace it in all "
                    f"of them. For one task, write --set {TASKS}.{next(iter(tasks))}.{key}=VALUE."
                )
    if max(len(tasks), 1) * math.prod(map(len, repeated.values())) > MAX_TASKS:
        raise InputError(f"{TASKS}: there are over {MAX_TASKS}. Split the suite.")
    combined = list(tasks.values()) or [Task("", {}, for_all_tasks)]
    for options in repeated.values():
        combined = [
            Task(f"{task.name}, {name}".removeprefix(", "), task.values, (*task.overrides, option))
            for task in combined
            for name, option in zip(_short_names(options), options, strict=True)
        ]
    return combined


def _read_tasks(written: Any, origin: str, for_all_tasks: tuple[Override, ...]) -> dict[str, Task]:
    example = "as in tasks: {fashion: {data: {source: fashion-mnist}}}"
    if not isinstance(written, dict):
        raise InputError(f"{origin}: {TASKS} maps each task's name to its settings, {example}")
    tasks = {}
    for key, values in written.items():
        if not (name := str(key).strip()) or name in tasks:
            raise InputError(f"{origin}: the task name {key!r} is empty or repeated. Rename it.")
        if not isinstance(values or {}, dict):
            raise InputError(f"{origin}: {TASKS}.{name} is not a mapping of settings, {example}")
        tasks[name] = Task(name, values or {}, for_all_tasks)
    return tasks


def _change(
    tasks: dict[str, Task], override: Override, for_all_tasks: tuple[Override, ...]
) -> None:
    """`tasks` gives them all, `tasks.NAME=null` drops one, and `tasks.NAME.KEY` changes one."""
    rest, value = override.key.partition(".")[2], plain(override.value)
    if not rest:
        tasks.clear()
        for name, task in _read_tasks(value, override.flag, for_all_tasks).items():
            tasks[name] = replace(task, values=normalize(task.values, Config, override.flag))
            anchor_paths(tasks[name].values, Path.cwd())
        return
    # A name may hold dots, so the longest one that fits is taken.
    fitting = [name for name in tasks if f"{rest}.".startswith(f"{name}.")]
    if not fitting:
        word = rest.partition(".")[0]
        advice = suggest(word, tasks) if tasks else "The config has none."
        raise InputError(f"{override.flag} {override.key}: there is no task {word}. {advice}")
    name = max(fitting, key=len)
    if key := rest[len(name) + 1 :]:
        tasks[name] = tasks[name].with_overrides(split_override(replace(override, key=key)))
    elif value is None:
        del tasks[name]
    elif isinstance(value, dict):
        tasks[name] = tasks[name].with_overrides(settings_of(value, override.flag))
    else:
        raise InputError(
            f"{override.flag} {override.key}: give settings, or null to drop the task."
        )


def _short_names(options: Sequence[Override]) -> list[str]:
    whole = [str(option.value) for option in options]
    short = [Path(text.removeprefix(PLUGIN_PREFIX)).name or text for text in whole]
    return short if len(set(short)) == len(short) else whole
