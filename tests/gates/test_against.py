"""`profile --against`, with real processes whose clock the plugin simulates."""

import os
import sys
from pathlib import Path

import pytest

from poolbench.timing import turns

PLUGIN = """
import sys, time, poolbench, torch
print("noise on stdout")
now = [0.0]
if sys.argv[0].endswith("start_child.py"):
    time.perf_counter = lambda: now[0]

class Costly(torch.nn.MaxPool2d):
    def forward(self, x):
        self.calls += 1
        now[0] += self.cost * (self.stall if self.calls % 40 == 0 else 1)
        scratch = torch.empty(self.scratch, dtype=torch.uint8)
        return super().forward(x)

def add(name, default, stall=1, scratch=0):
    @poolbench.register(name)
    def build(channels, kernel, stride, cost=default):
        layer = Costly(kernel, stride)
        layer.cost, layer.stall, layer.scratch, layer.calls = cost / 1000, stall, scratch, 0
        return layer
"""
BRIEF = "--set profile.rounds=1"
GATE = f"profile --shape 1x2x8x8 --kernel 2 {BRIEF} --out gate --json"


@pytest.fixture(autouse=True)
def quick_verdicts(monkeypatch):
    monkeypatch.setattr("poolbench.gates.rule.FEWEST_PAIRS", 1)
    monkeypatch.setattr(turns, "PAIR_SECONDS", 0)


def write_plugin(path, **costs):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(PLUGIN + "".join(f"add({k!r}, {v})\n" for k, v in costs.items()))


def test_an_old_plugin_is_timed_against_the_new(cli, monkeypatch):
    cost = "__import__('kernel_cost').COST"
    write_plugin("old/mine.py", mine=cost, blur=1, gone=1)
    write_plugin("mine.py", mine=cost, blur=1, fresh=1)
    Path("old/kernel_cost.py").write_text("COST = 1")
    Path("kernel_cost.py").write_text("COST = 1.2")
    monkeypatch.syspath_prepend(Path.cwd())  # where the old side must not find its modules
    found = cli(f"{GATE} --plugin mine.py --against-plugin old/mine.py", status=1).json
    changes = {(c["pool"], c["verdict"], round(c["change"]["mean"], 3)) for c in found["cases"]}
    assert changes == {("mine", "slower", 1.2), ("blur", "same", 1.0)}
    gate = found["gate"]
    assert {name.split("/")[1] for name in gate["new"]} == {"fresh,cost=1"}
    assert gate["vanished"] == ["the pool gone"]
    report = Path("gate/report.md").read_text()
    assert "Files that differ: mine.py; module kernel_cost." in report
    assert all(side["files"]["mine.py"][:12] in report for side in gate["sides"].values())
    elsewhere = GATE.replace("--out gate", "--out x")
    assert "as a control" in cli(f"{elsewhere} --baseline gate/profile.json", status=2).stderr


def test_stalls_and_memory_fail_though_the_typical_call_is_the_same(cli, monkeypatch):
    monkeypatch.setattr(turns, "CASE_SECONDS", 1000)
    write_plugin("old.py", stalls=2, grows=2)
    write_plugin("mine.py", stalls="2, stall=20", grows="2, scratch=2**20")
    line = f"{GATE} --plugin mine.py --against-plugin old.py".replace(BRIEF, "")
    for case in cli(line, status=1).json["cases"]:
        stalls = case["pool"] == "stalls"
        assert case["fails"] and case["change"]["mean"] == pytest.approx(1)
        assert case["total_change"]["mean"] == pytest.approx(1.47 if stalls else 1, rel=0.15)
        expected = ("slower", "same") if stalls else ("same", "larger")
        assert (case["verdict"], case["memory_verdict"]) == expected
        assert case["peak_cpu_bytes"] - case["baseline_peak_bytes"] <= (0 if stalls else 2**20)


def test_a_network_is_timed_whole_and_its_own_change_counts(cli):
    network = """
@poolbench.register_network("net")
def network(make_pool, shape, classes):
    first = Costly(1, 1)
    first.cost, first.stall, first.scratch, first.calls = {} / 1000, 1, 0, 0
    head = torch.nn.Flatten(), torch.nn.LazyLinear(classes)
    return torch.nn.Sequential(first, make_pool(shape[0], kernel=3, stride=2, padding=1), *head)
"""
    for file, cost in ("old.py", 1), ("mine.py", 3):
        Path(file).write_text(f"{PLUGIN}add('mine', 1)\n{network.format(cost)}")
    Path("net.yaml").write_text(
        Path("tiny.yaml").read_text().replace("widths: [4, 4]", "name: net")
    )
    line = "profile net.yaml --pool mine --plugin mine.py --against-plugin old.py"
    cases = cli(f"{line} --json", status=1).json["cases"]
    assert {(c["kind"], c["pass"], round(c["change"]["mean"], 3)) for c in cases} == {
        (kind, passes, change)
        for kind, change in (("layer", 1), ("network", 2))
        for passes in ("forward", "forward+backward")
    }


def test_the_other_interpreter_keeps_its_own_code(cli, monkeypatch):
    write_plugin("mine.py", mine=1)
    Path("path").mkdir()
    Path("path/sitecustomize.py").write_text("import poolbench; poolbench.__version__ = 'shadow'")
    monkeypatch.setenv("PYTHONPATH", str(Path("path").absolute()), prepend=os.pathsep)
    monkeypatch.syspath_prepend("path")
    sides = cli(f"{GATE} --plugin mine.py --against {sys.executable}").json["gate"]["sides"]
    assert sides["new"]["poolbench"] == "shadow" != sides["old"]["poolbench"]
    assert "Both sides" not in Path("gate/ci/summary.md").read_text()


def test_a_thing_compared_with_itself_says_so(cli):
    write_plugin("mine.py", mine=1)
    found = cli(
        f"{GATE} --plugin mine.py --against-plugin mine.py --pool mine,max,stride=1 --dry-run"
    )
    assert found.json["plan"]["timing"].startswith("8 cases")
    cli(f"{GATE} --plugin mine.py --against-plugin mine.py")
    assert "Both sides have the same files and versions." in Path("gate/report.md").read_text()


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("other", "mine", "no such pool"),
        ("other", "blur", "a built-in pool's on one side"),
    ],
)
def test_a_plugin_that_the_old_side_lacks_is_not_judged(cli, old, new, why):
    write_plugin("old.py", **{old: 1})
    write_plugin("mine.py", **{new: 1})
    error = cli(f"{GATE} --plugin mine.py --against-plugin old.py", status=2).stderr
    assert "no case is in common" in error and why in " ".join(error.split())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--against nowhere/python", "is not a program"),
        pytest.param(
            "--against ./bare",
            "No module named",
            marks=pytest.mark.skipif(os.name != "posix", reason="needs a shell script"),
        ),
        ("--against-plugin mine.py", "Give the new one with --plugin"),
        ("--plugin mine.py --against-plugin mine.py --pool seam", "none of the pools"),
        ("--plugin mine.py --against-plugin missing.py", "is not a file"),
    ],
)
def test_a_baseline_that_cannot_run_is_refused(cli, options, message):
    write_plugin("mine.py", mine=1)
    Path("bare").write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
    Path("bare").chmod(0o755)
    assert message in cli(f"{GATE} {options}", status=2).stderr
