"""From a config to the runs that it needs. Everything is checked here, and nothing is written."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import Literal, Self

from ..config.data_names import PLUGIN_PREFIX
from ..config.schema import Config, DataConfig, ReportConfig
from ..data.dataset import Dataset, find_classes
from ..data.sources import load_dataset
from ..data.splits import Splits, split
from ..data.tensors import image_shape
from ..errors import InputError, RunError
from ..executors import Executor, WorkerDied
from ..executors.processes import ProcessExecutor
from ..models.layout import choose_layout
from ..models.probe import probe_network, probe_pool
from ..models.sites import validate_in_network
from ..models.source import network_source, pool_source, training_code
from ..models.weights import describe_origin
from ..plugins import Plugins, reload_plugins
from ..plugins.registry import find_dataset
from ..plugins.source import Source, copy_of, find_source
from ..results.checkpoint import Checkpoint
from ..results.run import ARRAYS, CHECKPOINT, CONFIG, RECORD, SOURCE, WEIGHTS, Run
from ..results.spec import Pool, Probe, RunSpec, describe_changes, probe_differences
from ..timing.cases import Subject
from ..training import tensorboard
from ..training.run import Job
from .grid import Setting, plain_settings
from .placement import worker_setup


@dataclass(frozen=True)
class Experiment:
    """A config with its data loaded, and its pools and network validated."""

    config: Config
    device: str
    plugins: Plugins
    dataset: Dataset
    splits: Splits  # of the first seed and fold; the others have about the same sizes
    image_shape: tuple[int, ...]
    settings: list[Setting]
    software: str | None = None
    cluster: Executor | None = None  # whose workers have the device, if this machine does not train

    @classmethod
    def of(
        cls, config: Config, device: str, plugins: Plugins, settings: list[Setting] | None = None
    ) -> Self:
        """Without `settings`, each pool is trained as the config lists it, and is not tuned."""
        settings = settings or plain_settings(config)
        if config.report.tensorboard:
            tensorboard.check_installed()
        dataset = load_dataset(config.data)
        if config.data.source.startswith(PLUGIN_PREFIX):
            _check_repeatable(config.data, dataset.hash, plugins)
        shape = image_shape(dataset, config.data)
        for pool in {setting.pool.label: setting.pool for setting in settings}.values():
            layout = "nchw" if config.train.layout == "auto" else config.train.layout
            validate_in_network(config.model, pool, shape, device, layout, dataset.objective)
        check_named_classes(config.report, dataset.classes, dataset.objective)
        splits, *_ = (
            split(dataset, config.data, config.seeds[0], f) for f in config.data.each_fold
        )
        return cls(config, device, plugins, dataset, splits, shape, settings)

    @property
    def first_settings(self) -> list[Setting]:
        """Each pool's first, which represents it until its runs have chosen one."""
        return [next(tried) for _, tried in groupby(self.settings, lambda setting: setting.name)]

    @property
    def pools(self) -> list[Pool]:
        return [
            first.pool.model_copy(update={"label": first.name}) for first in self.first_settings
        ]

    @cached_property
    def network_source(self) -> Source | None:
        return network_source(self.config.model.name, self.image_shape, len(self.dataset.classes))

    @cached_property
    def layout(self) -> tuple[str, str | None]:
        """One for all pools, so that their times are comparable, and why it is not the faster."""
        config, plugins = self.config, self.plugins
        pools = [*{setting.pool.label: setting.pool for setting in self.settings}.values()]
        choose = partial(
            choose_layout, config.model, config.train, pools, self.image_shape, self.device
        )
        if not self.cluster or self.device == "cpu":
            return choose()

        def choose_on_worker(_: object) -> tuple[str, str | None]:
            reload_plugins(plugins)
            return choose()

        try:
            return self.cluster.submit(choose_on_worker).result()
        except WorkerDied as death:
            raise RunError(f"--scheduler: a worker {death} in a trial step. See its log.") from None

    def jobs(self, runs: Path) -> list[Job]:
        """Seed by seed, so that a change in the machine's load falls on all pools alike."""
        config, network, (layout, _) = self.config, self.network_source, self.layout
        sources = [network] if network else []
        if config.data.source.startswith(PLUGIN_PREFIX):
            sources.append(find_source(find_dataset(config.data.source)))
        library = describe_origin(config.model) if config.model.is_from_library else None
        pools = {setting.pool.label: setting.pool for setting in self.settings}
        copies = {
            label: copy_of([*filter(None, [pool_source(pool)]), *sources])
            for label, pool in pools.items()
        }
        stored = _stored_specs(runs) if network or any(p.source for p in pools.values()) else []
        pool_probes = {label: self._probe_pool(pool, stored) for label, pool in pools.items()}
        by_size = {pool.windows: pool for pool in pools.values()}
        network_probes = {size: self._probe_network(pool, stored) for size, pool in by_size.items()}
        specs = [
            RunSpec(
                data=config.data,
                model=config.model,
                train=config.train.model_copy(update={"lr": setting.lr, "layout": layout}),
                pool=setting.pool,
                seed=seed,
                fold=fold,
                device=self.device,
                data_hash=self.dataset.hash,
                copies_hash=self.dataset.copies_hash,
                rendering=self.dataset.rendering,
                network_source=network.digest if network else None,
                pool_probe=pool_probes[setting.pool.label],
                network_probe=network_probes[setting.pool.windows],
                library=library,
                code=training_code(),
                software=self.software,
            )
            for seed in config.seeds
            for fold in config.data.each_fold
            for setting in self.settings
        ]
        curves = config.report.tensorboard
        return [
            Job(s, runs / s.folder_name, self.plugins, copies[s.pool.label], curves) for s in specs
        ]

    def _probe_pool(self, pool: Pool, stored: list[RunSpec]) -> Probe | None:
        if not pool.source:
            return None
        take = partial(probe_pool, self.config.model, pool, self.image_shape, self.device)
        earlier = [spec for spec in stored if spec.pool.identity == pool.identity]
        return _stable_probe(take, [s.pool_probe for s in earlier if s.pool.source == pool.source])

    def _probe_network(self, pool: Pool, stored: list[RunSpec]) -> Probe | None:
        if not (source := self.network_source):
            return None
        name, classes = self.config.model.name, len(self.dataset.classes)
        take = partial(probe_network, name, pool, self.image_shape, classes)
        earlier = [spec.network_probe for spec in stored if spec.network_source == source.digest]
        return _stable_probe(take, earlier)

    @property
    def subjects(self) -> list[Subject]:
        return [self.subject(pool) for pool in self.pools]

    def subject(self, pool: Pool) -> Subject:
        data = self.image_shape, len(self.dataset.classes), len(self.splits.train)
        return Subject(pool, self.config.model, self.config.train, *data)


def _stable_probe(take: Callable[[], Probe], stored: list[Probe | None]) -> Probe:
    """A stored probe that agrees, so that rounding changes no key, or else a new one."""
    probe = take()
    for earlier in stored:
        if earlier and not probe_differences(earlier, probe):
            return earlier
    unrepeatable = probe_differences(probe, take())  # such as a counter, or unseeded noise
    return probe | dict.fromkeys(unrepeatable)


def _check_repeatable(data: DataConfig, expected_hash: str, plugins: Plugins) -> None:
    """Only a new process shows a split that is drawn on import, or that follows a set's order."""

    def load_again(_: object) -> None:
        reload_plugins(plugins)
        load_dataset(data, expected_hash)

    executor = ProcessExecutor(1, worker_setup("cpu", 1))
    try:
        executor.submit(load_again).result()
    except WorkerDied as death:
        raise InputError(f"data.source: a process {death} while it read {data.source}.") from None
    finally:
        executor.stop()


def check_named_classes(config: ReportConfig, classes: list[str], objective: str) -> None:
    if objective != "classification" and (config.pairs or config.groups or config.epochs):
        raise InputError("report: pairs, groups and epochs are for classification. Drop them.")
    for key, lists, nothing in (
        ("report.pairs", config.pairs, "[]"),
        ("report.groups", list(config.groups.values()), "{}"),
    ):
        try:
            for names in lists:
                find_classes(names, classes, key)
        except InputError as error:
            raise InputError(f"{error} Or go without: --set '{key}={nothing}'") from None


@dataclass(frozen=True)
class Step:
    job: Job
    action: Literal["train", "resume", "reuse"]
    reason: str | None = None  # why a pool and seed that were trained before are trained again
    epochs_done: int = 0
    task: str | None = None  # in a suite


def plan_steps(jobs: list[Job], compare_with_others: bool = True) -> list[Step]:
    """What each job has left to do, and what has changed since an older run beside it."""
    stored = _stored_specs(jobs[0].path.parent) if compare_with_others else []
    earlier = {spec.title: spec for spec in stored}
    steps = []
    for step in map(_plan_step, jobs):
        old = earlier.get(step.job.spec.title)
        if old and step.action == "train" and not step.reason:
            step = replace(step, reason=describe_changes(old, step.job.spec) or None)
        steps.append(step)
    return steps


def _plan_step(job: Job) -> Step:
    if not (run := job.stored_run()):
        for name in (CONFIG, WEIGHTS, ARRAYS, CHECKPOINT, SOURCE):
            if (job.path / name).exists():
                raise InputError(
                    f"--out: {job.path} is not a run folder, and a run would overwrite its {name}. "
                    "Choose another folder."
                )
        return Step(job, "train")
    if run.finished:
        for name in (WEIGHTS, ARRAYS):
            run.verified(name)
        return Step(job, "reuse")
    reason = "it failed before" if run.status == "failed" else None
    if checkpoint := Checkpoint.load(job.path):
        return Step(job, "resume", reason, len(checkpoint.epochs))
    return Step(job, "train", reason)


def _stored_specs(runs: Path) -> list[RunSpec]:
    """The oldest first."""
    specs = []
    for path in sorted(runs.glob(f"*/{RECORD}"), key=lambda path: path.stat().st_mtime):
        with suppress(InputError):  # a damaged run is refused only if this study needs it
            specs.append(Run.read(path).spec)
    return specs
