"""The settings that each pool tries under `tune`. They are checked without any data."""

import math
from dataclasses import dataclass
from itertools import product

from ..config.pool_list import Option, PoolChoice, parse_pools
from ..config.schema import Config
from ..errors import InputError, suggest
from ..models.pools import resolve_pools
from ..results.spec import Pool

MAX_TUNING_RUNS = 5000

Axes = dict[str, list[Option]]  # by option, the values to try


@dataclass(frozen=True)
class Setting:
    name: str  # of the pool that tries it, as the study lists it
    pool: Pool
    lr: float
    options: dict[str, Option]  # those that the grid sets
    text: str  # that asks for the pool with those options


def is_tuned(config: Config) -> bool:
    return bool(config.tune.lr or any(config.tune.options.values()))


def plain_settings(config: Config) -> list[Setting]:
    """One for each pool, whatever `tune` says."""
    pools = resolve_pools(config.pools, *_sizes(config))
    listed = zip(pools, config.pools, strict=True)
    return [Setting(pool.label, pool, config.train.lr, {}, text) for pool, text in listed]


def grid_settings(config: Config) -> list[Setting]:
    """Pool by pool, every combination of its options with every learning rate."""
    if not is_tuned(config):
        return plain_settings(config)
    _check_held_out(config)
    choices = parse_pools(",".join(config.pools), "pools")
    axes, rates = _axes_by_pool(config, choices), config.tune.lr or [config.train.lr]
    if len(set(rates)) < len(rates):
        raise InputError("tune.lr: a learning rate is repeated. List each once.")
    tries = len(rates) * sum(math.prod(map(len, axis.values())) for axis in axes)
    if (runs := tries * len(config.seeds)) > MAX_TUNING_RUNS:
        raise InputError(
            f"tune: {tries:,} settings on {len(config.seeds):,} seed(s) are {runs:,} runs, and "
            f"the limit is {MAX_TUNING_RUNS:,}. Use fewer values, pools or seeds."
        )

    settings: list[Setting] = []
    seen: dict[tuple[object, ...], str] = {}
    for choice, axis in zip(choices, axes, strict=True):
        for values in product(*axis.values()):
            options = dict(zip(axis, values, strict=True))
            text, pool = _resolve(choice, options, config)
            if pool.identity in seen:
                key = "tune.options" if any(axes) else "pools"
                raise InputError(
                    f"{key}: {seen[pool.identity]} and {pool.label} are the same pool, which "
                    "would be tried twice. Keep one."
                )
            seen[pool.identity] = pool.label
            settings += [Setting(choice.label, pool, lr, options, text) for lr in rates]
    return settings


def _sizes(config: Config) -> tuple[int, int | None, bool]:
    return config.model.kernel, config.model.stride, config.model.is_from_library


def _check_held_out(config: Config) -> None:
    if not config.data.validation:
        raise InputError(
            "tune: settings are chosen on validation data, and there is none. "
            "Set data.validation above 0."
        )
    if config.data.folds:
        raise InputError(
            "tune: with data.folds, one fold's validation images are another's test images, so "
            "the choice would have seen the test set. Set data.folds to null, or drop tune."
        )


def _axes_by_pool(config: Config, choices: list[PoolChoice]) -> list[Axes]:
    """A key is a pool as the study lists it, or else a name that stands for all its variants."""
    axes: list[Axes] = [{} for _ in choices]
    for key, tried in config.tune.options.items():
        meant = [i for i, choice in enumerate(choices) if choice.label == key]
        if not meant:
            text = ",".join(pool.text for pool in parse_pools(key, "tune.options"))
            meant = [i for i, choice in enumerate(choices) if choice.text == text]
            meant = meant or [i for i, choice in enumerate(choices) if choice.name == text]
        if not meant:
            raise InputError(
                f"tune.options: {key} is not among the pools. {suggest(key, config.pools)} "
                "Or go without: --set 'tune.options={}'"
            )
        for i, (option, values) in product(meant, tried.items()):
            if not values:
                raise InputError(f"tune.options: {option} of {key} has no values. List some.")
            if option in axes[i] or option in choices[i].options:
                raise InputError(
                    f"tune.options: {choices[i].label} is given {option} twice, here and in "
                    f"{'another entry' if option in axes[i] else 'pools'}. Keep one."
                )
            axes[i][option] = values
    return axes


def _resolve(choice: PoolChoice, options: dict[str, Option], config: Config) -> tuple[str, Pool]:
    # Runs are told apart by their pool's label, so the settings of one pool cannot share it.
    tuned = PoolChoice(choice.name, dict(choice.options)) if options else choice
    for option, value in options.items():
        tuned.tune(option, value, "tune.options")
    try:
        [pool] = resolve_pools([str(tuned)], *_sizes(config))
    except InputError as error:
        key = "tune.options:" if options else "pools:"
        raise InputError(str(error).replace("pools:", key, 1)) from None
    return str(tuned), pool
