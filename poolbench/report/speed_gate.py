"""What a speed gate found, in words, in a table, and as a check for each case."""

from ..results.base import Interval
from ..results.profile import Profile, SpeedGate, TimedCase
from . import formats
from .gate import WORST_FIRST, Check, Findings, same_code, side_notes, skipped_checks, tally
from .markdown import Table

TOO_NOISY = "too noisy to judge"


def speed_findings(profile: Profile) -> Findings:
    """For a profile that has a `gate`."""
    gate = profile.gate
    assert gate
    cases = sorted((case for case in profile.cases if case.verdict), key=_worst_first)
    notes = side_notes(gate)
    if gate.control_change:
        notes.append(
            f"Max pooling, the control for machine load, took {gate.control_change:.2f} times as "
            "long as in the baseline."
        )
    if gate.mode == "baseline":
        notes.append("Old and New are medians. Change is of the fastest calls, over the control's.")
    if gate.too_noisy:
        notes.insert(0, _advice(gate))
    return Findings(
        title=f"{profile.name}: speed gate",
        headline=_headline(gate, cases),
        notes=notes,
        table=Table.of([_row(case, gate) for case in cases], text_columns=2),
        method=_method(gate),
        checks=[*map(_check, cases), *skipped_checks(gate)],
    )


def _row(case: TimedCase, gate: SpeedGate) -> dict[str, str]:
    assert case.baseline
    row = {"Case": case.id, "Verdict": _verdict(case), "Change": _change(case.change)}
    if case.total_change:
        row["Total time"] = _change(case.total_change)
    row |= {"Old": formats.duration(case.baseline.median), "New": formats.duration(case.median)}
    if gate.memory_threshold:
        row["Peak MiB"] = _memory(case)
    return row | {"Pairs" if gate.mode == "against" else "Processes": str(len(case.samples))}


def _memory(case: TimedCase) -> str:
    old, new = map(formats.mebibytes, (case.baseline_peak_bytes, case.peak_bytes))
    return new if old == new else f"{old} to {new}"


def _headline(gate: SpeedGate, cases: list[TimedCase]) -> str:
    outcome = "Passed" if gate.passed else TOO_NOISY.capitalize() if gate.too_noisy else "Failed"
    counts = tally([case.verdict for case in cases if case.verdict])
    headline = f"{outcome}: of {formats.count(len(cases), 'case')}, {counts}."
    if larger := sum(case.memory_verdict == "larger" for case in cases):
        headline += f" Peak memory is larger in {formats.count(larger, 'case')}."
    if gate.must_rule_out:
        slowdown = f" A slowdown of {_percent(gate.must_rule_out)}"
        if gate.passed:
            headline += f"{slowdown} is ruled out in every case."
        elif gate.too_noisy:
            noisy = sum(bool(case.too_noisy) for case in cases)
            headline += f"{slowdown} could not be ruled out in {formats.count(noisy, 'case')}."
    if gate.mode == "against" and same_code(gate):
        headline += " Both sides have the same files and versions."
    if cases[0].verdict == "slower" or cases[0].memory_verdict == "larger":
        headline += f" The worst is {cases[0].id}: {_details(cases[0])}."
    return headline


def _advice(gate: SpeedGate) -> str:
    advice = "Repeat the command when the machine is quieter, or raise"
    if gate.mode == "against":
        return f"{advice} profile.rounds."
    last = "If that does not help, make the baseline again, or use --against."
    return f"{advice} profile.processes. {last}"


def _method(gate: SpeedGate) -> str:
    by_mode = {
        "against": "Old and new code took turns, in pairs of fresh processes. Change is of the "
        "typical call. Total time includes the slowest calls, and can make a case slower too.",
        "baseline": "A change is that of the fastest calls, divided by max pooling's change.",
    }
    threshold, memory = _percent(gate.threshold), ""
    if gate.memory_threshold:
        memory = f" Peak memory may grow by {_percent(gate.memory_threshold)}."
    return (
        f"{by_mode[gate.mode]} Slower or faster is a change beyond {threshold} that is significant "
        f"after correction for all cases, and for judging them repeatedly. Same means that the "
        f"interval of Change is within {threshold}.{memory}"
    )


def _worst_first(case: TimedCase) -> tuple[bool, bool, int, float]:
    change = max(found.mean or 0.0 for found in (case.change, case.total_change) if found)
    return not case.fails, not case.too_noisy, WORST_FIRST.index(case.verdict), -change


def _verdict(case: TimedCase) -> str:
    verdict = TOO_NOISY if case.too_noisy else str(case.verdict)
    memory = {"larger": ", more memory", "smaller": ", less memory"}
    return verdict + memory.get(str(case.memory_verdict), "")


def _details(case: TimedCase) -> str:
    details = _change(case.change)
    if case.total_change:
        details += f" in the typical call, and {_change(case.total_change)} in total"
    if case.memory_verdict in ("larger", "smaller"):
        details += f"; peak memory {_memory(case)} MiB"
    return details


def _check(case: TimedCase) -> Check:
    return Check.of(case.id, _verdict(case), bool(case.fails or case.too_noisy), _details(case))


def _percent(share: float) -> str:
    return f"{100 * share:g}%"


def _change(ratio: Interval | None) -> str:
    assert ratio
    mean, low, high = (
        f"{100 * (value - 1):+z.1f}%" if value < 10 else f"{formats.number(value)}x"
        for value in (ratio.mean, ratio.low, ratio.high)
        if value is not None
    )
    return f"{mean} ({low} to {high})"
