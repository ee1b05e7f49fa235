"""`poolbench.judge`."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from ..config.schema import MAX_SEEDS
from ..errors import InputError, keywords_in_errors
from ..results.base import MIN_SEEDS, Verdict
from ..results.study import MeasureResult
from .rounds import next_round, open_contrasts
from .rule import judge_together, read_margin
from .scores import Sampling, Scores

if TYPE_CHECKING:
    from pandas import DataFrame


class Judgement(MeasureResult):
    """`pools` has each pool's mean score, and `contrasts` each verdict with its difference."""

    more_seeds: dict[str, int] = {}  # with `max_seeds`, by pool, how many to train next

    @property
    def verdicts(self) -> dict[str, Verdict]:
        """For each pool but the baseline."""
        return {judged.candidate: judged.verdict for judged in self.contrasts}

    def table(self) -> "DataFrame":
        """A pandas DataFrame with a row for each pool. All values are from 0 to 1, like scores."""
        from pandas import DataFrame

        return DataFrame(self.rows())


@keywords_in_errors()
def judge(
    scores: Mapping[str, Any],
    *,
    margin: float | None = None,
    groups: Any = None,
    max_seeds: int | None = None,
) -> Judgement:
    """Judge each pool against the first, from scores that you computed yourself.

    Args:
        scores: By pool, an array or tensor of shape (seeds, test items) with values from 0 to 1,
            where higher is better. A row is the same seed in every pool, and a column the same
            item. The first pool is the baseline.
        margin: The difference in points within which a pool is the `same`. The default is a tenth
            of the baseline's error, and at most 0.5.
        groups: For each test item, the name or number of its group, such as its patient. The
            intervals are then over the groups.
        max_seeds: The most seeds that a pool will get, if you add seeds until there are verdicts.
            Keep it the same in every call. The pools may then have different numbers of seeds.

    Returns:
        A `Judgement`. Each verdict is `better`, `worse`, `same` or `unclear`, under Holm's
        correction over all pools. With under 2 seeds or 10 items it is `unclear`. With
        `max_seeds`, train `more_seeds`, append their rows and call again, until that is empty.

    Example:
        >>> judge({"max": np.full((3, 500), 0.7), "mine": np.full((3, 500), 0.8)}).verdicts
        {'mine': 'better'}
    """
    if not isinstance(scores, Mapping) or len(scores) < 2:
        raise InputError('scores: give two or more pools, as in {"max": a, "mine": b}.')
    tables = {str(pool): _checked_table(pool, values) for pool, values in scores.items()}
    baseline, *candidates = tables
    seeds = {pool: len(table) for pool, table in tables.items()}
    for pool in candidates:
        shape, expected = tables[pool].shape, tables[baseline].shape
        if shape[1] != expected[1] or (max_seeds is None and shape != expected):
            raise InputError(
                f"scores: {pool} has the shape {shape}, and {baseline} has {expected}. Give every "
                "pool the same seeds and test items. Only with max_seeds may the seeds differ."
            )
    if max_seeds is not None and (
        not isinstance(max_seeds, Integral) or not MIN_SEEDS <= max_seeds <= MAX_SEEDS
    ):
        raise InputError(f"max_seeds: {max_seeds!r} is not from {MIN_SEEDS} to {MAX_SEEDS}.")
    if groups is not None:
        groups = _group_numbers(groups, tables[baseline].shape[1])
    by_seed = {pool: dict(enumerate(table)) for pool, table in tables.items()}
    found = Scores(by_seed, Sampling(groups=groups, max_seeds=max_seeds))
    differences = found.differences([(pool, baseline) for pool in candidates])
    [contrasts] = judge_together({"": differences}, read_margin(margin)).values()
    wanted = next_round(open_contrasts(contrasts), seeds, int(max_seeds)) if max_seeds else seeds
    more = {pool: wanted[pool] - seeds[pool] for pool in seeds if wanted[pool] > seeds[pool]}
    return Judgement(**dict(found.result(contrasts)), more_seeds=more)


def _group_numbers(groups: Any, items: int) -> np.ndarray:
    names = np.array(groups.tolist() if hasattr(groups, "tolist") else groups, object)
    if names.shape != (items,) or not all(
        isinstance(name, str | bytes | Real) and name == name  # NaN is no name
        for name in names
    ):
        raise InputError("groups: give one name or number for each test item.")
    return np.unique([*map(str, names)], return_inverse=True)[1]


def _checked_table(pool: str, values: Any) -> np.ndarray:
    values = values.to_numpy() if hasattr(values, "to_numpy") else values  # a DataFrame
    try:
        # NumPy takes a tensor only from the CPU, and not in every dtype.
        rows = [row.detach().cpu().double() if hasattr(row, "detach") else row for row in values]
        table = np.array([*map(np.asarray, rows)], float)
    except (TypeError, ValueError):
        table = np.empty(0)
    if table.ndim != 2 or not table.size:
        raise InputError(
            f"scores: {pool} is no table of numbers with the shape (seeds, test items). Give each "
            "item's score, and not their mean."
        )
    if not ((table >= 0) & (table <= 1)).all():
        raise InputError(
            f"scores: those of {pool} run from {table.min():g} to {table.max():g}. Give values "
            "from 0 to 1, and 0 where a run gave no answer."
        )
    return table
