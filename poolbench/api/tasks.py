"""The work of `compare`: plan each task, train all their runs, judge them together, and report."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..config.schema import Config
from ..config.tasks import task_folder
from ..data.sources import needs_download
from ..devices import choose_device
from ..errors import InputError, RunError
from ..gates.accuracy import AccuracyBaseline, installed_software
from ..models.weights import pretrained_state
from ..plugins import Plugins
from ..report.comparison import comparison_output, write_comparison
from ..report.folder import Output, replacing, report_inputs
from ..report.suite import suite_output, write_suite
from ..results.suite import Suite
from ..study.budget import Budget
from ..study.comparison import Comparison
from ..study.estimate import fit_to_machine, training_seconds
from ..study.grid import grid_settings
from ..study.placement import MAX_COUNT, Placement, RunNeeds, share_machine
from ..study.suite import PRIMARY, PublishedRows, judge_measure, judge_tasks
from ..study.summary import ScoredTask
from ..verdicts.rounds import open_contrasts
from . import plan
from .command import COMMAND
from .progress import Reporter
from .rounds import OpenContrasts, Rounds
from .runs import describe_failures, locked_output


@dataclass
class Tasks:
    """A task of a suite that fails moves from `comparisons` to `missing`, and stops no other."""

    name: str
    configs: dict[str, Config]  # by task
    is_suite: bool
    out: Path
    reporter: Reporter
    gate: AccuracyBaseline | None
    comparisons: dict[str, Comparison] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)

    def folder(self, task: str) -> Path:
        return self.out / task_folder(task) if self.is_suite else self.out

    @property
    def outputs(self) -> list[Output]:
        reports = [comparison_output(self.folder(task)) for task in self.configs]
        return [suite_output(self.out), *reports] if self.is_suite else reports

    def prepare(
        self,
        placement: Placement,
        plugins: Plugins,
        versus: str | None,
        run_folders: list[Path],
        dry_run: bool,
    ) -> None:
        """With `run_folders`, the one task judges those runs and trains nothing."""
        gpus = MAX_COUNT if placement.scheduler else None  # a cluster's were counted on connecting
        for task, config in self.configs.items():
            if dry_run and not run_folders and needs_download(config.data.source):
                continue
            with self._task_may_fail(task):
                choose_device(placement.device, config.train.precision, gpus)
                arguments = config, versus, placement, plugins.including(config), self.folder(task)
                if run_folders:
                    comparison = Comparison.of_runs(run_folders, *arguments)
                else:
                    software = installed_software() if self.gate else None
                    comparison = Comparison.of_config(*arguments, software)
                if self.gate:
                    self.gate.check(comparison)
                has_work = any(step.action != "reuse" for step in comparison.steps)
                if config.model.pretrained and has_work and not dry_run:
                    pretrained_state(config.model)  # so that a failed download is one early error
                self.comparisons[task] = comparison

    def share_machine(
        self, placement: Placement, jobs: int | None, threads: int | None
    ) -> Placement:
        if self.comparisons:
            planned = [(c.experiment, c.steps) for c in self.comparisons.values() if c.experiment]
            return fit_to_machine(placement, jobs, threads, planned)
        runs = sum(
            len(grid_settings(config)) * len(config.seeds) * len(config.data.each_fold)
            for config in self.configs.values()
        )
        return share_machine(placement, jobs, threads, runs, RunNeeds())

    def describe(self, placement: Placement) -> plan.Lines:
        by_task = {task: self._describe_task(task, placement) for task in self.configs}
        lines: plan.Lines = {}
        for number, (task, topics) in enumerate(by_task.items(), 1):
            told = (f"{topic}: {text}" for topic, text in topics.items() if topic != "device")
            lines |= {f"task {number}": "\n".join([task, *told])} if self.is_suite else topics
        lines["device"] = plan.describe_device(placement.own_device)
        trained = [
            (comparison.experiment, comparison.steps_of(comparison.first_round))
            for comparison in self.comparisons.values()
            if comparison.experiment
        ]
        if trained and len(self.comparisons) + len(self.missing) == len(self.configs):
            lines["runs"] = plan.describe_actions([step for _, steps in trained for step in steps])
            seconds = (training_seconds(*task, placement) or 0 for task in trained)
            lines |= plan.describe_seconds(sum(seconds))
            if any(config.max_seeds for config in self.configs.values()):
                lines |= {
                    k: f"{lines[k]}, in the first round" for k in lines.keys() & {"runs", "time"}
                }
        return lines | plan.describe_placement(placement) | {"out": str(self.out)}

    def _describe_task(self, task: str, placement: Placement) -> plan.Lines:
        if task in self.missing:
            return {"failed": self.missing[task]}
        if task in self.comparisons:
            return plan.describe_comparison(self.comparisons[task])
        config, settings = self.configs[task], grid_settings(self.configs[task])
        lines = plan.describe_before_download(config, placement.own_device, len(settings)) or {}
        return lines | plan.describe_tuning(config, settings)

    def carry_out(
        self, placement: Placement, margin: float | None, published: PublishedRows, budget: Budget
    ) -> tuple[Suite, list[str]]:
        """Returns what was stored, and a message for each kind of failure."""
        with ExitStack() as locks:
            for folder in dict.fromkeys([self.out, *map(self.folder, self.comparisons)]):
                locks.enter_context(locked_output(folder, self.reporter))
            rounds = Rounds(self.comparisons, self.is_suite, placement, self.reporter, budget)
            try:
                scored = self._train(rounds, margin, published)
            finally:
                placement.executor.stop()
            counted = (step for task in scored for step in rounds.counted_steps(task))
            failures = [describe_failures([rounds.runs[step.job.path] for step in counted])]
            for task, comparison in self.comparisons.items():
                with self.reporter.progress("Timing") as on_progress:
                    timing = comparison.time(scored[task], on_progress)
                scored[task] = replace(
                    scored[task], timing=timing, out_of_budget=rounds.out_of_budget
                )
                failures.append(timing.error)
            suite = judge_tasks(
                self.name, COMMAND.get(), scored, margin, published, self.missing, self._undecided
            )
            if self.gate:
                [study], [only] = suite.tasks, scored.values()
                judged = self.gate.judge(study, only.answered.labels, only.answered.sampling)
                suite.tasks[0] = study.model_copy(update={"gate": judged})
            self._write(suite, scored)
        messages = [f"The task {task} failed: {why}" for task, why in self.missing.items()]
        if messages:
            messages.append(f"To reuse the other tasks' runs, add --out {self.out}.")
        return suite, [*messages, *filter(None, failures)]

    @property
    def _undecided(self) -> int:
        return sum(len(self.configs[task].pools) - 1 for task in self.missing)

    def _train(
        self, rounds: Rounds, margin: float | None, published: PublishedRows
    ) -> dict[str, ScoredTask]:
        scored: dict[str, ScoredTask] = {}
        unsettled: OpenContrasts = {}
        while rounds.train_next(unsettled):
            scored = {}
            for task, comparison in list(self.comparisons.items()):
                with self._task_may_fail(task):
                    if task in rounds.errors:
                        raise rounds.errors[task]
                    scored[task] = comparison.score(task, rounds.counted_steps(task), rounds.runs)
            if not any(task.config.max_seeds for task in scored.values()):
                break
            judged = judge_measure(
                PRIMARY, scored, margin, published, self.missing, self._undecided
            )
            unsettled = {t: open_contrasts(judged[t][: len(scored[t].contrasts)]) for t in scored}
        return scored

    def _write(self, suite: Suite, scored: dict[str, ScoredTask]) -> None:
        outputs = [comparison_output(self.folder(study.name), study) for study in suite.tasks]
        if self.is_suite:
            outputs.append(suite_output(self.out))
        if not self.gate:  # which also adds its findings to the summary of the CI job
            pictured = [
                [run.model_dump() for run in t.pictured_runs.values()] for t in scored.values()
            ]
            inputs = report_inputs(suite.model_dump(), pictured)
            outputs = [replace(output, inputs=inputs) for output in outputs]
            if all(output.is_current() for output in outputs):
                return
        with replacing(outputs) as drafts:
            for draft, study in zip(drafts, suite.tasks, strict=False):
                write_comparison(draft, study, scored[study.name].pictured_runs)
            if self.is_suite:
                write_suite(drafts[-1], suite)

    @contextmanager
    def _task_may_fail(self, task: str) -> Iterator[None]:
        try:
            yield
        except (InputError, RunError) as error:
            if not self.is_suite:
                raise
            self.comparisons.pop(task, None)
            self.missing[task] = str(error)
            if len(self.missing) == len(self.configs):
                causes = "\n".join(f"{name}: {why}" for name, why in self.missing.items())
                raise type(error)(f"Every task failed.\n{causes}") from None
