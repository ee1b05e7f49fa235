"""The user's own pools. Only `--plugin` leads here: no config or run folder can load code."""

import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from .errors import InputError
from .storage import checksum, digest


@dataclass(frozen=True)
class Plugins:
    paths: tuple[str, ...] = ()
    source: str | None = None  # a digest of the files, and of what they import from beside them


_loaded: dict[Path, ModuleType] = {}
_sources: dict[Path, set[Path]] = {}


def load_plugins(files: list[Path] | tuple[str, ...]) -> Plugins:
    from . import pooling  # noqa: F401  (first, so that a plugin cannot take a built-in name)

    paths = list(dict.fromkeys(Path(file).resolve() for file in files))
    for path in paths:
        if path not in _loaded:
            _load(path)
    sources = {source for path in paths for source in _sources[path]}
    source = digest(sorted(checksum(file.read_bytes()) for file in sources)) if paths else None
    return Plugins(tuple(map(str, paths)), source)


def _load(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"--plugin: {path} is not a file. Give the path of a Python file.")
    module = ModuleType(f"poolbench_plugin_{len(_loaded)}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    sys.path.append(str(path.parent))
    try:
        exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    except (Exception, SystemExit) as error:
        raise InputError(f"--plugin: {path} failed to load.\n{user_traceback(error)}") from None
    _loaded[path] = module
    _sources[path] = {path, *_modules_beside(path)}


def _modules_beside(plugin: Path) -> list[Path]:
    files = []
    for name, module in list(sys.modules.items()):
        file, package = getattr(module, "__dict__", {}).get("__file__"), name.partition(".")[0]
        home = plugin.parent / package
        if not isinstance(file, str) or package == "poolbench":
            continue
        if Path(file) == home.with_suffix(".py") or Path(file).is_relative_to(home):
            files.append(Path(file))
    return files


def user_traceback(error: BaseException) -> str:
    """The error with only those frames that lie outside poolbench and PyTorch."""
    import torch

    ours = (Path(__file__).parent, Path(torch.__file__).parent)
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not any(Path(frame.filename).is_relative_to(folder) for folder in ours)
    ]
    return "".join(
        [*traceback.format_list(frames), *traceback.format_exception_only(error)]
    ).rstrip()
