"""Which pool is judged against which."""

from functools import partial

from ..config.pool_list import parse_pools
from ..config.schema import Config
from ..errors import InputError, suggest
from ..results.spec import Pool

Pair = tuple[str, str]  # candidate, baseline


def choose_contrasts(
    pools: list[Pool], config: Config, versus: str | None, recipes: dict[str, str] | None = None
) -> list[Pair]:
    """By the pools' labels: all against `versus`, or else as the config says.

    Where pools were trained differently, `recipes` is equal for those that were trained alike.
    """
    names = [pool.label for pool in pools]
    if versus is not None:
        baseline = _named(versus, names, config, "--versus")
        return [(name, baseline) for name in names if name != baseline]

    pairs = [] if config.contrasts else _against_most_similar(pools, recipes or {})
    for key in ("contrasts", "more_contrasts"):
        for listed in getattr(config, key):
            candidate, baseline = (_named(text, names, config, key) for text in listed)
            if candidate == baseline or {candidate, baseline} in map(set, pairs):
                raise InputError(
                    f"{key}: [{candidate}, {baseline}] repeats a pool or another contrast. Drop it."
                )
            pairs.append((candidate, baseline))
    return pairs


def _against_most_similar(pools: list[Pool], recipes: dict[str, str]) -> list[Pair]:
    """Each against the variant of the first pool that has its recipe, its size, or best both."""
    first = pools[0]
    variants = [pool for pool in pools if pool.name == first.name]

    def similarity(pool: Pool, other: Pool) -> tuple[bool, bool]:
        same_size = (pool.kernel, pool.stride) == (other.kernel, other.stride)
        return recipes.get(pool.label) == recipes.get(other.label), same_size

    nearest = {pool.label: max(variants, key=partial(similarity, pool)).label for pool in pools}
    baselines = {first.label} | {baseline for name, baseline in nearest.items() if name != baseline}
    return [
        (name, first.label if name == baseline else baseline)
        for name, baseline in nearest.items()
        if name not in baselines
    ]


def _named(text: str, names: list[str], config: Config, origin: str) -> str:
    """A labelled pool is found by its label, and also as it would be without one."""
    if text in names:
        return text
    labels = {pool.text: pool.label for pool in parse_pools(",".join(config.pools), "pools")}
    label = ",".join(labels.get(pool.text, pool.label) for pool in parse_pools(text, origin))
    if label not in names:
        raise InputError(f"{origin}: {text} is not among the pools. {suggest(text, names)}")
    return label
