"""`poolbench.judge`."""

from collections.abc import Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import InputError, keywords_in_errors
from ..results.base import Verdict
from ..results.study import MeasureResult
from .rule import judge_together, read_margin
from .scores import Sampling, Scores

if TYPE_CHECKING:
    from pandas import DataFrame


class Judgement(MeasureResult):
    """`pools` has each pool's mean score, and `contrasts` each verdict with its difference."""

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
    scores: Mapping[str, Any], *, margin: float | None = None, groups: Any = None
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

    Returns:
        A `Judgement`. Each verdict is `better`, `worse`, `same` or `unclear`, under Holm's
        correction over all pools. With under 2 seeds or 10 items it is `unclear`.

    Example:
        >>> judge({"max": np.full((3, 500), 0.7), "mine": np.full((3, 500), 0.8)}).verdicts
        {'mine': 'better'}
    """
    if not isinstance(scores, Mapping) or len(scores) < 2:
        raise InputError('scores: give two or more pools, as in {"max": a, "mine": b}.')
    tables = {str(pool): _checked_table(pool, values) for pool, values in scores.items()}
    baseline, *candidates = tables
    for pool in candidates:
        if tables[pool].shape != tables[baseline].shape:
            raise InputError(
                f"scores: {pool} has the shape {tables[pool].shape}, and {baseline} has "
                f"{tables[baseline].shape}. Give every pool the same seeds and test items."
            )
    if groups is not None:
        groups = _group_numbers(groups, tables[baseline].shape[1])
    by_seed = {pool: dict(enumerate(table)) for pool, table in tables.items()}
    found = Scores(by_seed, Sampling(groups=groups))
    differences = found.differences([(pool, baseline) for pool in candidates])
    [contrasts] = judge_together({"": differences}, read_margin(margin)).values()
    return Judgement(**dict(found.result(contrasts)))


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
        # A tensor's `tolist` works on any device and in any dtype.
        table = np.array([row.tolist() if hasattr(row, "tolist") else row for row in values], float)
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
