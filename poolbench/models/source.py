"""Which code a pool and a network come from, for a run's key and for checking a stored run."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from torch import nn

from .. import __version__
from ..errors import InputError
from ..plugins import Plugins
from ..plugins.imports import code_digest, digest_files, imported_files, imported_names
from ..plugins.registry import NETWORKS
from ..plugins.source import SCRIPT_FUNCTIONS, Source, find_source
from ..pooling.backends import MODULES
from ..pooling.registry import POOLS
from ..results.old_sources import matches_old_source
from ..results.run import SOURCE, Run
from ..results.spec import Pool
from .probe import changes_since_probe

_PACKAGE = Path(__file__).parents[1]
# These files find and check a run's inputs or read its results, and cannot change its numbers.
# What those under data/ decide is in the hashes of the data.
_NOT_IN_KEY = {
    "data": "archives columns copies download groups inputs labels listing tables",
    "measures": "",
    "models": "agreement defaults layout pools probe sites source",
    "objectives": "",
    "training": "evaluation tensorboard test_sets trial_steps",
}


def pool_source(pool: Pool) -> Source | None:
    """None for a built-in pool."""
    entry = POOLS.get(pool.name)
    if not entry or entry.is_built_in:
        return None
    return find_source(entry, _try_build(lambda: pool.build(channels=16)))


def network_source(name: str, image_shape: tuple[int, ...], classes: int) -> Source | None:
    """None for a network that is not the user's."""
    if not (entry := NETWORKS.get(name)):
        return None
    built = _try_build(lambda: entry.build(lambda *_, **__: nn.MaxPool2d(2), image_shape, classes))
    return find_source(entry, built)


def pooling_code(name: str) -> str:
    """A digest of our own files that a pool may run. A user's pool may use any of them."""
    entry = POOLS[name]
    return _pooling_code(entry.file if entry.is_built_in else None)


@cache
def training_code() -> str:
    """A digest of the rest of our code that decides a run's numbers."""
    files = [_PACKAGE / name for name in ("devices.py", "seeding.py", "sharing.py")]
    for folder, left_out in _NOT_IN_KEY.items():
        found = (_PACKAGE / folder).rglob("[!.]*.py")
        files += [file for file in found if file.stem not in left_out.split()]
    return digest_files(files)


def check_same_code(run: Run, plugins: Plugins) -> None:
    """Refuse a stored run whose pool or network is not available as it was trained."""
    spec, pool, entry = run.spec, run.spec.pool, POOLS.get(run.spec.pool.name)
    if pool.is_original and spec.model.is_from_library:
        return
    if pool.source is None and entry and not entry.is_built_in:
        raise InputError(
            f"The pool {pool.name} was trained as poolbench's own, and a plugin now takes its "
            "name. Leave out that --plugin, or rename its pool."
        )
    is_this_version = spec.poolbench == __version__
    if entry and not pool.source and is_this_version and pool.code != pooling_code(pool.name):
        raise InputError(
            f"The built-in pool {pool.name} has been edited since {run.folder} was trained. "
            "Restore its code, or train again."
        )
    if pool.source or not entry:
        _check_source(f"The pool {pool.name}", pool.source, pool_source(pool), run, plugins)
    shape, classes = run.data.image_shape, len(run.data.classes)
    if spec.network_source:
        found = network_source(spec.model.name, shape, classes)
        _check_source(f"The network {spec.model.name}", spec.network_source, found, run, plugins)
    for what, changed in changes_since_probe(spec, shape, classes, "cpu").items():
        # Other initial weights explain another output, and the run's own weights replace them.
        if "output in eval mode" in changed and "initial weights" not in changed:
            raise InputError(
                f"{what} computes something else than when it was trained. Restore the variables "
                "and files that its code reads, or train again."
            )


def _check_source(
    what: str, stored: str | None, found: Source | None, run: Run, plugins: Plugins
) -> None:
    if not found or not stored:
        raise InputError(
            f"{what} comes from a plugin or a script. Add --plugin with its file, or register it."
        )
    if stored == found.digest:
        return
    # Another digest is expected of an old run, and of a script that is now loaded as a plugin.
    copy, is_probed = run.folder / SOURCE, run.spec.pool_probe or run.spec.network_probe
    was_script = (copy / SCRIPT_FUNCTIONS).exists() and not found.script
    copied = {*map(code_digest, copy.rglob("*.py"))}
    if copied and (was_script or not is_probed) and {*map(code_digest, found.files)} <= copied:
        return
    paths = [*map(Path, plugins.paths)]
    if not matches_old_source(run, stored, paths, lambda f: [n for _, n in imported_names(f)]):
        hint = f" {copy} has a copy of it." if copy.is_dir() else ""
        raise InputError(
            f"{what} was trained with other plugin code than is loaded now.{hint} "
            "Give the code as it was, or train again."
        )


def _try_build(build: Callable[[], object]) -> object:
    try:
        return build()
    except (Exception, SystemExit):  # which validation reports, if it happens at the real sizes
        return None


@cache  # so that it describes the code that this process has imported
def _pooling_code(file: Path | None) -> str:
    if file is None:
        return digest_files((_PACKAGE / "pooling").rglob("[!.]*.py"))
    found, pending = set(), [file]
    while pending:
        if (file := pending.pop()) not in found and file.name != "__init__.py":
            found.add(file)
            kernels = (file.with_name(f"{backend}.py") for backend in MODULES.values())
            pending += [*imported_files(file, absolute=False), *filter(Path.is_file, kernels)]
    return digest_files(found)
