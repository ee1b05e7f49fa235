"""Training the tasks' runs in rounds. With fixed seeds there is one round."""

import math
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..report import formats
from ..report.grouping import grouped
from ..results.run import Run
from ..study.budget import Budget
from ..study.comparison import Comparison
from ..study.estimate import training_seconds
from ..study.grid import is_tuned
from ..study.placement import Placement
from ..study.plan import Step
from ..verdicts.rounds import next_round
from .progress import Reporter
from .runs import train_steps, write_report

Seeds = dict[str, dict[str, int]]  # by task and pool, the number of seeds
OpenContrasts = dict[str, list[tuple[str, str]]]  # by task


@dataclass
class Rounds:
    comparisons: dict[str, Comparison]  # by task; the caller removes one that fails
    is_suite: bool
    placement: Placement
    reporter: Reporter
    budget: Budget
    seeds: Seeds = field(default_factory=dict)  # that count so far
    runs: dict[Path, Run] = field(default_factory=dict)  # with any that were trained ahead
    errors: dict[str, Exception] = field(default_factory=dict)  # by task
    out_of_budget: bool = False
    number: int = 0
    seconds_a_run: float | None = None  # in the last round

    def train_next(self, unsettled: OpenContrasts) -> bool:
        """False if there is no further round, or no time for it."""
        wanted = (
            self._grown(self.seeds, unsettled)
            if self.number
            else {task: comparison.first_round for task, comparison in self.comparisons.items()}
        )
        if self.number and all(wanted[task] == self.seeds[task] for task in wanted):
            return False
        steps = self._steps(wanted)
        to_do = [step for step in steps if step.action != "reuse"]
        at_once = self.placement.runs_at_once or 1
        waves = math.ceil(len(to_do) / at_once)
        if to_do and not self._has_time(to_do, waves):
            self.out_of_budget = True
            return False
        # Workers that would be idle train runs of the round after. Those count only if that round
        # asks for them, so the result does not depend on the number of workers.
        taken = {step.job.path for step in steps}
        contrasts = {t: unsettled.get(t, c.contrasts) for t, c in self.comparisons.items()}
        later = self._steps(self._grown(wanted, contrasts))
        ahead = [step for step in later if step.job.path not in taken and step.action != "reuse"]
        steps += ahead[: -len(to_do) % at_once]

        self.number += 1
        if to_do:
            self._announce(wanted)
        start, tuned = time.monotonic(), any(is_tuned(c.config) for c in self.comparisons.values())
        runs = train_steps(steps, self.placement, self.reporter, tuned, self.errors)
        self.runs |= {run.folder: run for run in runs}
        if to_do:
            self.seconds_a_run = (time.monotonic() - start) / waves
        for step in (step for step in steps if step.job.path in self.runs):
            if step.action != "reuse" or not (step.job.path / "report.md").exists():
                write_report(self.runs[step.job.path])
        self.seeds = wanted
        return True

    def counted_steps(self, task: str) -> list[Step]:
        return self.comparisons[task].steps_of(self.seeds[task])

    def _grown(self, seeds: Seeds, contrasts: OpenContrasts) -> Seeds:
        most = {task: comparison.config.max_seeds for task, comparison in self.comparisons.items()}
        return {task: next_round(contrasts[task], seeds[task], most[task] or 0) for task in most}

    def _steps(self, seeds: Seeds) -> list[Step]:
        """Those that no round has taken yet."""
        return [
            replace(step, task=task if self.is_suite else None)
            for task, comparison in self.comparisons.items()
            for step in comparison.steps_of(seeds[task])
            if step.job.path not in self.runs
        ]

    def _has_time(self, steps: list[Step], waves: int) -> bool:
        if math.isinf(self.budget.seconds):
            return True
        seconds = waves * (self.seconds_a_run or 0)
        for task, comparison in self.comparisons.items():
            if comparison.experiment and not self.seconds_a_run:
                of_task = [step for step in steps if step.task in (None, task)]
                seconds += training_seconds(comparison.experiment, of_task, self.placement) or 0
        if not self.number:
            self.budget.check_first_round(seconds)
        return not self.number or self.budget.allows(seconds)

    def _announce(self, wanted: Seeds) -> None:
        for task, seeds in wanted.items():
            growing = [
                pool for pool in seeds if seeds[pool] > self.seeds.get(task, {}).get(pool, 0)
            ]
            if growing and self.comparisons[task].config.max_seeds:
                title = f"Round {self.number}" + (f" of {task}" if self.is_suite else "")
                self.reporter.say(
                    f"{title}, seeds: {formats.for_each(grouped(growing, seeds.get))}"
                )
