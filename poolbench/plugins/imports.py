"""The code in a Python file and the files that it imports, found without running it."""

import ast
import re
import sysconfig
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import torch

from ..storage import checksum, digest

# A run records the versions of these, and is not keyed on their source.
_LIBRARIES = {"torch", "torchvision", "numpy", "scipy", "numba", "triton", "PIL"}
_LIBRARY_FOLDERS = [Path(__file__).resolve().parents[1], Path(torch.__file__).resolve().parent]
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()

# Parsing poolbench's own files would add half a second to every command, so these patterns find
# the comments. They match strings too, in order to keep what is inside them.
_LONG_STRING = rb"""\"{3}(?:[^\\"]++|\\.|")*?\"{3}|'{3}(?:\\.|[^\\])*?'{3}"""
_STRING = _LONG_STRING + rb"""|"(?:[^"\\\n]++|\\.)*"|'(?:\\.|[^'\\\n])*\'"""
_COMMENT = re.compile(rb"(%b)|#[^\n]*" % _STRING, re.DOTALL)
_DOCSTRING = re.compile(
    rb"(\A|:(?=[ \t]*\n))\s*r?(?>%b)(?=[ \t]*\n)|(%b)" % (_LONG_STRING, _STRING), re.DOTALL
)
_BLANK = re.compile(rb"(%b)|[ \t]++(?=\n)|\n\s*(?=\n)" % _STRING, re.DOTALL)

Origin = Literal["user", "installed", "library"]


@cache
def origin(file: Path) -> Origin:
    file = file.resolve()
    if any(map(file.is_relative_to, _LIBRARY_FOLDERS)):
        return "library"
    if package := _installed_package(file):
        return "library" if package.name in _LIBRARIES else "installed"
    return "library" if file.is_relative_to(_STANDARD_LIBRARY) else "user"


def code_digest(file: Path) -> str:
    """The same whatever the file's comments, docstrings, blank lines and line endings are."""
    code = file.read_bytes().removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
    if file.suffix == ".py" and origin(file) != "installed":  # a package has too many files
        code = _COMMENT.sub(rb"\1", code)
        code = _DOCSTRING.sub(rb"\1\2", code)
        code = _BLANK.sub(rb"\1", code).strip()
    return checksum(code)


def digest_files(files: Iterable[Path]) -> str:
    """Of their code alone, so that a moved or reinstalled copy is the same."""
    return digest(sorted(map(code_digest, files)))


def with_imports(files: Iterable[Path]) -> set[Path]:
    """The user's files with all that they import, and the whole of each installed package."""
    found: set[Path] = set()
    pending = list(files)
    while pending:
        file = pending.pop().resolve()
        if file in found or origin(file) == "library" or not file.is_file():
            continue
        found.add(file)
        if package := _installed_package(file):
            found.update(package.rglob("*.py"))
        else:
            pending += imported_files(file)
    return found


def imported_files(file: Path, absolute: bool = True) -> Iterator[Path]:
    """Read from the source, since an import inside a function may not have run yet."""
    for level, name in imported_names(file):
        if level and level <= len(file.parents):
            yield from _files_below([str(file.parents[level - 1])], name.split("."))
        elif absolute:
            yield from module_files(name)


def module_files(name: str) -> Iterator[Path]:
    """The files that `import name` runs: those of its packages, and its own."""
    top, *rest = name.split(".")
    try:
        spec = find_spec(top)
    except (ImportError, ValueError):
        return
    if spec and spec.has_location and spec.origin:
        yield Path(spec.origin)
    if spec and spec.submodule_search_locations and top not in _LIBRARIES:
        yield from _files_below(list(spec.submodule_search_locations), rest)


def _files_below(folders: list[str], parts: list[str]) -> Iterator[Path]:
    for part in parts:
        if not (spec := PathFinder.find_spec(part, folders)):
            return
        if spec.has_location and spec.origin:
            yield Path(spec.origin)
        folders = [str(Path(folder, part)) for folder in folders]


def imported_names(file: Path) -> Iterator[tuple[int, str]]:
    """With each name, the number of its leading dots."""
    try:
        nodes = list(ast.walk(ast.parse(file.read_bytes())))
    except (SyntaxError, ValueError):  # a compiled module, or an error that its import will report
        return
    for node in nodes:
        match node:
            case ast.Import(names):
                yield from ((0, alias.name) for alias in names)
            case ast.ImportFrom(module, names, level):
                yield from ((level, f"{module or ''}.{a.name}".lstrip(".")) for a in names)
            case ast.Call(
                ast.Name(function) | ast.Attribute(_, function), [ast.Constant(name), *_]
            ):
                if function in ("import_module", "__import__") and isinstance(name, str):
                    yield len(name) - len(name.lstrip(".")), name.lstrip(".")


def _installed_package(file: Path) -> Path | None:
    folders = ("site-packages", "dist-packages")
    return next((path for path in (file, *file.parents) if path.parent.name in folders), None)
