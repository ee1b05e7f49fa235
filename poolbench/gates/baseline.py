"""`--baseline`: today's times against a stored profile's, with max pooling as the control."""

import math
from pathlib import Path
from statistics import median

from ..errors import InputError
from ..results.environment import Environment
from ..results.gate import GateSide, GateSides
from ..results.profile import Profile, TimedCase
from ..timing.cases import Case
from ..timing.profile import ProcessSamples, RoundCounter, summarise_case, time_in_processes
from .rule import BestTime, Change
from .speed import SpeedCheck

MUST_MATCH = ("system", "cpu", "threads", "gpu")
MOST_REPEATS = 6  # of `profile.rounds`, in a look that has few cases left
FEWEST_PROCESSES = 3  # so that the two fastest leave out one that was disturbed
LOOKS = (1, 1.5, 2, 3, 4)  # in multiples of the first look's processes


class AgainstStoredProfile(SpeedCheck):
    def __post_init__(self) -> None:
        super().__post_init__()
        self.baseline = _read(Path(str(self.options.baseline)), self.device)
        self.processes: list[ProcessSamples] = []
        self.old = {case.id: case for case in self.baseline.cases}
        judgeable = [case for case in self.cases if case.id != case.control.id]
        self.common = {case.id: case for case in judgeable if self._is_stored(case)}
        self.names = list(self.common)
        self.new = [case.id for case in judgeable if case.id not in self.common]
        timed = {case.id for case in self.cases}
        self.vanished = [name for name, c in self.old.items() if name not in timed and c.is_tracked]
        self.sides = GateSides(
            old=GateSide(**dict(self.baseline.environment), source=self.baseline.plugins),
            new=GateSide(**dict(Environment.current(self.device)), source=self.plugins.source),
        )
        if not self.common:
            raise InputError(
                "--baseline: no case is in common, apart from max pooling, which is the control. "
                f"Give the pools, shapes and dtype that made it: {self.baseline.command}"
            )

    def looks(self) -> list[int]:
        return [math.ceil(n * max(self.config.processes, FEWEST_PROCESSES)) for n in LOOKS]

    def sample(self, names: list[str], count: int, counter: RoundCounter) -> dict[str, Change]:
        # A case and its controls are always timed together, so that they meet the same load.
        controls = {name: self._controls(self.common[name]) for name in names}
        wanted = {*names}.union(*controls.values())
        cases = [case for case in self.cases if case.id in wanted or not self.processes]
        # The fewer cases are left, the more rounds they get, to meet a quiet moment.
        rounds = self.config.rounds * min(math.ceil(len(self.cases) / len(cases)), MOST_REPEATS)
        self.processes += time_in_processes(
            cases, count, rounds, self.device, self.plugins, counter, is_first=not self.processes
        )
        stored = [self._then(name) for name in self.common]
        return {
            name: Change.between(
                self._then(name), self._now(name), self._both(controls[name]), stored
            )
            for name in names
        }

    def results(self) -> list[tuple[TimedCase, TimedCase | None]]:
        of_max = self._both({case.control.id for case in self.common.values()})
        self.control_change = math.exp(median(now.mean - then.mean for then, now in of_max))
        timed = [summarise_case(case, self.processes, self.device) for case in self.cases]
        return [(case, self.old[case.id] if case.id in self.common else None) for case in timed]

    def _is_stored(self, case: Case) -> bool:
        """A plugin's pool is not the built-in one whose name it has taken."""
        return case.id in self.old and self.old[case.id].from_plugin in (None, case.from_plugin)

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


def _read(path: Path, device: str) -> Profile:
    profile = Profile.read(path)
    old, new = dict(profile.environment), dict(Environment.current(device))
    if unlike := [key for key in MUST_MATCH if old[key] != new[key]]:
        listed = "; ".join(f"{k} was {old[k] or 'none'}, is {new[k] or 'none'}" for k in unlike)
        raise InputError(
            f"--baseline: {path} cannot be compared with this machine's times: {listed}. "
            "Match --device and --threads, make the baseline here, or use --against."
        )
    if profile.has_mixed_clocks:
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
