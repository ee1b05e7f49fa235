"""The user's source behind a registered pool, network or data set.

Code in a file counts with the whole file and its imports. Code in the running script or notebook
counts function by function, so that the rest of the script can change.
"""

import dis
import gc
import inspect
import json
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import InputError
from ..pooling.registry import Entry
from ..storage import digest
from .imports import digest_files, module_files, origin, with_imports
from .registry import Registered

SCRIPT_FUNCTIONS = "__main__.txt"  # in a run's copy of the source
_CONTAINERS = list | tuple | partial | MethodType | CellType | property | staticmethod | classmethod
_MODULE_INTERNALS = frozenset(vars(nn.Module()))


@dataclass(frozen=True)
class Source:
    digest: str
    files: frozenset[Path]  # the user's own, without installed packages
    script: list[FunctionType]  # the functions that are in no such file


def find_source(entry: Entry | Registered, built: object = None) -> Source:
    """`built` is a module that the entry has built, whose classes may come from anywhere."""
    used = _reachable([entry.build, built])
    functions = [thing for thing in used if isinstance(thing, FunctionType)]
    script = [function for function in functions if _is_in_script(function)]
    files = {file for thing in used if (file := _file(thing))}
    for function in script:
        for module in _names(function, "IMPORT_NAME"):
            for name in ["", *_names(function, "IMPORT_FROM")]:
                files.update(module_files(f"{module}.{name}"))
    if entry.file.is_file() and entry.file != _script_file():
        files.add(entry.file)
    for function in filter(_is_users, functions):
        _check_not_edited(function)
    files = with_imports(files)
    code = [digest_files(files), *(_instructions(function.__code__) for function in script)]
    return Source(digest(code), frozenset(f for f in files if origin(f) == "user"), script)


def values_read(built: nn.Module) -> tuple[dict[str, str], dict[str, list[Tensor]]]:
    """By name, what the user's code in `built` can read: digests of plain values, and tensors.

    They may take effect only late in training, as the length of a warm-up does.
    """
    texts, tensors = dict[str, list[str]](), dict[str, list[Tensor]]()
    for thing in _reachable([built]):
        for name, value in (_namespace(thing) | _environment_read(thing)).items():
            is_path = isinstance(value, str) and os.sep in value  # which changes as it moves
            if is_path or name.partition(".")[2] in _MODULE_INTERNALS:
                continue
            with suppress(TypeError, ValueError):
                if isinstance(value, Tensor | np.ndarray):
                    tensor = value if isinstance(value, Tensor) else torch.from_numpy(value.copy())
                    tensors.setdefault(name, []).append(tensor)
                else:
                    text = json.dumps(value)
                    texts.setdefault(name, []).append(text)
    return {name: digest(sorted(found)) for name, found in texts.items()}, tensors


def _environment_read(thing: Any) -> dict[str, str]:
    """The environment variables that a user's function names."""
    if not isinstance(thing, FunctionType) or not _is_users(thing):
        return {}
    code = thing.__code__
    names = code.co_consts if {"environ", "getenv"} & {*code.co_names} else ()
    return {f"${name}": value for name, value in os.environ.items() if name in names}


def copy_of(sources: list[Source]) -> dict[str, bytes]:
    """By their paths below their common folder, the files to keep in a run folder."""
    files = {file for source in sources for file in source.files}
    functions = []
    for function in dict.fromkeys(function for source in sources for function in source.script):
        with suppress(OSError):  # as under `python -c`
            functions.append(f"# {function.__qualname__}\n{inspect.getsource(function.__code__)}")
    if functions and (script := _script_file()) and script.is_file():
        files.add(script.resolve())
    root = os.path.commonpath([file.parent for file in files]) if files else ""
    copy = {file.relative_to(root).as_posix(): file.read_bytes() for file in files}
    return copy | ({SCRIPT_FUNCTIONS: "\n\n".join(functions).encode()} if functions else {})


def _reachable(pending: list[Any]) -> list[Any]:
    """All that these objects refer to, without entering libraries."""
    found: dict[int, Any] = {}
    while pending:
        if id(thing := pending.pop()) in found or isinstance(thing, str | int | float):
            continue
        found[id(thing)] = thing
        if isinstance(thing, dict):
            pending += thing.values()
        elif isinstance(thing, _CONTAINERS):
            pending += gc.get_referents(thing)
        elif isinstance(thing, type):
            pending += thing.__bases__
        elif isinstance(thing, FunctionType):
            pending += [vars(thing), thing.__closure__]
        elif not isinstance(thing, ModuleType):
            # These hold the function inside a decorator or a compiled kernel.
            pending += map(getattr(thing, "__dict__", {}).get, ("__wrapped__", "fn", "func"))
            pending.append(type(thing))
        pending += _namespace(thing).values()
    return list(found.values())


def _namespace(thing: Any) -> dict[str, Any]:
    """The attributes of a layer or a user's object, or what a user's function reads outside it."""
    is_followed = _is_users(thing) or isinstance(thing, nn.Module | SimpleNamespace | Namespace)
    if not is_followed or isinstance(thing, ModuleType):
        return {}
    if not isinstance(thing, FunctionType):
        owner = thing if isinstance(thing, type) else type(thing)
        return {
            f"{owner.__name__}.{name}": value
            for name, value in getattr(thing, "__dict__", {}).items()
            if callable(value) or not name.startswith("__")
        }
    scope = thing.__globals__
    read = {name: scope[name] for name in _names(thing, "LOAD_GLOBAL") if name in scope}
    for module in [value for value in read.values() if isinstance(value, ModuleType)]:
        if _is_users(module):
            read |= {k: v for k, v in vars(module).items() if k in thing.__code__.co_names}
    for name, cell in zip(thing.__code__.co_freevars, thing.__closure__ or (), strict=True):
        with suppress(ValueError):  # the cell is empty
            read[name] = cell.cell_contents
    defaults = [*(thing.__defaults__ or ()), *(thing.__kwdefaults__ or {}).values()]
    return read | {f"{thing.__name__}'s default {i}": value for i, value in enumerate(defaults)}


def _file(thing: Any) -> Path | None:
    """The file that defines a module, function or class. The running script does not count."""
    if isinstance(thing, FunctionType):
        name = None if _is_in_script(thing) else thing.__globals__.get("__file__")
    else:
        module = sys.modules.get(thing.__module__) if isinstance(thing, type) else thing
        is_imported = isinstance(module, ModuleType) and module.__name__ != "__main__"
        name = vars(module).get("__file__") if is_imported else None
    return Path(name) if name else None


def _is_users(thing: Any) -> bool:
    if not isinstance(thing, FunctionType | ModuleType | type):
        thing = type(thing)
    if file := _file(thing):
        return origin(file) == "user"
    if isinstance(thing, type):  # one from runpy has no module
        return thing.__module__ == "__main__" or thing.__module__ not in sys.modules
    return isinstance(thing, FunctionType) and _is_in_script(thing)


def _is_in_script(function: FunctionType) -> bool:
    scope = function.__globals__
    return scope.get("__name__") == "__main__" or not scope.keys() & {"__file__", "__loader__"}


def _script_file() -> Path | None:
    name = getattr(sys.modules["__main__"], "__file__", None)
    return Path(name) if name else None


def _check_not_edited(function: FunctionType) -> None:
    code, loader = function.__code__, function.__globals__.get("__loader__")
    if type(loader) is not SourceFileLoader or _file(function) != Path(code.co_filename):
        return
    on_disk = _compiled(Path(code.co_filename).read_bytes())
    if code not in on_disk and _instructions(code) not in map(_instructions, on_disk):
        raise InputError(
            f"{code.co_filename} has changed since Python imported it, so the old code would run. "
            "Restart Python. Or reload that module with importlib.reload, import its names again, "
            "and register again."
        )


@lru_cache(maxsize=16)
def _compiled(text: bytes) -> list[CodeType]:
    try:
        return list(_nested(compile(text, "", "exec", dont_inherit=True)))
    except SyntaxError:
        return []


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in filter(inspect.iscode, code.co_consts):
        yield from _nested(constant)


@lru_cache(maxsize=1024)
def _instructions(code: CodeType) -> list[tuple[str, str]]:
    """The bytecode, in a form that no line number, docstring or order of a set changes."""
    steps = []
    for step in (step for part in _nested(code) for step in dis.get_instructions(part)):
        value = step.argval
        if isinstance(value, frozenset):
            value = sorted(map(repr, value))
        text = str(value) if step.opcode in dis.hasname else repr(value)
        steps.append((step.opname, "" if inspect.iscode(value) else text))
    return steps


def _names(function: FunctionType, operation: str) -> list[str]:
    return [name for used, name in _instructions(function.__code__) if used == operation]
