"""The one run of a study to use, which is chosen without its test scores."""

import math

from ..config.pool_list import parse_pools
from ..errors import InputError, suggest
from ..results.run import Run
from ..results.study import PoolResult, Study
from .evaluation import open_run


def best_run(study: Study, pool: str | None, seed: int | None, fold: int | None) -> Run:
    """Of those that finished, and that have `seed` and `fold` where these are given."""
    if (pool := pool or study.recommended) is None:
        raise InputError("No run of the study's baseline finished. Name another pool with --pool.")
    result = _find_pool(study, pool)
    seeds = [own for own in result.seeds if seed in (None, own.seed)]
    if not seeds:
        known = ", ".join(str(own.seed) for own in result.seeds)
        raise InputError(f"--seed: {result.name} has no seed {seed}. Choose from: {known}.")
    if fold is not None and fold not in range(study.data.folds or 0):
        raise InputError(
            f"--fold: there is no fold {fold}. It needs data.folds, and counts from 0."
        )
    listed = [run for own in seeds for n, run in enumerate(own.runs) if fold in (None, n)]
    if not (runs := [open_run(study, run.folder) for run in listed if run.status != "failed"]):
        raise InputError(f"{result.name} has no such run that finished: {listed[0].error}")
    run = min(runs, key=_rank)
    # A reused run has the label that it was trained under.
    named = run.spec.pool.model_copy(update={"label": result.name})
    return run.model_copy(update={"spec": run.spec.model_copy(update={"pool": named})})


def _find_pool(study: Study, text: str) -> PoolResult:
    """By its name in the study, in any spelling, or else as the only one of a registered name."""
    by_name = {pool.name: pool for pool in study.pools}
    name = text if text in by_name else ",".join(p.label for p in parse_pools(text, "--pool"))
    found = [pool for pool in study.pools if pool.settings.get("pool.name") == name]
    if name not in by_name and len(found) != 1:
        raise InputError(
            f"--pool: {text} is not one of the study's pools. {suggest(text, by_name)}"
        )
    return by_name.get(name) or found[0]


def _rank(run: Run) -> tuple[bool, float, float]:
    accuracy, loss = run.kept.validation_accuracy, run.kept.validation_loss
    return run.status == "diverged", -(accuracy or 0), math.inf if loss is None else loss
