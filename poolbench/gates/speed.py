"""The speed gate: its options, what it times, and whether that passes."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ..config.pool_list import parse_pools
from ..config.schema import Config, ProfileConfig
from ..errors import InputError
from ..plugins import Plugins
from ..plugins.registry import NETWORKS
from ..pooling.registry import POOLS
from ..results.gate import GateSides
from ..results.profile import Profile, SpeedGate, TimedCase, Times
from ..timing.cases import Case
from ..timing.profile import OnProgress, RoundCounter, assemble
from .memory import judge_memory
from .rule import CaseVerdict, Change, SpeedRule

OWN_KERNELS = ["regularized", "seam"]
DEFAULT_THRESHOLD, LARGEST_THRESHOLD = 0.1, 100


@dataclass(frozen=True)
class SpeedGateOptions:
    """The options of `profile` that ask for a gate. Contradictory ones raise `InputError`."""

    against: str | Path | None = None
    against_plugins: Sequence[str | Path] = ()
    baseline: str | Path | None = None
    threshold: str | float | None = None  # "10%", or the share 0.1
    memory_threshold: str | float | None = None
    fail_on: str | None = None

    def __post_init__(self) -> None:
        if self.is_paired and self.baseline is not None:
            raise InputError("--baseline and --against are two ways to do one thing. Keep one.")
        thresholds = {"--threshold": self.threshold, "--memory-threshold": self.memory_threshold}
        for option, value in (thresholds | {"--fail-on": self.fail_on}).items():
            if value is not None and not self.is_on:
                raise InputError(
                    f"{option} does nothing without --against or --baseline. Add one of those."
                )
        if self.fail_on not in (None, "slower", "unclear"):
            raise InputError(
                f"--fail-on: {self.fail_on!r} is neither slower, the default, nor unclear."
            )
        for option, value in thresholds.items():
            parse_threshold(value, option)

    @property
    def is_paired(self) -> bool:
        return self.against is not None or bool(self.against_plugins)

    @property
    def is_on(self) -> bool:
        return self.is_paired or self.baseline is not None


def parse_threshold(threshold: str | float | None, option: str = "--threshold") -> float:
    if threshold is None:
        return DEFAULT_THRESHOLD
    if not isinstance(threshold, str):
        if 0 < threshold < 1:  # 10 could mean 10% as well as 1000%
            return float(threshold)
    else:
        found = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*%\s*", threshold)
        if found and 0 < (share := float(found[1]) / 100) <= LARGEST_THRESHOLD:
            return share
    raise InputError(
        f"{option}: {threshold!r} is not a positive percentage. Write it with its unit: 10%"
    )


def select_pools(options: SpeedGateOptions, config: Config) -> Config:
    """The config with the pools to judge: those named, or else the plugins', or else defaults."""
    from_plugins = [name for name, entry in POOLS.items() if not entry.is_built_in]
    # PyTorch's own pools are the same on both sides of --against.
    unnamed = from_plugins or (OWN_KERNELS if options.is_paired else config.pools)
    pools = config.pools if "pools" in config.model_fields_set else unnamed
    choices = parse_pools(",".join(pools), "pools")
    named = {choice.name for choice in choices}
    has_plugin = named & {*from_plugins} or config.model.name in NETWORKS
    if options.against_plugins and options.against is None and not has_plugin:
        advice = "Name its pool with --pool." if from_plugins else "Give the new one with --plugin."
        raise InputError(f"--against-plugin: none of the pools to time is a plugin's. {advice}")
    # Without labels, which the release on the other side of --against may not know.
    return config.model_copy(update={"pools": [choice.text for choice in choices]})


@dataclass
class SpeedCheck(ABC):
    """A speed gate that is ready to run. Making one times nothing, and refuses a bad baseline."""

    options: SpeedGateOptions
    cases: list[Case]  # those that `profile` would time without a gate
    config: ProfileConfig
    device: str
    plugins: Plugins
    # A subclass sets the rest.
    names: list[str] = field(init=False)  # the ids of the cases to judge
    sides: GateSides = field(init=False)
    new: list[str] = field(init=False)
    vanished: list[str] = field(init=False)
    control_change: float | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        cases = [case for case in self.cases if not case.sweep or self.config.batch_sizes]
        self.cases = [case for case in cases if case.kind in ("layer", "network")]
        self.memory_threshold = parse_threshold(self.options.memory_threshold)
        self.rule = SpeedRule(
            parse_threshold(self.options.threshold),
            self.looks(),
            fail_on_unclear=self.options.fail_on == "unclear",
            confirm_slower=not self.options.is_paired,  # load can slow a case in several processes
        )

    @abstractmethod
    def looks(self) -> list[int]:
        """The numbers of processes after which the cases are judged."""

    @abstractmethod
    def sample(self, names: list[str], count: int, counter: RoundCounter) -> dict[str, Change]:
        """Time these cases in `count` more processes. Returns the changes of those in common."""

    @abstractmethod
    def results(self) -> list[tuple[TimedCase, TimedCase | None]]:
        """Each case as it was timed, with its counterpart in the baseline if it is judged."""

    def describe(self) -> str:
        """The plan's line about timing."""
        first, *_, last = self.rule.looks
        cases = "1 case" if len(self.cases) == 1 else f"{len(self.cases):,} cases"
        processes = "1 fresh process" if first == 1 else f"{first} fresh processes"
        if self.options.is_paired:
            processes += " a side"
        return f"{cases} in {processes}, and up to {last} for those still unclear"

    def run(self, on_progress: OnProgress) -> Profile:
        """A profile with a `gate`, whose judged cases have verdicts."""
        counter = RoundCounter(on_progress)
        judged = self.rule.judge(self.names, partial(self.sample, counter=counter))
        cases = [
            self._judged(new, old, judged[new.id]) if old else new for new, old in self.results()
        ]
        if failed := any(case.fails for case in cases):
            cases = [c.model_copy(update={"too_noisy": False}) if c.baseline else c for c in cases]
        too_noisy = any(case.too_noisy for case in cases)
        gate = SpeedGate(
            mode="against" if self.options.is_paired else "baseline",
            passed=not failed and not too_noisy,
            too_noisy=too_noisy,
            threshold=self.rule.threshold,
            memory_threshold=self.memory_threshold,
            must_rule_out=self.rule.must_rule_out,
            looks=list(self.rule.looks),
            sides=self.sides,
            new=self.new,
            vanished=self.vanished,
            control_change=self.control_change,
        )
        profile = assemble(cases, self.config.rounds, self.device, self.plugins)
        return profile.model_copy(update={"gate": gate})

    def _judged(self, new: TimedCase, old: TimedCase, found: CaseVerdict) -> TimedCase:
        memory = judge_memory(old.peak_bytes, new.peak_bytes, self.memory_threshold)
        return new.model_copy(
            update={
                "baseline": Times(**dict(old)),
                "baseline_peak_bytes": old.peak_bytes,
                "verdict": found.verdict,
                "fails": self.rule.fails(found) or memory == "larger",
                "too_noisy": not found.ruled_out,
                "change": found.change,
                "total_change": found.total,
                "memory_verdict": memory,
                "p_corrected": found.p_corrected,
            }
        )
