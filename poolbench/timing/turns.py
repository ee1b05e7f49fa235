"""The order in which cases, and the two sides of `--against`, take turns."""

import math
import time
from collections.abc import Callable, Sequence
from itertools import groupby

from .cases import Case
from .process import TimingProcess

NETWORK_NANOSECONDS = 250_000_000  # a network that has been timed for this long gets no more rounds

TURNS = 7  # of each side in a round, so that the default six rounds have over 40 calls
TURN_NANOSECONDS, MOST_CALLS = 1_500_000, 25  # a turn at a short call repeats it
MOST_GPU_CALLS = 3  # each of which waits for the GPU to clear its cache
PAIR_SECONDS = 1  # with less to time, a pair has more rounds, to meet rarer stalls
# The next three are multiplied by `profile.rounds`, which is 6 by default.
CASE_SECONDS = 0.1  # after which a case gets no more rounds, unless it is noisy
# One case of each pool gets longer: 10 s meet a stall on one call in 40, at up to 100 ms a call.
STALL_SECONDS = 1.7
EXTRA_SECONDS = 0.6  # for further rounds of the noisy cases; a new pair takes longer to start
MOST_REPEATS = 20  # of the rounds asked for


def take_rounds(
    process: TimingProcess, cases: list[Case], rounds: int, on_round: Callable[[], None]
) -> None:
    """Time a burst of every case in each round, so that a spell of load spoils few of its bursts.

    The cases of a group change their order from round to round.
    """
    groups = [list(group) for _, group in groupby(by_input(cases), lambda case: case.group)]
    for number in range(rounds):
        step = -1 if number % 2 else 1
        for group in groups:
            shift = number // 2 % len(group)
            for case in (group[shift:] + group[:shift])[::step]:
                if number == 0 or _needs_more(case, process):
                    process.time(case)
        on_round()


def _needs_more(case: Case, process: TimingProcess) -> bool:
    if case.kind == "network":
        return sum(process.samples[case.id].nanoseconds) < NETWORK_NANOSECONDS
    return case.kind != "reference"  # which is slower by far more than any noise


def alternate(
    sides: list[TimingProcess],
    cases: list[Case],
    rounds: int,
    reasons_for_more: Sequence[Callable[[Case], bool]],
    on_round: Callable[[], None],
) -> None:
    """Time two processes in turns of a call or a few, so that the same load falls on both.

    From the first turn on every call is timed, or a stall could fall between the timed ones. On a
    GPU that holds for wall latency, which has the stalls of both the host and the device.
    The time for extra rounds goes to the cases with the first reason, and then to the next.
    """
    spent = _planned_rounds(sides, cases, rounds, on_round)
    end = time.monotonic() + rounds * EXTRA_SECONDS
    for needs_more in reasons_for_more:
        _extra_rounds(sides, cases, MOST_REPEATS * rounds, needs_more, spent, end)


def _planned_rounds(
    sides: list[TimingProcess], cases: list[Case], rounds: int, on_round: Callable[[], None]
) -> dict[str, float]:
    """A case that has used up its time gets no more of them. Returns each case's seconds."""
    spent = dict.fromkeys((case.id for case in cases), 0.0)
    limits: dict[str, float] = dict.fromkeys(spent, CASE_SECONDS)
    for number in range(rounds):
        for case in by_input(cases):
            if spent[case.id] <= rounds * limits[case.id]:
                spent[case.id] += _time_round(sides, case, number)
        if number == 0:
            limits |= dict.fromkeys(_quickest_with_backward(cases, spent), STALL_SECONDS)
        on_round()
    return spent


def _extra_rounds(
    sides: list[TimingProcess],
    cases: list[Case],
    most_rounds: int,
    needs_more: Callable[[Case], bool],
    spent: dict[str, float],
    end: float,
) -> None:
    """The case with the least time so far goes next: one interruption moves its total the most."""
    waiting = by_input(cases)
    while waiting and time.monotonic() < end:
        case = min(waiting, key=lambda case: spent[case.id])
        number = len(sides[0].samples[case.id].bursts) // TURNS
        has_enough = sum(spent.values()) >= PAIR_SECONDS and not needs_more(case)
        if has_enough or number >= most_rounds:
            waiting.remove(case)
        else:
            spent[case.id] += _time_round(sides, case, number)


def _time_round(sides: list[TimingProcess], case: Case, number: int) -> float:
    """Returns the seconds that it took."""
    start, count = time.monotonic(), _calls_in_a_turn(sides, case)
    for side in sides[:: -1 if number % 2 else 1] * TURNS:
        side.time(case, count)
    return time.monotonic() - start


def _quickest_with_backward(cases: list[Case], spent: dict[str, float]) -> list[str]:
    """The id of one case for each pool, which runs the most of its code in the least time."""
    ranked = sorted(cases, key=lambda case: (case.passes != "forward", -spent[case.id]))
    return list({case.pool.label: case.id for case in ranked if case.clock != "device"}.values())


def _calls_in_a_turn(sides: list[TimingProcess], case: Case) -> int:
    taken = [side.samples[case.id].nanoseconds or side.try_out(case) for side in sides]
    most = MOST_GPU_CALLS if case.clock else MOST_CALLS
    return min(math.ceil(TURN_NANOSECONDS / max(map(min, taken))), most)


def by_input(cases: list[Case]) -> list[Case]:
    """In an order that makes each input only once."""
    return sorted(cases, key=lambda case: (case.input, case.group))
