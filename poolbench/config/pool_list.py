"""Pools as users name them: `max,regularized,window=[3,5],blur,label=Ours`."""

import json
import math
import re
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from ..errors import InputError
from .schema import MAX_POOLS, ORIGINAL
from .spelling import match_name, normalize
from .yaml_text import parse_yaml, remove_invisible

Option = bool | int | float | str | None

LABEL = "label"
_QUOTED = r""""(?:\\.|[^"\\])*"|'(?:''|[^'])*'"""
_LIST = rf"""\[(?:{_QUOTED}|[^]"'])*\]"""
# A word ends at a comma, unless that is in a list or in a quoted value.
_WORD = re.compile(rf"(?:[^,=]*=\s*(?:{_QUOTED}|{_LIST})|\s*{_LIST})\s*(?=,|$)|[^,]+")


@dataclass
class PoolChoice:
    name: str
    options: dict[str, Option] = field(default_factory=dict)
    given_label: str | None = None

    @property
    def text(self) -> str:
        """A way to ask for it, without its given label."""
        options = (f"{key}={option_text(value)}" for key, value in sorted(self.options.items()))
        return ",".join([self.name, *options])

    @property
    def label(self) -> str:
        """Its name in reports."""
        return self.given_label or self.text

    def __str__(self) -> str:
        label = f",{LABEL}={option_text(self.given_label)}" if self.given_label else ""
        return self.text + label

    def tune(self, key: Any, value: Any, origin: str) -> None:
        if key in self.options:
            raise InputError(f"{origin}: {self.name} is given {key} twice. Keep one.")
        is_finite = not isinstance(value, float) or math.isfinite(value)
        if not isinstance(value, Option) or not is_finite or "," in str(value):
            raise InputError(
                f"{origin}: {key} of {self.name} is {value!r}. Give a number, word, true or false."
            )
        self.options[str(key)] = value


def parse_pools(text: str, origin: str) -> list[PoolChoice]:
    """A word starts a pool, and key=value sets an option of the one before.

    Names are spelled as registered, so `Max` is `max` unless a plugin has registered `Max`.
    """
    from ..pooling.registry import POOLS  # imported here, since it imports torch

    pools, names = [], [*POOLS, ORIGINAL]
    for written in _parse_as_written(text, origin):
        pool = PoolChoice(match_name(written.name, names))
        entry = POOLS.get(pool.name)
        parameters = entry.options if entry else {}
        kinds: dict[str, Any] = {"kernel": int, "stride": int}
        if entry and entry.is_built_in:  # a plugin's builder gets its values as written
            kinds |= {key: parameter.annotation for key, parameter in parameters.items()}
        for key, value in written.options.items():
            key = match_name(key, [*kinds, *parameters])
            pool.tune(key, normalize(value, kinds.get(key), origin), origin)
        if written.given_label and LABEL in parameters:  # a plugin's option of that name wins
            pool.tune(LABEL, written.given_label, origin)
        else:
            pool.given_label = written.given_label
        pools.append(pool)
    for pool in pools:
        taken = [other.label for other in pools if other is not pool]
        if pool.given_label in taken + [name for name in names if name != pool.name]:
            raise InputError(
                f"{origin}: the label {pool.label} of {pool.text} names another pool too. "
                "Give each pool its own."
            )
    return pools


def _parse_as_written(text: str, origin: str) -> list[PoolChoice]:
    grids: list[list[tuple[Any, Any]]] = []
    for word in filter(None, map(str.strip, _WORD.findall(remove_invisible(text)))):
        key, tunes, value = map(str.strip, word.partition("="))
        if not tunes:
            is_list = re.fullmatch(_LIST, word)
            grids.append([("name", parse_yaml(word, f"{origin} {word}") if is_list else word)])
        elif not grids:
            raise InputError(f"{origin}: {word} tunes no pool. Name one first: regularized,{word}")
        elif key.lower() == LABEL and not re.fullmatch(f"{_QUOTED}|{_LIST}", value):
            grids[-1].append((key, value))  # not as YAML, in which # and : have a meaning
        else:
            grids[-1].append((key, parse_yaml(value, f"{origin} {word}")))
    if not grids:
        raise InputError(f"{origin}: no pool is named. Give one or more, as in max,regularized")
    return [pool for (_, names), *options in grids for pool in _grid(names, options, origin)]


def pool_labels(entries: Any, origin: str, listed: Any = None) -> Any:
    """One text a pool, from a config's words and mappings. The schema refuses other shapes.

    An entry may be the label of one of the pools that are `listed` already.
    """
    if isinstance(entries, str):
        entries = [entries]
    if not isinstance(entries, list):
        return entries
    known = _parse_as_written(",".join(listed), origin) if isinstance(listed, list) else []
    by_label = {pool.given_label: str(pool) for pool in known}
    words: list[str] = []
    for entry in entries:
        if isinstance(entry, dict) and "name" in entry:
            options = [(key, value) for key, value in entry.items() if key != "name"]
            words += map(str, _grid(entry["name"], options, origin))
        elif isinstance(entry, str):
            words.append(by_label.get(entry, entry))
        else:
            raise _not_a_pool(entry, origin)
    # Joined, since YAML splits [regularized,window=5] at its comma. Plugins may not be loaded yet.
    return [*map(str, _parse_as_written(",".join(words), origin))]


def _grid(names: Any, given: list[tuple[Any, Any]], origin: str) -> list[PoolChoice]:
    """A pool for each combination of the values that are lists. The name varies fastest."""
    lists = [(key, value if isinstance(value, list) else [value]) for key, value in given]
    labels = [label for key, values in lists if str(key).lower() == LABEL for label in values]
    options = [(key, values) for key, values in lists if str(key).lower() != LABEL]
    axes = [*(values for _, values in options), names if isinstance(names, list) else [names]]
    if not 0 < (size := math.prod(map(len, axes))) <= MAX_POOLS:
        raise InputError(f"{origin}: a grid gives {size:,} pools. Make it give 1 to {MAX_POOLS}.")
    pools = []
    for *values, name in product(*axes):
        if not isinstance(name, str):
            raise _not_a_pool(name, origin)
        pools.append(PoolChoice(name))
        for (key, _), value in zip(options, values, strict=True):
            pools[-1].tune(key, value, origin)
    if labels and len(labels) != size:
        raise InputError(
            f"{origin}: {len(labels)} label(s) for {'; '.join(pool.text for pool in pools)}. "
            "Give one for each pool, as a list in that order."
        )
    for pool, label in zip(pools, labels, strict=False):
        pool.given_label = " ".join(label.split()) if isinstance(label, str) else None
        if not pool.given_label or not pool.given_label.isprintable():
            raise InputError(f"{origin}: the label of {pool.text} is {label!r}. Give quoted text.")
    return pools


def _not_a_pool(entry: Any, origin: str) -> InputError:
    return InputError(
        f"{origin}: {entry!r} is not a pool. Write a name, or a mapping such as "
        "{name: regularized, window: 5}."
    )


def option_text(value: Option) -> str:
    if isinstance(value, str) and value.isidentifier() and parse_yaml(value, "") == value:
        return value
    return json.dumps(value, ensure_ascii=False)
