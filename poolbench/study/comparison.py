"""A comparison from end to end: validated and planned first, and scored once its runs exist."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import cycle
from pathlib import Path
from typing import Self

from ..config.schema import Config
from ..data.splits import split
from ..errors import InputError, RunError
from ..executors.forks import CAN_FORK
from ..models.source import check_same_code
from ..plugins import Plugins
from ..report.comparison import SUMMARY
from ..report.grouping import grouped
from ..results.base import MIN_SEEDS
from ..results.environment import Environment
from ..results.profile import Profile
from ..results.run import Run
from ..results.spec import Pool
from ..results.study import Study
from ..storage import digest
from ..timing.cases import Case, Subject, list_cases, listed_inputs, validate_layouts
from ..timing.profile import measure
from .contrasts import choose_contrasts
from .grid import Setting, grid_settings, is_tuned
from .placement import Placement
from .plan import Experiment, Step, check_named_classes, plan_steps
from .summary import ScoredTask, Timing
from .tuning import Attempt, choose, describe_tuning
from .variants import Variant, joint_hash, open_variants

Inputs = list[tuple[Pool, tuple[int, ...]]]


@dataclass(frozen=True)
class Comparison:
    config: Config
    device: str  # that times
    plugins: Plugins
    out: Path
    contrasts: list[tuple[str, str]]
    subjects: list[Subject]
    inputs: Inputs = field(default_factory=list)  # from profile.cases
    untimed: dict[str, str] = field(default_factory=dict)  # by pool, the reason
    experiment: Experiment | None = None
    steps: list[Step] = field(default_factory=list)
    stored: list[Variant] = field(default_factory=list)

    @classmethod
    def of_config(
        cls,
        config: Config,
        versus: str | None,
        placement: Placement,
        plugins: Plugins,
        out: Path,
        software: str | None = None,
    ) -> Self:
        device = placement.own_device
        experiment = Experiment.of(config, device, plugins, grid_settings(config))
        contrasts = choose_contrasts(experiment.pools, config, versus)
        # Any setting may win, and be timed.
        subjects = [experiment.subject(setting.pool) for setting in experiment.settings]
        every_input = _inputs(config, experiment.settings, device)
        validate_layouts(list_cases(config.profile, every_input, subjects, device), device)
        cluster = placement.executor if placement.scheduler else None
        trained = replace(experiment, device=placement.device, software=software, cluster=cluster)
        return cls(
            *(config, device, plugins, out, contrasts, experiment.subjects),
            inputs=_inputs(config, experiment.first_settings, device),
            experiment=trained,
            steps=plan_steps(trained.jobs(out / "runs")),
        )

    @classmethod
    def of_runs(
        cls,
        folders: list[Path],
        config: Config,
        versus: str | None,
        placement: Placement,
        plugins: Plugins,
        out: Path,
    ) -> Self:
        variants, device = open_variants(folders), placement.own_device
        recipes = {variant.name: variant.recipe for variant in variants}
        subjects, first = [variant.subject for variant in variants], variants[0].runs[0]
        contrasts = choose_contrasts([s.pool for s in subjects], config, versus, recipes)
        check_named_classes(config.report, first.data.classes, first.data.objective)
        if first.given_target and "target" not in config.train.model_fields_set:
            config = config.model_copy(update={"train": first.spec.train})
        config = config.model_copy(update={"max_seeds": _max_seeds_of_their_studies(folders)})
        untimed = {}
        for variant in variants:
            try:
                check_same_code(variant.runs[0], plugins)
            except InputError as error:  # judging needs no code, so only the timing is left out
                untimed[variant.name] = str(error)
        plugins = plugins.including(*(v.runs[0].spec.config for v in variants))
        comparison = cls(
            config, device, plugins, out, contrasts, subjects, untimed=untimed, stored=variants
        )
        validate_layouts(comparison.cases, device)
        return comparison

    @cached_property
    def cases(self) -> list[Case]:
        if not self.config.report.timing:
            return []
        inputs = [(pool, shape) for pool, shape in self.inputs if pool.label not in self.untimed]
        subjects = [subject for subject in self.subjects if subject.pool.label not in self.untimed]
        return list_cases(self.config.profile, inputs, subjects, self.device)

    @property
    def test_hash(self) -> str:
        if not self.experiment:
            return self.stored[0].seeds[0].data.test_hash
        dataset, data = self.experiment.dataset, self.config.data
        tests = (split(dataset, data, self.config.seeds[0], fold).test for fold in data.each_fold)
        return joint_hash([*map(dataset.hash_of, tests)])

    @property
    def test_groups(self) -> int | None:
        if not self.experiment:
            return self.stored[0].seeds[0].data.test_groups
        dataset = self.experiment.dataset
        return dataset.count_groups(
            slice(None) if self.config.data.folds else self.experiment.splits.test
        )

    @property
    def seeds_by_pool(self) -> dict[str, list[int]]:
        if not self.experiment:
            return {variant.name: [*variant.finished] for variant in self.stored}
        return {pool.label: self.config.seeds for pool in self.experiment.pools}

    @property
    def first_round(self) -> dict[str, int]:
        """By pool, its number of seeds. With fixed seeds, that is the only round."""
        count = MIN_SEEDS if self.config.max_seeds else len(self.config.seeds)
        return dict.fromkeys(self.seeds_by_pool, count)

    @property
    def profile_path(self) -> Path:
        """Named by all that decides the timing, so that a repeat need not time again."""
        repeats = self.config.profile.model_dump(include={"processes", "rounds"})
        cases = [case.model_dump() for case in self.cases]
        spec = self.steps[0].job.spec if self.steps else self.stored[0].runs[0].spec
        probes = sorted(
            {digest([s.job.spec.pool_probe, s.job.spec.network_probe]) for s in self.steps}
        )
        code = [spec.network_source, spec.code, probes]
        key = digest([cases, repeats, code, Environment.current(self.device).model_dump()])
        return self.out / "profiles" / f"{key}.json"

    @cached_property
    def data_digest(self) -> str | None:
        """Of the test images, in any order, and of the number of training images."""
        if not self.experiment:
            return None
        dataset, splits = self.experiment.dataset, self.experiment.splits
        return digest([len(splits.train), sorted(map(int, dataset.digests(splits.test)))])

    def steps_of(self, seeds: Mapping[str, int]) -> list[Step]:
        """Those of each pool's first so many seeds."""
        places = {seed: place for place, seed in enumerate(self.config.seeds)}
        return [s for s in self.steps if places[s.job.spec.seed] < seeds[self._setting(s).name]]

    def score(self, name: str, steps: list[Step], runs: Mapping[Path, Run]) -> ScoredTask:
        """Choose each pool's setting, from the runs of `steps`."""
        attempts: dict[str, list[Attempt]] = {}
        for setting in self._settings.values():
            # A reused run may have another label, so the plan says whose it is.
            tried = [runs[step.job.path] for step in steps if self._setting(step) is setting]
            attempts.setdefault(setting.name, []).append(Attempt(setting, tried))
        variants = [Variant(pool, choose(tried).runs) for pool, tried in attempts.items()]
        tuning = {pool: describe_tuning(tried) for pool, tried in attempts.items()}
        return ScoredTask(
            *(name, self.config, self.stored or variants, self.contrasts),
            tuning=tuning if is_tuned(self.config) else None,
            data_digest=self.data_digest,
        )

    def time(self, task: ScoredTask, on_progress: Callable[[int, int], None]) -> Timing:
        broken = {v.name: "none of its runs finished." for v in task.variants if not v.finished}
        timed = replace(self, untimed=self.untimed | broken)
        if task.tuning:
            tried = grouped(self._settings.values(), lambda setting: setting.name)
            chosen = [tried[pool][tuning.chosen] for pool, tuning in task.tuning.items()]
            inputs = _inputs(self.config, chosen, self.device)
            timed = replace(timed, subjects=[v.subject for v in task.variants], inputs=inputs)
        try:
            return Timing(timed._profile(on_progress), timed.untimed)
        except RunError as error:  # the results of training stand without it
            return Timing(None, {v.name: "the timing failed." for v in task.variants}, str(error))

    @cached_property
    def _settings(self) -> dict[tuple[str, float], Setting]:
        settings = self.experiment.settings if self.experiment else []
        return {(setting.pool.label, setting.lr): setting for setting in settings}

    def _setting(self, step: Step) -> Setting:
        return self._settings[step.job.spec.pool.label, step.job.spec.train.lr]

    def _profile(self, on_progress: Callable[[int, int], None]) -> Profile | None:
        cases, path = self.cases, self.profile_path
        if cases and not path.exists():
            forked = CAN_FORK and self.device == "cpu"
            config = self.config.profile
            measure(cases, config, self.device, self.plugins, on_progress, forked).write(path)
        return Profile.read(path) if cases else None


def _inputs(config: Config, settings: list[Setting], device: str) -> Inputs:
    """Each setting with each of `profile.cases`, under the name that the study gives its pool."""
    labels = [setting.text for setting in settings]
    listed = listed_inputs(config.model_copy(update={"pools": labels}), device)
    return [
        (pool.model_copy(update={"label": setting.name}), shape)
        for (pool, shape), setting in zip(listed, cycle(settings))
    ]


def _max_seeds_of_their_studies(run_folders: list[Path]) -> int | None:
    """Runs that came in rounds stopped on their results, and so need the rule of rounds."""
    found = [0]
    for study in {folder.resolve().parent.parent for folder in run_folders}:
        with suppress(InputError):
            found.append(Study.read(study / SUMMARY).max_seeds or 0)
    return max(found) or None
