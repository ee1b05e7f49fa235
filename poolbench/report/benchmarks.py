"""A profile's times in the formats of github-action-benchmark and Bencher."""

import json
from pathlib import Path

from ..results.profile import Profile, TimedCase
from ..storage import write_atomically
from . import formats

BENCHMARK_ACTION = "ci/github-action-benchmark.json"
BENCHER_V0, BENCHER_V1 = "ci/bencher.json", "ci/bencher-v1.json"


def write_benchmarks(folder: Path, profile: Profile) -> None:
    cases = [case for case in profile.cases if case.is_tracked]
    machine = formats.machine(profile.environment)
    files = {
        BENCHMARK_ACTION: [_action_entry(case, machine) for case in cases],
        BENCHER_V0: {case.id: _measures(case) for case in cases},
        BENCHER_V1: {case.id: [{"measures": _measures(case)}] for case in cases},
    }
    for name, content in files.items():
        write_atomically(folder / name, f"{json.dumps(content, indent=1)}\n".encode())


def _nanoseconds(case: TimedCase) -> dict[str, float]:
    seconds = {"value": case.median, "lower_value": case.low, "upper_value": case.high}
    return {name: round(time * 1e9, 1) for name, time in seconds.items() if time is not None}


def _measures(case: TimedCase) -> dict[str, dict[str, float]]:
    memory = {} if case.peak_bytes is None else {"peak-memory": {"value": float(case.peak_bytes)}}
    return {"latency": _nanoseconds(case), **memory}


def _action_entry(case: TimedCase, machine: str) -> dict[str, str | float]:
    value, *bounds = _nanoseconds(case).values()
    interval = " to ".join(f"{bound:.0f}" for bound in bounds) or "unknown"
    return {"name": case.id, "unit": "ns", "value": value, "range": interval, "extra": machine}
