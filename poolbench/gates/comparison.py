"""What the two ways to compare speed have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from ..results.gate import GateSides
from ..results.profile import TimedCase
from ..timing.profile import summarise_times
from .rule import Change


@dataclass(frozen=True)
class Compared:
    cases: list[TimedCase]  # those that can be judged have their `baseline` and its memory
    sides: GateSides
    new: list[str]
    vanished: list[str]
    control_change: float | None = None


def with_baseline(case: TimedCase, samples: list[list[int]], peak_bytes: int | None) -> TimedCase:
    old = {"baseline": summarise_times(samples), "baseline_peak_bytes": peak_bytes}
    return case.model_copy(update=old)


class Comparison(ABC):
    """Times the current code, and estimates each case's change from a baseline."""

    names: list[str]  # the ids of the cases to judge
    looks: list[int]  # the numbers of processes after which they are judged
    rounds: int  # in each process

    @abstractmethod
    def sample(
        self, names: list[str], count: int, on_round: Callable[[], None]
    ) -> dict[str, Change]:
        """Time these cases in `count` more processes. Returns the changes of those in common."""

    @abstractmethod
    def result(self) -> Compared: ...
