"""`--baseline`: today's times against a stored profile's, with max pooling as the control."""

import math
from collections.abc import Callable
from itertools import cycle
from pathlib import Path
from statistics import median

from ..config.schema import ProfileConfig
from ..errors import InputError
from ..plugins import Plugins
from ..results.environment import Environment
from ..results.gate import GateSide, GateSides
from ..results.profile import Profile
from ..timing.cases import Case
from ..timing.profile import ProcessSamples, summarise_case, time_in_processes
from .comparison import Compared, Comparison, with_baseline
from .rule import BestTime, Change

MUST_MATCH = ("system", "cpu", "threads", "gpu")
MOST_REPEATS = 6
FEWEST_PROCESSES = 3
LOOKS = (1, 1.5, 2, 3, 4)  # in multiples of the first look's processes


class AgainstStoredProfile(Comparison):
    def __init__(
        self, path: Path, cases: list[Case], config: ProfileConfig, device: str, plugins: Plugins
    ) -> None:
        self.baseline = self._read(path, device)
        self.cases, self.rounds, self.device, self.plugins = cases, config.rounds, device, plugins
        self.looks = [math.ceil(n * max(config.processes, FEWEST_PROCESSES)) for n in LOOKS]
        self.processes: list[ProcessSamples] = []
        self.old = {case.id: case for case in self.baseline.cases}
        self.judgeable = [case for case in cases if case.id != case.control.id]
        self.common = {case.id: case for case in self.judgeable if self._is_stored(case)}
        self.names = list(self.common)
        if not self.common:
            raise InputError(
                "--baseline: no case is in common, apart from max pooling, which is the control. "
                f"Give the pools, shapes and dtype that made it: {self.baseline.command}"
            )

    def sample(
        self, names: list[str], count: int, on_round: Callable[[], None]
    ) -> dict[str, Change]:
        # A case and its controls are always timed together, so that they meet the same load.
        controls = {name: self._controls(self.common[name]) for name in names}
        wanted = {*names}.union(*controls.values())
        cases = [case for case in self.cases if case.id in wanted or not self.processes]
        # The fewer cases are left, the more rounds they get, to meet a quiet moment.
        repeats = min(math.ceil(len(self.cases) / len(cases)), MOST_REPEATS)
        rounds = cycle([*[lambda: None] * (repeats - 1), on_round])
        how = self.device, self.plugins, lambda: next(rounds)(), not self.processes
        self.processes += time_in_processes(cases, count, repeats * self.rounds, *how)
        stored = [self._then(name) for name in self.common]
        return {
            name: Change.between(
                self._then(name), self._now(name), self._both(controls[name]), stored
            )
            for name in names
        }

    def result(self) -> Compared:
        timed = {case.id: summarise_case(case, self.processes, self.device) for case in self.cases}
        for name in self.common:
            timed[name] = with_baseline(
                timed[name], self.old[name].samples, self.old[name].peak_bytes
            )
        of_max = self._both({case.control.id for case in self.common.values()})
        return Compared(
            cases=list(timed.values()),
            sides=GateSides(
                old=GateSide(**dict(self.baseline.environment), source=self.baseline.plugins),
                new=GateSide(**dict(Environment.current(self.device)), source=self.plugins.source),
            ),
            new=[case.id for case in self.judgeable if case.id not in self.common],
            vanished=[name for name, c in self.old.items() if name not in timed and c.is_tracked],
            control_change=math.exp(median(now.mean - then.mean for then, now in of_max)),
        )

    def _is_stored(self, case: Case) -> bool:
        """A plugin's pool is not the built-in one whose name it has taken."""
        if not (old := self.old.get(case.id)):
            return False
        if old.from_plugin is None:  # an older profile says only whether it had any plugins
            return self.baseline.plugins is not None or not case.from_plugin
        return old.from_plugin == case.from_plugin

    def _controls(self, case: Case) -> set[str]:
        """Max pooling on the same shape and by the same clock, in each layout and pass."""
        alike = (c for c in self.common.values() if (c.shape, c.clock) == (case.shape, case.clock))
        return {other.control.id for other in alike}

    def _both(self, names: set[str]) -> list[tuple[BestTime, BestTime]]:
        return [(self._then(name), self._now(name)) for name in names]

    def _then(self, name: str) -> BestTime:
        return BestTime.of(self.old[name].samples)

    def _now(self, name: str) -> BestTime:
        return BestTime.of([p[name].nanoseconds for p in self.processes if name in p])

    def _read(self, path: Path, device: str) -> Profile:
        profile = Profile.read(path)
        old, new = dict(profile.environment), dict(Environment.current(device))
        if unlike := [key for key in MUST_MATCH if old[key] != new[key]]:
            listed = "; ".join(f"{k} was {old[k] or 'none'}, is {new[k] or 'none'}" for k in unlike)
            raise InputError(
                f"--baseline: {path} cannot be compared with this machine's times: {listed}. "
                "Match --device and --threads, make the baseline here, or use --against."
            )
        if profile.device == "cuda" and not any(case.clock for case in profile.cases):
            raise InputError(
                f"--baseline: {path} has GPU times of poolbench {profile.environment.poolbench}, "
                "which mix device time with the host's. Make the baseline again."
            )
        if profile.gate and profile.gate.mode == "against":
            raise InputError(
                f"--baseline: {path} comes from --against, which does not time max pooling as a "
                "control. Make one with a plain `poolbench profile`."
            )
        if profile.processes < FEWEST_PROCESSES:
            raise InputError(
                f"--baseline: {path} has too few processes ({profile.processes}) to show a "
                f"slowdown. Make it with profile.processes of at least {FEWEST_PROCESSES}."
            )
        return profile
