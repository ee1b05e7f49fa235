"""How often the speed gates err, while another process loads the CPU on and off.

Usage: python scripts/gate_trials.py OUT [TRIAL...] [--runs N]

Each run is the real command. It adds a line to OUT/runs.jsonl, so a repeat goes on from there.
The baseline is made once, without the load, and is kept in OUT/baseline.
"""

import argparse
import json
import multiprocessing
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from poolbench.report.markdown import Table
from poolbench.results.profile import Profile

REGRESSION, TOO_NOISY = 1, 3  # exit statuses
SPELL_SECONDS = (0.2, 5.0)
SLOWER_FORWARD = """

def _slower(self, x, forward=RegularizedPool2d.forward, now=__import__("time").perf_counter):
    start, out = now(), forward(self, x)
    self.__dict__["calls"] = self.__dict__.get("calls", 0) + 1
    end = start + (1 if self.calls % {every} else {factor}) * (now() - start)
    while now() < end:
        pass
    return out


RegularizedPool2d.forward = _slower
"""
AGAINST = ("--against", sys.executable)
STRICT = (*AGAINST, "--threshold", "2%")


def one_plugin(shape: str) -> tuple[str, ...]:
    path = str(Path(__file__).parents[1] / "docs/examples/mypool.py")
    return "--plugin", path, "--against-plugin", path, "--shape", shape, "--kernel", "2"


@dataclass(frozen=True)
class Trial:
    title: str
    runs: int
    options: tuple[str, ...] = ()  # without any, it is --baseline
    slowdown: float | None = None  # of regularized pooling's forward pass
    every: int = 1  # so many calls, one is slowed


TRIALS = {
    "against": Trial("--against, unchanged", 60, AGAINST),
    "strict": Trial("--against --threshold 2%, unchanged", 60, STRICT),
    "slowed": Trial("--against --threshold 2%, 5% slower", 20, STRICT, 1.05),
    "stalled": Trial("--against, one call in 40 twenty times as long", 10, AGAINST, 20, 40),
    "plugin": Trial("One plugin on 16x16x32x32, unchanged", 20, one_plugin("16x16x32x32")),
    "slow-plugin": Trial("The same on 32x64x56x56", 5, one_plugin("32x64x56x56")),
    "baseline": Trial("--baseline, unchanged", 10),
    "baseline-slowed": Trial("--baseline, 50% slower", 10, slowdown=1.5),
}


def load_on_and_off(seed: str) -> None:
    spells, memory = random.Random(seed), bytearray(64 * 2**20)
    while True:
        end = time.monotonic() + spells.uniform(*SPELL_SECONDS)
        while time.monotonic() < end:  # on a core, and through the shared cache
            memory.reverse()
        time.sleep(spells.uniform(*SPELL_SECONDS))


def copy_slowed(folder: Path, trial: Trial) -> None:
    for package in ("poolbench", "poolbench.cli", "poolbench.configs"):
        target = folder.joinpath(*package.split("."))
        shutil.copytree(str(files(package)), target, dirs_exist_ok=True)
    with (folder / "poolbench/pooling/regularized/layer.py").open("a") as layer:
        layer.write(SLOWER_FORWARD.format(factor=trial.slowdown, every=trial.every))


def profile(out: Path, *options: str | Path, code: Path | None = None) -> tuple[int, Profile]:
    command = [sys.executable, "-P", "-m", "poolbench", "profile", "--out", out, *options]
    environment = os.environ | ({"PYTHONPATH": str(code)} if code else {})
    done = subprocess.run([*map(str, command)], env=environment, capture_output=True, text=True)
    if not (out / "profile.json").exists():  # an error can have the status of TOO_NOISY too
        sys.exit(done.stderr)
    return done.returncode, Profile.read(out / "profile.json")


def run_once(trial: str, number: int, out: Path, scratch: Path) -> dict[str, Any]:
    if not (options := TRIALS[trial].options):
        options = "--baseline", str(baseline := out / "baseline/profile.json")
        if not baseline.exists():
            profile(baseline.parent)
    load = multiprocessing.Process(target=load_on_and_off, args=[f"{trial}{number}"], daemon=True)
    load.start()
    started, code = time.monotonic(), scratch / trial if TRIALS[trial].slowdown else None
    status, found = profile(scratch / f"{trial}-{number}", *options, code=code)
    load.kill()
    judged = [case for case in found.cases if case.verdict]
    return {
        "trial": trial,
        "number": number,
        "status": status,
        "worst": round(max(c.change.mean for c in judged if c.change and c.change.mean), 3),
        "seconds": round(time.monotonic() - started, 1),
        "processes": max(len(case.samples) for case in judged),
        "verdicts": Counter(case.verdict for case in judged),
        "slower": [case.id for case in judged if case.verdict == "slower"],
        "too_noisy": [case.id for case in judged if case.too_noisy],
    }


def tabulate(runs: list[dict[str, Any]]) -> str:
    rows = []
    for name, trial in TRIALS.items():
        if of_trial := [run for run in runs if run["trial"] == name]:
            statuses = Counter(run["status"] for run in of_trial)
            counts = [len(of_trial), *(statuses[status] for status in (0, REGRESSION, TOO_NOISY))]
            verdicts = sum((Counter(run["verdicts"]) for run in of_trial), Counter())
            same = "" if trial.slowdown else f"{verdicts['same'] / verdicts.total():.0%}"
            seconds = statistics.median(run["seconds"] for run in of_trial)
            rows.append([trial.title, *map(str, counts), same, f"{seconds:.0f} s"])
    header = ["Trial", "Runs", "Passed", "Failed", "Too noisy", "Cases same", "Median time"]
    return Table(header, rows).markdown()


def main(out: Path, trials: list[str], count: int | None) -> None:
    out.mkdir(parents=True, exist_ok=True)
    log = out / "runs.jsonl"
    log.touch()
    runs = [json.loads(line) for line in log.read_text().splitlines()]
    with tempfile.TemporaryDirectory() as scratch:
        for trial in trials:
            if TRIALS[trial].slowdown:
                copy_slowed(Path(scratch) / trial, TRIALS[trial])
        # The trials take turns, so that a slow period of the machine falls on all of them.
        counts = {trial: count or TRIALS[trial].runs for trial in trials}
        planned = sorted((n / counts[t], t, n) for t in trials for n in range(counts[t]))
        for _, trial, number in planned:
            if not any((run["trial"], run["number"]) == (trial, number) for run in runs):
                runs.append(run_once(trial, number, out, Path(scratch)))
                with log.open("a") as file:
                    print(json.dumps(runs[-1]), file=file)
                print(trial, number, "status", runs[-1]["status"], file=sys.stderr, flush=True)
    print(tabulate(runs))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("trials", nargs="*", help=f"of {', '.join(TRIALS)}; by default all")
    parser.add_argument("--runs", type=int, help="of each trial, in place of its own number")
    options = parser.parse_args()
    if unknown := {*options.trials} - TRIALS.keys():
        parser.error(f"there is no trial {unknown.pop()}")
    main(options.out, options.trials or list(TRIALS), options.runs)
