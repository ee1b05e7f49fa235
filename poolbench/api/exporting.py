"""`poolbench.export`."""

import warnings

import torch

from .. import __version__
from ..errors import InputError
from ..exporting.check import check_answers
from ..exporting.formats import check_format, export_module
from ..models.source import check_same_code
from ..storage import check_writable, write_atomically
from ..training.evaluation import trained_network
from ..training.test_sets import load_test_set
from .arguments import PathLike, Paths, as_list, as_path, read_source, start
from .command import command
from .evaluation import run_or_study
from .plan import Plan
from .progress import Reporter
from .results import Export, Run, Study


@command
def export(
    run: Run | Study | PathLike,
    out: PathLike,
    *,
    pool: str | None = None,
    seed: int | None = None,
    fold: int | None = None,
    data: PathLike | None = None,
    device: str = "cpu",
    threads: int | None = None,
    plugins: Paths = None,
    dry_run: bool = False,
    quiet: bool = False,
) -> Export | Plan:
    """Write a trained network as one file, after checking it against the run's predictions.

    The file has the pool and the normalisation in its graph. It takes (N, C, H, W) floats from 0
    to 1, and its metadata has the class names and how to resize a picture.

    Args:
        run: A `Run` or a `Study`, or its folder.
        out: A file name that ends in `.onnx`, or in `.pt2` for `torch.export`'s format.
        pool, seed, fold: For a study, as in `Study.best_run`.
        data: A copy of the run's data, if that has moved. Other data with its classes also
            serves, but has no stored predictions to check against.
        device: Only `cpu`, where every file is made and checked.
        threads, plugins, dry_run, quiet: As in `compare`.

    Returns:
        The `Export`. If the check fails, `RunError` is raised instead, and nothing is written.

    Example:
        >>> poolbench.export("results/quickstart", "model.onnx").classes
    """
    check_format(path := as_path(out, "--out"))
    check_writable(path.parent)
    if str(device) not in ("cpu", "auto"):
        raise InputError(f"--device {device}: a file is made and checked on the CPU. Omit it.")
    given = run_or_study(run)
    code = start(threads, [*getattr(given, "plugin_files", ()), *as_list(plugins)])
    if isinstance(given, Study):
        given = given.best_run(pool, seed, fold)
    elif (pool, seed, fold) != (None, None, None):
        raise InputError("--pool, --seed and --fold choose among a study's runs. This is one run.")
    spec, source = given.require_finished().spec, read_source(data)
    check_same_code(given, code)
    lines = {"run": f"{spec.title}, epoch {given.kept.epoch}", "out": str(path)}
    plan = Reporter(quiet).show_plan(lines, spec.config)
    if dry_run:
        return plan

    test = load_test_set(given, source)
    model = trained_network(given, torch.device("cpu")).unwrap()
    resizing = spec.data.model_dump(include={"interpolation", "crop_pct", "crop_mode", "fill"})
    metadata = {
        "objective": given.data.objective,
        "classes": given.data.classes,
        "image_shape": given.data.image_shape,
        "resizing": resizing,
        "rendering": spec.rendering.model_dump(),
        "network": spec.model.name,
        "pool": spec.pool.label,
        "seed": spec.seed,
        "poolbench": __version__,
    }
    with warnings.catch_warnings(action="ignore"):  # the exporters' own deprecations
        exported = export_module(model, given.data.image_shape, path.suffix, metadata)
        checked, changed = check_answers(exported.forward, given, test)
    write_atomically(path, exported.content)
    return Export.model_validate(
        metadata
        | {"path": path, "file": str(path.absolute()), "run": str(given.folder.absolute())}
        | {"imports": exported.imports, "checked": checked, "changed": changed}
        | {"own_test_set": test.is_own, "about_run": given.overview()[0][0]}
    )
