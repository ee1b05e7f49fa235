"""`--against`: old and new code timed in turns, in pairs of fresh processes."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

from ..config.schema import ProfileConfig
from ..errors import InputError
from ..plugins import Plugins
from ..results.gate import GateSides
from ..timing.cases import Case
from ..timing.process import ChildError, Samples, TimingProcess
from ..timing.profile import summarise_case
from ..timing.turns import alternate, by_input
from .comparison import Compared, Comparison, with_baseline
from .pairs import is_noisy, may_stall, total_change, typical_change
from .rule import Change

MORE_PAIRS = (1, 3, 5, 7, 11)  # each later look has this many more pairs than the first


class AgainstOldCode(Comparison):
    """The old side is another interpreter's poolbench, or other plugin files, or both."""

    def __init__(
        self,
        python: str | None,
        old_plugins: Sequence[Path],
        cases: list[Case],
        config: ProfileConfig,
        device: str,
        plugins: Plugins,
    ) -> None:
        for file in old_plugins:
            if not file.is_file():
                raise InputError(f"--against-plugin: {file} is not a file. Give the old plugin.")
        self.option = "--against-plugin" if python is None else "--against"
        self.interpreter = None if python is None else _find_interpreter(python)
        self.files = [*dict.fromkeys(str(f.resolve()) for f in old_plugins)] or [*plugins.paths]
        self.cases, self.device, self.plugins = cases, device, plugins
        self.names = [case.id for case in cases]
        self.rounds = config.rounds
        self.looks = [config.pairs, *(config.pairs + more for more in MORE_PAIRS)]
        self.pairs: dict[str, list[tuple[Samples, Samples]]] = defaultdict(list)
        self.unmatched: dict[str, str] = {}  # by case id, why the old side cannot run it

    def sample(
        self, names: list[str], count: int, on_round: Callable[[], None]
    ) -> dict[str, Change]:
        for _ in range(count):
            self._time_pair([case for case in self.cases if case.id in names], on_round)
        return {name: self._change(name) for name in names if name not in self.unmatched}

    def result(self) -> Compared:
        timed = []
        for case in self.cases:
            if case.id not in self.unmatched:
                old, new = zip(*self.pairs[case.id], strict=True)
                own = summarise_case(case, [{case.id: samples} for samples in new], self.device)
                own = with_baseline(own, [pair.nanoseconds for pair in old], old[0].peak_bytes)
                timed.append(own.model_copy(update={"ratio_to_max": None}))
        new_cases = [f"{name} ({why})" for name, why in self.unmatched.items()]
        return Compared(timed, self.sides, new_cases, self.vanished)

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
            reasons = [partial(_holds, check, old, new) for check in (may_stall, is_noisy)]
            alternate([old, new], cases, self.rounds, reasons, on_round)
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


def _holds(
    check: Callable[[Samples, Samples], bool], old: TimingProcess, new: TimingProcess, case: Case
) -> bool:
    return check(old.samples[case.id], new.samples[case.id])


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
