"""The plan and the progress of a call, on stderr."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ..config.schema import Config
from ..terminal import plain_progress, wrap
from .plan import Lines, Plan

OnProgress = Callable[[int, int], None]  # is given the steps done, and their total


@dataclass(frozen=True)
class Reporter:
    quiet: bool

    def say(self, text: str, indent: int = 0) -> None:
        if not self.quiet:
            print(wrap(text, sys.stderr, indent), file=sys.stderr, flush=True)

    def show_plan(self, lines: Lines, config: Config) -> Plan:
        self.say("Plan")
        for topic, text in lines.items():
            for number, line in enumerate(text.split("\n")):
                self.say(f"  {'' if number else topic:<9}{line}", indent=11)
        return Plan(plan=lines, config=config)

    @contextmanager
    def progress(self, task: str) -> Iterator[OnProgress]:
        """A bar with the time left on a terminal, and an occasional plain line elsewhere."""
        if self.quiet or not sys.stderr.isatty():
            yield plain_progress(task, self.say)
            return
        from rich.console import Console
        from rich.progress import Progress

        console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        # Redrawn only on an update, since a thread that redraws would disturb the timing.
        with Progress(
            console=console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            speed_estimate_period=600,
        ) as bar:
            identity = bar.add_task(task, total=None)
            yield lambda done, total: bar.update(
                identity, completed=done, total=total, refresh=True
            )
