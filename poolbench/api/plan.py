"""The plan that a call shows before it works, and that a dry run returns."""

from collections import Counter

import torch

from ..config.schema import AUTO_NETWORKS, Config, ModelConfig, TrainConfig
from ..data.cache import cache_folder
from ..data.sources import needs_download
from ..devices import unusable_gpu
from ..models.sites import describe_sites
from ..report import formats
from ..report.grouping import grouped
from ..results.base import Model, omitted_if_none
from ..results.environment import Environment
from ..results.spec import Pool
from ..study.comparison import Comparison
from ..study.grid import Setting, is_tuned, plain_settings
from ..study.placement import Placement
from ..study.plan import Experiment, Step
from ..timing.cases import Case

Lines = dict[str, str]  # by topic


class Plan(Model):
    """What a call would do. `plan` has a line for each topic, and `config` every setting.

    For a suite, `tasks` has each task's config, and `config` is the first of them.
    """

    plan: Lines
    config: Config
    tasks: dict[str, Config] | None = omitted_if_none()


def describe_device(device: str) -> str:
    environment = Environment.current(device)
    unused = f"; {why}" if (why := unusable_gpu()) else ""
    return f"{device}, {environment.gpu or formats.count(environment.threads, 'thread')}{unused}"


def describe_placement(placement: Placement) -> Lines:
    if placement.runs_at_once is None:
        fewer = placement.threads < torch.get_num_threads()
        return {"threads": f"{placement.threads} to train"} if fewer else {}
    runs, threads = formats.count(placement.runs_at_once, "run"), placement.threads
    shares = f"{runs} at once, with {formats.count(threads, 'thread')} a run"
    if placement.scheduler:
        timing = f"this machine times, on {describe_device(placement.own_device)}"
        return {
            "device": f"{placement.device} to train; {timing}",
            "workers": f"{placement.dask_workers} at {placement.scheduler}, {shares}",
        }
    return {
        "workers": shares + (f", on {formats.count(n, 'GPU')}" if (n := placement.gpus) else "")
    }


def describe_seconds(seconds: float | None) -> Lines:
    if not seconds:
        return {}
    units = ("hour", 3600), ("minute", 60)
    unit, size = next((pair for pair in units if seconds >= 1.5 * pair[1]), ("second", 1))
    return {"time": f"about {formats.count(max(1, round(seconds / size)), unit)} of training"}


def describe_tuning(config: Config, settings: list[Setting]) -> Lines:
    if not is_tuned(config):
        return {}
    return {
        "training": _describe_recipe(config.train, config.tune.lr),
        "tuning": f"{formats.count(len(settings), 'setting')}; validation data picks each pool's",
    }


def describe_before_download(config: Config, device: str, settings: int) -> Lines | None:
    """A dry run downloads nothing, and so tells only what it can without the data."""
    data, model = config.data, config.model
    if not needs_download(data.source):
        return None
    runs = settings * len(config.seeds) * len(data.each_fold)
    size = f", input {formats.size(data.sides)}" if data.sides else ""
    pending = ". The config auto chooses the size, depth, batch and epochs only once it is there"
    return {
        "network": f"{_describe_model(model)}{size}",
        "data": f"{data.source}, which is not yet in {cache_folder()}"
        + (pending if model.name in AUTO_NETWORKS else ""),
        "pools": _describe_pools([setting.pool for setting in plain_settings(config)], model),
        "training": _describe_recipe(config.train),
        "device": describe_device(device),
        "runs": f"{'at most ' if config.max_seeds else ''}{runs} in all",
    }


def describe_experiment(experiment: Experiment) -> Lines:
    config, splits, dataset = experiment.config, experiment.splits, experiment.dataset
    sites, kept = describe_sites(config.model, experiment.image_shape)
    classes, untrained, folds = dataset.classes, splits.untrained(dataset), config.data.folds
    return {
        "network": f"{_describe_model(config.model)}, input {formats.size(experiment.image_shape)}",
        "data": f"{dataset.name}: {len(splits.train):,} training, "
        f"{len(splits.validation):,} validation and {len(splits.test):,} test images"
        + (f" in the first of {folds} folds" if folds else ""),
        **({"files": " ".join(dataset.notes)} if dataset.notes else {}),
        "classes": f"{len(classes)}: {formats.first_few(classes, 10)}"
        + (f"; no training image is of {formats.first_few(untrained, 10)}" if untrained else ""),
        "pools": _describe_pools(experiment.pools, config.model),
    } | {topic: "\n".join(lines) for topic, lines in (("sites", sites), ("kept", kept)) if lines}


def describe_training(experiment: Experiment, steps: list[Step], device: str) -> Lines:
    layout, reason = experiment.layout
    lines = describe_experiment(experiment) | {
        "training": _describe_recipe(experiment.config.train),
        "layout": formats.LAYOUTS[layout] + (f" (in channels_last {reason})" if reason else ""),
        "device": describe_device(device),
        "runs": describe_actions(steps),
    }
    if reasons := Counter(step.reason for step in steps if step.reason):
        again = (f"{formats.count(n, 'run')} because {why}" for why, n in reasons.items())
        lines["again"] = "; ".join(again)
    return lines


def describe_comparison(comparison: Comparison) -> Lines:
    config, stored = comparison.config, comparison.stored
    if experiment := comparison.experiment:
        lines = describe_training(
            experiment, comparison.steps_of(comparison.first_round), comparison.device
        )
        if config.max_seeds:
            lines["seeds"] = f"auto: in rounds until there are verdicts, at most {config.max_seeds}"
        lines |= describe_tuning(config, experiment.settings)
    else:
        runs = ", ".join(f"{variant.name} ({len(variant.runs)} to reuse)" for variant in stored)
        lines = {"runs": runs, "data": stored[0].runs[0].data.name}
    if not config.report.timing:
        return lines | {"timing": "none"}
    timing = describe_timing(comparison.cases, config.profile.processes)
    return lines | {"timing": "reused" if comparison.profile_path.exists() else timing}


def describe_actions(steps: list[Step]) -> str:
    actions = Counter[str](step.action for step in steps)
    return ", ".join(f"{actions[todo]} to {todo}" for todo in ("train", "resume", "reuse"))


def describe_timing(cases: list[Case], processes: int) -> str:
    return f"{formats.count(len(cases), 'case')} in {formats.count(processes, 'fresh process')}"


def _describe_pools(pools: list[Pool], model: ModelConfig) -> str:
    if model.is_from_library:
        return formats.names(pool.label for pool in pools)
    by_size = grouped(pools, lambda pool: f"kernel {pool.kernel}, stride {pool.stride}")
    return "; ".join(
        f"{formats.names(p.label for p in by_size[size])} ({size})" for size in by_size
    )


def _describe_model(model: ModelConfig) -> str:
    if model.is_from_library:
        return f"{model.name}, {'pretrained' if model.pretrained else 'from scratch'}"
    return f"{model.name}, widths {model.widths}" if model.widths else model.name


def _describe_recipe(train: TrainConfig, rates: list[float] | None = None) -> str:
    epochs = formats.count(train.epochs, "epoch")
    lr = " or ".join(f"{rate:g}" for rate in rates or [train.lr])
    augmentations = {
        "left-right flips": train.flip,
        f"shifts of up to {formats.count(train.crop, 'pixel')}": train.crop,
        f"crops to at least {train.resized_crop or 0:.0%} of the area": train.resized_crop,
    }
    used = " and ".join(name for name, setting in augmentations.items() if setting)
    recipe = f"{epochs}, {train.optimizer} at {lr}, batch {train.batch_size}, {train.precision}"
    return f"{recipe}, {used or 'no augmentation'}"
