"""Loading plugin files, and giving a child process the same code as the caller has."""

import pickle
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib import invalidate_caches
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import cloudpickle

from ..config.data_names import PLUGIN_PREFIX
from ..config.pool_list import parse_pools
from ..config.schema import Config
from ..errors import InputError, RunError
from ..pooling.registry import POOLS
from ..seeding import seed_globally
from ..storage import checksum, digest
from .imports import digest_files, origin, with_imports
from .registry import DATASETS, NETWORKS
from .source import find_source
from .tracebacks import user_traceback

_REGISTRIES: dict[str, dict[str, Any]] = {"pool": POOLS, "network": NETWORKS, "data set": DATASETS}
Entries = dict[tuple[str, str], Any]  # by registry and name


@dataclass(frozen=True)
class Plugins:
    """The user's code for one command. It is picklable."""

    paths: tuple[str, ...] = ()
    source: str | None = None  # a digest of all of it
    checksums: dict[Path, str] = field(default_factory=dict)  # of the user's files
    pickled: bytes = b""  # what the calling script or notebook has registered

    def including(self, *configs: Config) -> Self:
        """With what these configs use of the registrations that no plugin file made."""
        names = {("network", config.model.name) for config in configs}
        for config in configs:
            names |= {("pool", pool.name) for pool in parse_pools(",".join(config.pools), "pools")}
            if config.data.source.startswith(PLUGIN_PREFIX):
                names.add(("data set", config.data.source.removeprefix(PLUGIN_PREFIX)))
        from_files = _loaded.entries if self.paths else {}
        entries = {
            key: entry
            for key, entry in _entries().items()
            if key in names - from_files.keys() and not getattr(entry, "is_built_in", False)
        }
        if not entries:
            return self
        sources = [find_source(entry) for entry in entries.values()]
        return replace(
            self,
            source=digest([self.source, *(source.digest for source in sources)]),
            checksums=self.checksums | _checksums(file for s in sources for file in s.files),
            pickled=_pickle(entries),
        )


@dataclass(frozen=True)
class _Loaded:
    plugins: Plugins = field(default_factory=Plugins)
    entries: Entries = field(default_factory=dict)
    earlier_modules: frozenset[str] = frozenset()


_loaded = _Loaded()  # kept, since running a file twice can define an operator twice
_unpickled: set[bytes] = set()  # the registrations that this process already has


def load_plugins(files: Iterable[Path | str]) -> Plugins:
    """Register what the files define. They run again only if they or their imports changed."""
    global _loaded
    paths = tuple(dict.fromkeys(str(Path(file).expanduser().resolve()) for file in files))
    if not paths:
        return Plugins()
    if _loaded.plugins.paths != paths or _changed(_loaded.plugins):
        _forget_modules()
        earlier_modules, entries = frozenset(sys.modules), Entries()
        try:
            for number, path in enumerate(paths):
                _run(Path(path), f"poolbench_plugin_{number}", entries)
        finally:  # also after a failure, so that the next call imports the corrected files
            imported = (vars(sys.modules[name]) for name in sys.modules.keys() - earlier_modules)
            modules = [Path(names["__file__"]) for names in imported if names.get("__file__")]
            found = with_imports(file for file in modules if origin(file) == "user")
            _loaded = _Loaded(Plugins(checksums=_checksums(found)), {}, earlier_modules)
        plugins = replace(_loaded.plugins, paths=paths, source=digest_files(found))
        _loaded = _Loaded(plugins, entries, earlier_modules)
    _register(_loaded.entries)
    return _loaded.plugins


def reload_plugins(plugins: Plugins) -> None:
    """In a worker, load the very code that the caller has."""
    if changed := _changed(plugins):
        raise RunError(
            f"{changed[0]} is not what the plan saw: it has changed, or the worker has another "
            "copy. Repeat the command."
        )
    if plugins.pickled and plugins.pickled not in _unpickled:
        _register(pickle.loads(plugins.pickled))
        _unpickled.add(plugins.pickled)
    load_plugins(plugins.paths)


@contextmanager
def temporary_registrations() -> Iterator[None]:
    """What plugin files register lasts for one call, and does not change a later one."""
    global _loaded
    before = {kind: dict(registry) for kind, registry in _REGISTRIES.items()}
    try:
        yield
    finally:
        _unpickled.clear()
        if any(kind == "data set" for kind, _ in _loaded.entries):  # whose files may change
            _loaded = replace(_loaded, plugins=replace(_loaded.plugins, paths=()))
        for kind, registry in _REGISTRIES.items():
            registry.clear()
            registry.update(before[kind])


def _run(path: Path, module_name: str, entries: Entries) -> None:
    """Run one plugin file, and add what it registers to `entries`."""
    if not path.is_file():
        raise InputError(f"--plugin: {path} is not a file. Give the path of a Python file.")
    module = sys.modules[module_name] = ModuleType(module_name)
    module.__file__, before = str(path), _entries()
    sys.path.append(str(path.parent))
    seed_globally(0, "plugin")  # so that what it draws as it loads is the same in every process
    try:
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"--plugin: {path} failed to load.\n{user_traceback(error)}") from None
    for key, entry in _entries().items():
        if entry is not before.get(key):
            if key in entries and entries[key].file != entry.file:
                raise InputError(
                    f"--plugin: the {key[0]} {key[1]} is already registered by "
                    f"{entries[key].file}. Give it another name in {entry.file}."
                )
            entries[key] = entry


def _forget_modules() -> None:
    """Of the plugins loaded before, whose modules may be edited or have the new ones' names."""
    for name in sys.modules.keys() - _loaded.earlier_modules:
        file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
        if _loaded.plugins.checksums and file and Path(file).resolve() in _loaded.plugins.checksums:
            del sys.modules[name]
            if name.startswith("poolbench_plugin_") and str(Path(file).parent) in sys.path:
                sys.path.remove(str(Path(file).parent))
    invalidate_caches()


def _entries() -> Entries:
    return {
        (kind, name): entry for kind in _REGISTRIES for name, entry in _REGISTRIES[kind].items()
    }


def _register(entries: Entries) -> None:
    for (kind, name), entry in entries.items():
        _REGISTRIES[kind][name] = entry


def _pickle(entries: Entries) -> bytes:
    try:
        pickled = bytes(cloudpickle.dumps(entries))
    except Exception as error:  # pickling calls the user's code
        names = ", ".join(f"the {kind} {name}" for kind, name in entries)
        raise InputError(
            f"The code of {names} cannot be sent to a child process: {error}. Create that object "
            "inside the registered function, or move the code to a plugin file."
        ) from None
    _unpickled.add(pickled)
    return pickled


def _checksums(files: Iterable[Path]) -> dict[Path, str]:
    return {file: checksum(file.read_bytes()) for file in files if origin(file) == "user"}


def _changed(plugins: Plugins) -> list[Path]:
    current = _checksums(filter(Path.is_file, plugins.checksums))
    return [file for file, planned in plugins.checksums.items() if current.get(file) != planned]
