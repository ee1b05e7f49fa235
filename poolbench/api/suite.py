"""`poolbench.compare` on several tasks, whose runs share one queue."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..config import DEFAULT_CONFIG, packaged_configs
from ..config.schema import Config
from ..config.spelling import match_name
from ..config.tasks import Task, list_tasks, task_folder
from ..data.sources import needs_download
from ..devices import choose_device
from ..errors import InputError, RunError
from ..models.weights import pretrained_state
from ..plugins import Plugins
from ..report.comparison import comparison_output
from ..report.suite import SUITE, suite_output, write_suite
from ..storage import digest, slug
from ..study.comparison import Comparison, Outcome
from ..study.estimate import training_seconds
from ..study.grid import grid_settings, is_tuned
from ..study.judging import Rule
from ..study.placement import MAX_COUNT, Placement
from ..study.published import digest_data, published_table, why_not_comparable
from ..study.suite import SuitePlan, join_tasks
from . import plan
from .arguments import RESULTS, PathLike, as_path, request_of
from .command import COMMAND
from .plan import Plan
from .progress import Reporter
from .results import Suite
from .runs import describe_failures, locked_output, train_steps
from .studies import conclude, config_to_compare, share_among, write_study


@dataclass
class SuiteCall:
    """One call's tasks. A task that fails moves from `comparisons` to `missing`."""

    source: str
    configs: dict[str, Config]
    out: Path
    reporter: Reporter
    comparisons: dict[str, Comparison] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        source: str,
        tasks: list[Task],
        versus: str | None,
        out: PathLike | None,
        reporter: Reporter,
    ) -> "SuiteCall":
        source = source if Path(source).is_file() else match_name(source, packaged_configs())
        folders, configs = [], dict[str, Config]()
        for task in tasks:
            try:
                request = request_of(source, list(task.overrides), task)
                config = config_to_compare(request, versus)
            except InputError as error:
                raise InputError(f"In the task {task.name}: {error}") from None
            if same := next((name for name in configs if configs[name] == config), None):
                raise InputError(
                    f"The tasks {same} and {task.name} are the same, and would count twice. To "
                    f"change one task alone, write --set tasks.NAME.KEY=VALUE."
                )
            configs[task.name] = config
            folders.append(request.folder_name)
        # Other data or other networks are another suite, which must not replace the config's own.
        name = _name(source)
        is_own = {*folders} == {Path(source).stem}
        default = RESULTS / (name if is_own else f"{slug(name)}-{digest(sorted(folders))[:6]}")
        return cls(source, configs, as_path(out or default, "--out"), reporter)

    def check_folders(self) -> None:
        suite_output(self.out).check()
        for task in self.configs:
            comparison_output(self.out / task_folder(task)).check()

    def run(
        self,
        where: Placement,
        code: Plugins,
        versus: str | None,
        margin: float,
        jobs: int | None,
        threads: int | None,
        dry_run: bool,
    ) -> Suite | Plan:
        self._plan_tasks(where, code, versus, dry_run)
        suite_plan = self._suite_plan(margin)
        where = share_among(where, jobs, threads, [*self.comparisons.values()])
        with ExitStack() as stack:
            if not where.scheduler:
                stack.callback(where.executor.stop)
            shown = self.reporter.show_plan(
                self._describe(where), next(iter(self.configs.values()))
            )
            if dry_run:
                return shown.model_copy(update={"tasks": self.configs})
            for folder in (self.out, *(own.out for own in self.comparisons.values())):
                stack.enter_context(locked_output(folder, self.reporter))
            return self._carry_out(suite_plan, where)

    @contextmanager
    def _task_may_fail(self, task: str) -> Iterator[None]:
        try:
            yield
        except (InputError, RunError) as error:
            self.comparisons.pop(task, None)
            self.missing[task] = str(error)
            if len(self.missing) == len(self.configs):
                causes = "\n".join(f"{name}: {why}" for name, why in self.missing.items())
                raise type(error)(f"Every task failed.\n{causes}") from None

    def _plan_tasks(
        self, where: Placement, code: Plugins, versus: str | None, dry_run: bool
    ) -> None:
        gpus = MAX_COUNT if where.scheduler else None  # a cluster's were counted on connecting
        for task, config in self.configs.items():
            if dry_run and needs_download(config.data.source):
                continue
            with self._task_may_fail(task):
                choose_device(where.device, config.train.precision, gpus)
                self.comparisons[task] = Comparison.of_config(
                    config, versus, where, code.including(config), self.out / task_folder(task)
                )
                if config.model.pretrained and not dry_run:
                    pretrained_state(config.model)

    def _suite_plan(self, margin: float) -> SuitePlan:
        table, published, not_placed = published_table(self.source), {}, dict[str, str]()
        columns = {column.task: column for column in table.columns} if table else {}
        packaged = {task.name: task for task in list_tasks(self.source, [], {})} if columns else {}
        for task, comparison in self.comparisons.items():
            if not (column := columns.get(task)):
                not_placed |= {task: "there are none for this task"} if columns else {}
                continue
            original = request_of(self.source, [], packaged[task]).config
            if why := why_not_comparable(column, original, comparison):
                not_placed[task] = why
            else:
                others = [c for c in column.cells if c.pool not in comparison.seeds_by_pool]
                published[task] = column.model_copy(update={"cells": others})
        contrasts = {task: len(config.pools) - 1 for task, config in self.configs.items()}
        placed = sum(len(columns[task].cells) - 1 for task in published)
        descriptions = {config.description for config in self.configs.values()}
        return SuitePlan(
            name=_name(self.source),
            description=descriptions.pop() if len(descriptions) == 1 else None,
            command=COMMAND.get(),
            margin=margin,
            contrasts=contrasts | {t: len(c.contrasts) for t, c in self.comparisons.items()},
            data_digest={t: digest_data(c) for t, c in self.comparisons.items()},
            published=published,
            not_placed=not_placed,
            other_contrasts=table.contrasts - placed if table and published else 0,
        )

    def _describe(self, where: Placement) -> plan.Lines:
        lines, steps, seconds = {}, [], []
        for number, (task, config) in enumerate(self.configs.items(), 1):
            if (comparison := self.comparisons.get(task)) and comparison.experiment:
                own = plan.describe_training(comparison.experiment, comparison.steps, where.device)
                own |= plan.describe_tuning(config, comparison.experiment.settings)
                steps += comparison.steps
                seconds.append(training_seconds(comparison.experiment, comparison.steps, where))
            elif task in self.missing:
                own = {"failed": self.missing[task]}
            else:
                tried = len(grid_settings(config))
                own = plan.describe_before_download(config, where.own_device, tried) or {}
            told = (f"{topic}: {text}" for topic, text in own.items() if topic != "device")
            lines[f"task {number}"] = "\n".join([task, *told])
        lines["device"] = plan.describe_device(where.own_device)
        if len(self.comparisons) + len(self.missing) == len(self.configs):
            lines["runs"] = plan.describe_actions(steps)
            lines |= plan.describe_seconds(sum(filter(None, seconds)))
        return lines | plan.describe_placement(where) | {"out": str(self.out)}

    def _carry_out(self, suite_plan: SuitePlan, where: Placement) -> Suite:
        steps = [
            replace(step, task=task) for task, own in self.comparisons.items() for step in own.steps
        ]
        tuned, errors = any(map(is_tuned, self.configs.values())), dict[str, Exception]()
        trained = train_steps(steps, where, self.reporter, tuned, errors)
        runs = {run.folder: run for run in trained}
        outcomes: dict[str, Outcome] = {}
        for task, comparison in list(self.comparisons.items()):
            with self._task_may_fail(task):
                if task in errors:
                    raise errors[task]
                others = suite_plan.all_contrasts - len(comparison.contrasts)
                own = [runs[step.job.path] for step in comparison.steps]
                rule = Rule(suite_plan.margin, other_contrasts=others)
                outcomes[task] = conclude(task, comparison, own, rule, self.reporter)

        stored = join_tasks(suite_plan, [own.study for own in outcomes.values()], self.missing)
        for study in stored.tasks:
            write_study(self.comparisons[study.name], study, outcomes[study.name].variants)
        with suite_output(self.out).replacing() as draft:
            write_suite(draft, stored)
        suite = Suite.of(stored, path=self.out / SUITE).with_task_paths()
        failures = [f"The task {task} failed: {why}" for task, why in self.missing.items()]
        failures += [f"To reuse the other tasks' runs, add --out {self.out}."] * bool(failures)
        failures += filter(None, [describe_failures(trained)])
        failures += filter(None, (outcome.timing_error for outcome in outcomes.values()))
        if failures:
            raise RunError("\n".join(failures), suite)
        return suite


def _name(source: str) -> str:
    return "suite" if source == DEFAULT_CONFIG else Path(source).stem
