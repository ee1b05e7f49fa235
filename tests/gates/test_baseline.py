"""`profile --baseline`, and what it writes for CI."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from poolbench.report import benchmarks
from poolbench.results.profile import Profile

NEWER = '{"format": "poolbench profile", "format_version": 99}'
PROFILE = "profile --shape 1x2x8x8 --kernel 2"
GATE = f"{PROFILE} --baseline old/profile.json --out gate --json"


@pytest.fixture
def baseline(cli, clock):
    cli(f"{PROFILE} --out old")
    return Path("old/profile.json")


def verdicts(result):
    return {(case["pool"], case["verdict"]) for case in result.json["cases"] if "verdict" in case}


def rewrite(path, **changes):
    profile = Profile.read(path)
    environment = profile.environment.model_copy(update=changes)
    profile.model_copy(update={"environment": environment}).write(path)


def test_a_slowdown_fails_in_every_output(cli, clock, baseline, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "step.md")
    Path("step.md").write_text("An earlier line")
    clock[0].update(seam=1.25, avg=0.5)
    result = cli(GATE, status=1)
    assert verdicts(result) == {("avg", "faster"), ("regularized", "same"), ("seam", "slower")}

    summary = Path("gate/ci/summary.md").read_text()
    assert "Failed: of 12 cases, 4 slower, 4 faster, 4 same." in summary
    assert "![" not in summary
    assert Path("step.md").read_text() == f"An earlier line\n{summary}"
    suite = ElementTree.parse("gate/ci/junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("12", "4")
    assert all("/seam/" in case.get("name") for case in suite.findall("testcase[failure]"))
    assert all(failure.text.startswith("slower: +2") for failure in suite.iter("failure"))

    name = "layer/seam/1x2x8x8/k2s2/nchw/float32/forward"
    [entry] = (
        e
        for e in json.loads(Path("gate", benchmarks.BENCHMARK_ACTION).read_text())
        if e["name"] == name
    )
    assert {key: type(value) for key, value in entry.items()} == {
        "name": str,
        "unit": str,
        "value": float,
        "range": str,
        "extra": str,
    }
    latency = json.loads(Path("gate", benchmarks.BENCHER_V0).read_text())[name]["latency"]
    assert json.loads(Path("gate", benchmarks.BENCHER_V1).read_text())[name] == [
        {"measures": {"latency": latency, "peak-memory": {"value": 2**20}}}
    ]
    assert latency["lower_value"] < latency["value"] < latency["upper_value"]
    assert entry["value"] == latency["value"] == pytest.approx(1.25e6, rel=0.02)

    cli(f"{GATE} --threshold 30%")
    cli(f"{PROFILE} --baseline gate/profile.json")  # a gate's result is the next one's baseline


def test_a_gate_that_cannot_rule_out_a_slowdown_is_too_noisy_in_every_output(cli, clock):
    clock[1]["seam"] = 1.0
    cli(f"{PROFILE} --out old")
    result = cli(GATE, status=3)
    assert (result.json["gate"]["passed"], result.json["gate"]["too_noisy"]) == (False, True)
    noisy = [case for case in result.json["cases"] if case.get("too_noisy")]
    assert {(case["pool"], len(case["samples"]), case["fails"]) for case in noisy} == {
        ("seam", result.json["gate"]["looks"][-1], False)
    }
    for name in ("report.md", "ci/summary.md"):
        assert "**Too noisy to judge: of 12 cases" in Path("gate", name).read_text()
    failures = ElementTree.parse("gate/ci/junit.xml").findall(".//failure")
    assert [f.get("message").split(":")[0] for f in failures] == ["too noisy to judge"] * len(noisy)

    cli(f"{GATE} --fail-on unclear", status=1)
    clock[0]["avg"] = 2
    assert not cli(GATE, status=1).json["gate"]["too_noisy"]


def test_an_unclear_case_passes_once_a_large_slowdown_is_ruled_out(cli, clock, baseline):
    clock[0]["seam"] = 1.09
    assert ("seam", "unclear") in verdicts(cli(GATE))
    cli(f"{GATE} --fail-on unclear", status=1)


def test_more_memory_fails_in_every_output(cli, clock, baseline):
    clock[2].update(seam=1.5, avg=0.5, regularized=1.09)
    cases = [case for case in cli(GATE, status=1).json["cases"] if "verdict" in case]
    assert {(c["pool"], c["verdict"], c["memory_verdict"], c["fails"]) for c in cases} == {
        ("seam", "same", "larger", True),
        ("avg", "same", "smaller", False),
        ("regularized", "same", "same", False),
    }
    assert "Peak memory is larger in 4 cases." in Path("gate/ci/summary.md").read_text()
    failures = ElementTree.parse("gate/ci/junit.xml").findall(".//failure")
    assert [f.text.endswith("peak memory 1.00 to 1.50 MiB") for f in failures] == [True] * 4
    cli(f"{GATE} --memory-threshold 60%")


def test_a_plugin_is_not_judged_against_the_built_in_pool_of_its_name(cli, clock):
    cli(f"{PROFILE} --pool blur,taps=3 --out old")
    build = "lambda channels, kernel, stride, taps=3: torch.nn.MaxPool2d(kernel, stride)"
    Path("mine.py").write_text(f"import poolbench, torch\npoolbench.register('blur')({build})")
    assert "no case is in common" in cli(f"{GATE} --plugin mine.py", status=2).stderr


def test_new_and_vanished_cases_and_another_torch_are_reported(cli, baseline):
    rewrite(baseline, torch="1.0")
    gate = cli(f"{GATE} --pool seam,strided").json["gate"]
    assert {name.split("/")[1] for name in gate["new"]} == {"strided"}
    assert {name.split("/")[1] for name in gate["vanished"]} == {"avg", "regularized,window=3"}
    assert "torch was 1.0" in Path("gate/report.md").read_text()


@pytest.mark.parametrize("key", ["cpu", "threads", "gpu", "system"])
def test_another_machine_is_refused_by_name(cli, baseline, key):
    rewrite(baseline, **{key: 999 if key == "threads" else "999"})
    assert f"{key} was 999" in cli(GATE, status=2).stderr


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:500]), "cut off"),
        (lambda path: path.write_text('{"benchmarks": []}'), "is not a poolbench profile"),
        (lambda path: path.write_text("[]"), "is not a poolbench profile"),
        (lambda path: path.write_text(NEWER), "Upgrade poolbench"),
        (Path.unlink, "No such file"),
    ],
)
def test_a_bad_baseline_is_refused(cli, baseline, spoil, message):
    spoil(baseline)
    assert message in cli(GATE, status=2).stderr
    assert not Path("gate").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{GATE} --pool strided", "no case is in common"),
        (f"{GATE} --pool max", "no case is in common"),
        (f"{GATE} --threshold 10", "with its unit"),
        (f"{GATE} --memory-threshold 10", "--memory-threshold: '10'"),
        (f"{PROFILE} --memory-threshold 5%", "does nothing without"),
        (f"{GATE} --fail-on same", "neither slower"),
        (f"{GATE} --against python", "Keep one"),
        (GATE.replace("--out gate", "--out old"), "would replace"),
        (f"{PROFILE} --threshold 5%", "does nothing without"),
        (f"{PROFILE} --commit abc", "does nothing without"),
    ],
)
def test_a_gate_that_could_not_work_is_refused(cli, baseline, line, message):
    assert message in cli(line, status=2).stderr


def test_a_baseline_of_one_process_is_refused(cli, clock):
    cli(f"{PROFILE} --out old --set profile.processes=1")
    assert "too few processes" in cli(GATE, status=2).stderr


@pytest.mark.parametrize("room", [1500, 10])
def test_the_step_summary_stays_under_its_limit(cli, baseline, monkeypatch, room):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "step.md")
    Path("step.md").write_text("x" * (2**20 - room))
    cli(GATE)
    assert Path("step.md").stat().st_size < 2**20
    assert ("Passed" in Path("step.md").read_text()) == (room > 10)


def test_an_unwritable_step_summary_keeps_the_verdict(cli, clock, baseline, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "nowhere/step.md")
    clock[0]["seam"] = 2
    assert "GITHUB_STEP_SUMMARY" in cli(GATE, status=1).stderr


def test_a_plugins_pool_is_not_passed_over(cli, baseline):
    plugin = Path(__file__).parents[2] / "docs/examples/mypool.py"
    assert "no case is in common" in cli(f"{GATE} --plugin {plugin}", status=2).stderr


def test_names_stay_text(cli, clock):
    name = "a|<b>&\x01"
    build = "lambda channels, *sizes: torch.nn.MaxPool2d(*sizes)"
    Path("odd.py").write_text(f"import poolbench, torch\npoolbench.register({name!r})({build})")
    cli(f"{PROFILE} --plugin odd.py --pool '{name}' --out old")
    cli(f"{GATE} --plugin odd.py --pool '{name}'")
    assert "a|<b>&" in ElementTree.parse("gate/ci/junit.xml").find(".//testcase").get("name")
    assert r"a\|\<b\>\&" in Path("gate/ci/summary.md").read_text()
