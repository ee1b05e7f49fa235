"""From a file or a packaged name, plus overrides, to a checked Config."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from ..errors import InputError, suggest
from . import DEFAULT_CONFIG, packaged_configs
from .data_names import NAMED_DATA, is_path
from .pool_list import pool_labels
from .schema import AUTO, BUILT_IN_ONLY, LIBRARY_PREFIXES, NETWORK_DEFAULTS, Config
from .spelling import bare_type, is_section, match_name, normalize, plain
from .yaml_text import INVISIBLE, MAX_BYTES, name_character, parse_yaml, remove_invisible

SECTIONS = ("data", "model", "train", "profile", "report", "tune")
TASKS = "tasks"
CONTRASTS = ("contrasts", "more_contrasts")


@dataclass(frozen=True)
class Override:
    key: str  # dotted
    value: Any
    flag: str  # as the user typed it, for messages


def parse_assignment(text: str) -> Override:
    key, assigns, value = map(str.strip, remove_invisible(text).partition("="))
    if not assigns or not key:
        raise InputError(f"--set {text}: this is not key=value. Write, say, --set train.lr=1e-4")
    if "#" in value and not value.startswith(("'", '"', "[", "{")):
        return Override(key, value, "--set")  # YAML would drop the rest as a comment
    return Override(key, parse_yaml(value, f"--set {key}"), "--set")


def load_config(
    source: str | Path | None,
    overrides: list[Override],
    plugin_networks: Collection[str] | None = None,
    task: dict[str, Any] | None = None,
) -> tuple[str, Config]:
    """The study's name and its config.

    `plugin_networks` are the names that the user has registered. Without them `model.name` is
    taken as written, since `ResNet` may be a plugin's network and not the built-in one. `task`
    has what one task of a suite changes in the file.
    """
    path, origin = _find(source or DEFAULT_CONFIG), str(source or DEFAULT_CONFIG)
    # The default config only repeats the defaults, which a network may then replace with its own.
    values = read_config(source) if source else {}
    if values.pop(TASKS, None) is not None and task is None:
        raise InputError(f"{origin} is a suite of several tasks, which only `compare` runs.")
    _drop_outdated(values, _apply(values, settings_of(task or {}, origin)))
    anchor_paths(values, path.parent)
    flags = _apply(values, overrides)
    data_source = anchor_paths(values, Path.cwd())

    _drop_outdated(values, flags)
    model = values.get("model")
    if plugin_networks is not None and isinstance(model, dict) and "name" in model:
        model["name"] = match_name(model["name"], [*NETWORK_DEFAULTS, *plugin_networks])
    if "pools" in values:
        values["pools"] = pool_labels(values["pools"], flags.get("pools", f"{origin}: pools"))
    for key in CONTRASTS:
        if isinstance(values.get(key), list):
            values[key] = [
                pool_labels(pair, f"{origin}: {key}", values.get("pools")) for pair in values[key]
            ]
    # The description lists the changes, so that the study is not taken for the config's own.
    # A path is most often a copy of the config's data, and the report names what it found there.
    harmless = ("profile", "report", *["data.source"] * is_path(str(data_source)))
    changed = [key for key in flags if not key.startswith(harmless)]
    if changed and isinstance(values.get("description"), str) and "description" not in flags:
        values["description"] += f" Changed on the command line: {', '.join(changed)}."
    try:
        return path.stem, Config.model_validate(values)
    except ValidationError as error:
        problems = [_explain(problem, origin, flags) for problem in error.errors()[:10]]
        raise InputError("\n".join(problems)) from None


def read_config(source: str | Path) -> dict[str, Any]:
    """The file's values in the schema's spelling, not yet validated."""
    path, origin = _find(source), str(source)
    try:
        written = parse_yaml((read_pipe if path.is_fifo() else _content)(path), origin)
    except OSError as error:
        raise InputError(f"{origin}: {error.strerror}. Check the file's permissions.") from None
    if not isinstance(written, dict | None):
        raise InputError(f"{origin}: a config is a mapping of sections, as in train: {{epochs: 2}}")
    return {
        match_name(key, [TASKS]): value
        for key, value in normalize(written or {}, Config, origin).items()
        if value is not None or key not in SECTIONS  # a section that is all commented out is null
    }


def settings_of(values: dict[str, Any], origin: str) -> list[Override]:
    """What a task's mapping changes. A section with nothing in it changes nothing."""
    given = (
        Override(str(key), value, origin)
        for key, value in values.items()
        if value or match_name(key, SECTIONS) not in SECTIONS
    )
    return [single for override in given for single in split_override(override)]


def split_override(override: Override) -> list[Override]:
    """One for each key that it sets, in the schema's spelling."""
    nested = plain(override.value)
    for part in reversed(override.key.split(".")):
        nested = {part: nested}
    found = _settings_in(normalize(nested, Config, override.flag), Config, override.key.count("."))
    return [Override(key, value, override.flag) for key, value in found]


def _drop_outdated(values: dict[str, Any], changed: Collection[str]) -> None:
    """Forget what describes a network, pools or seeds that the `changed` keys have replaced."""
    model = values.get("model")
    if "model.name" in changed and model and str(model["name"]).startswith(LIBRARY_PREFIXES):
        for key in (*BUILT_IN_ONLY, "kernel", "stride"):
            if f"model.{key}" not in changed:
                model.pop(key, None)
    is_auto = match_name(values.get("seeds"), [AUTO]) == AUTO
    if "seeds" in changed and "max_seeds" not in changed and not is_auto:
        values.pop("max_seeds", None)
    for key in CONTRASTS:
        if "pools" in changed and key not in changed:
            values.pop(key, None)


def _find(source: str | Path) -> Path:
    packaged = packaged_configs()
    if source not in packaged and Path(source).exists() and not Path(source).is_dir():
        return Path(source)
    if (name := match_name(source, packaged)) in packaged:
        return packaged[name]
    is_data = match_name(source, NAMED_DATA) in NAMED_DATA
    fix = f"Write --data {source}" if is_data else suggest(str(source), packaged)
    raise InputError(f"{source}: no such config file or packaged config. {fix}")


def _content(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_BYTES + 1)


# A command reads its config several times, and a pipe gives its content once.
read_pipe = cache(_content)


def anchor_paths(values: dict[str, Any], folder: Path) -> Any:
    """Make paths absolute, and a data set's name exact. Returns `data.source`."""
    model = values.get("model")
    if isinstance(model, dict) and (file := model.get("pretrained")) and isinstance(file, str):
        words = {"true": True, "yes": True, "false": False, "no": False}
        model["pretrained"] = words.get(
            file.lower(), str((folder / Path(file).expanduser()).resolve())
        )
    data = values.get("data")
    source = data.get("source") if isinstance(data, dict) else None
    if source and isinstance(source, str) and is_path(source):
        path, name = (folder / Path(source).expanduser()).resolve(), match_name(source, NAMED_DATA)
        is_name = name in NAMED_DATA and not os.path.lexists(path)
        source = values["data"]["source"] = name if is_name else str(path)
    return source


def _apply(values: dict[str, Any], overrides: list[Override]) -> dict[str, str]:
    """Change `values`, and return the flag that set each key. No override may undo another."""
    flags: dict[str, str] = {}
    for single in (single for override in overrides for single in split_override(override)):
        for other, flag in flags.items():
            shorter, longer = sorted((single.key, other), key=len)
            if f"{longer}.".startswith(f"{shorter}."):
                raise InputError(
                    f"{single.flag}: {longer} is set twice, here and by {flag}. Keep one."
                )
        flags[single.key] = single.flag
        _assign(values, single)
    return flags


def _settings_in(values: dict[Any, Any], kind: Any, dots: int) -> Iterator[tuple[str, Any]]:
    """Dotted keys and their values. A section given as a mapping sets only the keys it names."""
    for key, value in values.items():
        field = kind.model_fields.get(key) if is_section(kind) else None
        inner = bare_type(field.annotation) if field else None
        if dots > 0 or (is_section(inner) and isinstance(value, dict) and value):
            yield from ((f"{key}.{k}", v) for k, v in _settings_in(value, inner, dots - 1))
        else:
            yield str(key), value


def _assign(values: dict[str, Any], override: Override) -> None:
    *sections, key = override.key.split(".")
    for section in sections:
        if not isinstance(values.setdefault(section, {}), dict):
            raise InputError(
                f"{override.flag} {override.key}: {section} has no keys. Set it whole."
            )
        values[section] = dict(values[section])  # an alias may share it with another section
        values = values[section]
    values[key] = override.value


def _explain(problem: Any, origin: str, flags: dict[str, str]) -> str:
    key = ".".join(map(str, problem["loc"]))
    message = str(problem["ctx"]["error"]) if problem["type"] == "value_error" else None
    blamed = [f"{key}.", f"{(message or key).partition(':')[0]}."]
    setters = (flags[k] for k in flags if any(name.startswith(f"{k}.") for name in blamed))
    location = next(setters, origin)
    if message:
        return f"{location}: {message}."

    fields, description = Config.model_fields, None
    for part in problem["loc"]:
        if part in fields:
            description, kind = fields[part].description, fields[part].annotation
            inner = [k for k in (kind, *get_args(kind)) if is_section(k)]
            fields = inner[0].model_fields if inner else {}
    if problem["type"] in ("extra_forbidden", "invalid_key"):
        names = [*fields, TASKS] if fields is Config.model_fields else [*fields]
        fix = _misplaced(key) or suggest(str(problem["loc"][-1]), names)
        return f"{location}: {key} is not a setting. {fix}"
    if problem["type"] == "missing":
        return f"{location}: {key} is missing. Add it: {description}."
    found = f"{location}: {key} is {problem['input']!r:.60}"
    if isinstance(text := problem["input"], str) and (hidden := re.search(f"[{INVISIBLE}]", text)):
        return f"{found}. Delete its invisible character, {name_character(hidden[0])}."
    if problem["type"] == "model_type":
        return f"{found}. Make it a mapping of: {', '.join(fields)}."
    need = problem["msg"].replace("Input should", "It should").replace("a valid ", "of the type ")
    meaning = f" ({description})" if description else ""
    return f"{found}. {need}{meaning}."


def _misplaced(key: str) -> str | None:
    word = key.rpartition(".")[2]
    homes = [name for name in SECTIONS if word in type(getattr(Config(), name)).model_fields]
    return f"Did you mean {homes[0]}.{word}?" if homes else None
