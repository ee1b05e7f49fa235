"""`--against`: old and new code timed in turns, in pairs of fresh processes."""

import shutil
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from ..errors import InputError
from ..results.gate import GateSides
from ..results.profile import TimedCase
from ..results.spec import Pool
from ..timing.cases import Case
from ..timing.process import ChildError, Samples, TimingProcess
from ..timing.profile import RoundCounter, summarise_case
from ..timing.turns import alternate, by_input
from .pairs import is_noisy, may_stall, total_change, typical_change
from .rule import Change
from .speed import SpeedCheck

# Each look has this many pairs beyond `profile.pairs`. The third has the four that `slower` needs.
MORE_PAIRS = (0, 1, 3, 5, 7, 11)


@dataclass
class AgainstOldCode(SpeedCheck):
    """The old side is another interpreter's poolbench, or other plugin files, or both."""

    pools: list[Pool]  # those asked for; the control is the old side, and not max pooling

    def __post_init__(self) -> None:
        super().__post_init__()
        wanted = [pool.identity for pool in self.pools]
        self.cases = [case for case in self.cases if case.pool.identity in wanted]
        old_plugins, python = [*map(Path, self.options.against_plugins)], self.options.against
        for file in old_plugins:
            if not file.is_file():
                raise InputError(f"--against-plugin: {file} is not a file. Give the old plugin.")
        self.option = "--against-plugin" if python is None else "--against"
        self.interpreter = None if python is None else _find_interpreter(str(python))
        new_plugins = map(Path, self.plugins.paths)
        self.files = [*dict.fromkeys(str(f.resolve()) for f in old_plugins or new_plugins)]
        self.names = [case.id for case in self.cases]
        self.pairs: dict[str, list[tuple[Samples, Samples]]] = defaultdict(list)
        self.unmatched: dict[str, str] = {}  # by case id, why the old side cannot run it

    def looks(self) -> list[int]:
        return [self.config.pairs + more for more in MORE_PAIRS]

    def sample(self, names: list[str], count: int, counter: RoundCounter) -> dict[str, Change]:
        counter.plan(count * self.config.rounds)
        for _ in range(count):
            self._time_pair([case for case in self.cases if case.id in names], counter.advance)
        return {name: self._change(name) for name in names if name not in self.unmatched}

    def results(self) -> list[tuple[TimedCase, TimedCase | None]]:
        self.new = [f"{name} ({why})" for name, why in self.unmatched.items()]
        matched = [case for case in self.cases if case.id not in self.unmatched]
        return [(self._summary(case, side=1), self._summary(case, side=0)) for case in matched]

    def _summary(self, case: Case, side: int) -> TimedCase:
        processes = [{case.id: pair[side]} for pair in self.pairs[case.id]]
        timed = summarise_case(case, processes, self.device)
        return timed.model_copy(update={"ratio_to_max": None})

    def _change(self, name: str) -> Change:
        typical, total = (
            Change.paired([change(*pair) for pair in self.pairs[name]])
            for change in (typical_change, total_change)
        )
        return replace(typical, total=total)

    def _time_pair(self, cases: list[Case], on_round: Callable[[], None]) -> None:
        is_first, cases = not self.pairs, by_input(cases)
        # The old plugin must not import the modules that lie beside the new one.
        hidden = [Path(path).parent for path in self.plugins.paths]
        pinned = self.device == "cpu"
        with (
            ThreadPoolExecutor(1) as thread,
            TimingProcess(self.interpreter, hidden, pinned) as old,
            TimingProcess(pinned=pinned) as new,
        ):
            preparing = thread.submit(self._prepare_old, old, cases)
            new_pools = new.start(self.device, self.plugins)
            for case in cases:
                if is_first:
                    new.check(case)
                new.add(case, with_own_defaults=True)
            old_pools = preparing.result()
            cases = [case for case in cases if case.id not in self.unmatched]
            if is_first and not cases:
                name, why = next(iter(self.unmatched.items()))
                raise InputError(
                    f"{self.option}: no case is in common. For {name}, the baseline gives: "
                    f"{why}. Name a pool that both sides have, with --pool."
                )
            reasons: list[Callable[[Case], bool]] = [
                lambda case: may_stall(old.samples[case.id], new.samples[case.id]),
                lambda case: is_noisy(old.samples[case.id], new.samples[case.id]),
            ]
            alternate([old, new], cases, self.config.rounds, reasons, on_round)
            if is_first:
                for side, case in product((old, new), cases):
                    side.measure_memory(case)
                self.sides = GateSides(old=old.describe(), new=new.describe())
                self.vanished = [f"the pool {name}" for name in old_pools if name not in new_pools]
        for case in cases:
            self.pairs[case.id].append((old.samples[case.id], new.samples[case.id]))

    def _prepare_old(self, old: TimingProcess, cases: list[Case]) -> dict[str, bool]:
        """Says by pool if it is a plugin's."""
        try:
            from_plugin = old.start(self.device, self.files)
        except ChildError as error:
            raise InputError(
                f"{self.option}: the baseline does not run. {self.interpreter or 'Python'} must "
                "import torch and poolbench 0.3.0 or later, and load the old plugins.\n"
                f"{error.last_line}"
            ) from None
        for case in cases:
            if why := _add_old(old, case, from_plugin):
                self.unmatched[case.id] = why
        return from_plugin


def _add_old(old: TimingProcess, case: Case, from_plugin: dict[str, bool]) -> str | None:
    """Returns why the old side has no counterpart of the case, if it has none."""
    if case.pool.name not in from_plugin and not case.pool.is_original:
        return "no such pool"
    if from_plugin.get(case.pool.name, False) != case.from_plugin:
        return "the name is a built-in pool's on one side, and a plugin's on the other"
    try:
        old.add(case, with_own_defaults=True)
    except ChildError as error:
        return error.last_line
    return None


def _find_interpreter(python: str) -> str:
    if not (found := shutil.which(python)):
        raise InputError(
            f"--against: {python} is not a program. Give an interpreter with the baseline's "
            "poolbench, such as base/.venv/bin/python."
        )
    return str(Path(found).absolute())  # not resolved, since a virtual environment's is a link
