import json
import re
import shutil
from pathlib import Path

import pytest
from samples import bars, write_cub, write_idx

from poolbench.results.run import Run
from poolbench.results.study import Study

OUT = Path("results/tiny")
FLAKY = """
import os, torch, poolbench
print("noise on stdout")

class Flaky(torch.nn.MaxPool2d):
    def forward(self, x):
        if len(x) == 16 and x.requires_grad and not os.path.exists("fixed"):  # after validation
            raise RuntimeError("out of luck\\nSee the manual.")
        return super().forward(x)

poolbench.register("a|b $x$ <i>")(lambda channels, kernel, stride: Flaky(kernel, stride))
"""


def written(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and path.name != ".lock"]
    return {path: path.stat().st_mtime_ns for path in files}


def figures_of(report):
    """Their names, having checked that the report shows exactly the figures beside it."""
    linked = set(re.findall(r"\(figures/(.+?)\.png\)", report.read_text()))
    files = {f"{name}.{kind}" for name in linked for kind in ("png", "pdf")}
    assert files == {path.name for path in report.parent.glob("figures/*")}
    return linked


def test_the_whole_job_then_again_then_changed(cli):
    extras = "--set report.pictures=true --set report.pairs=[[0,1]] --set report.epochs=[1]"
    summary = cli(f"compare tiny.yaml --pool max,regularized --pool seam {extras} --json").json
    assert [pool["name"] for pool in summary["pools"]] == ["max", "regularized", "seam"]
    assert all(p["accuracy"]["low"] <= p["accuracy"]["mean"] for p in summary["pools"])
    assert Study.read(OUT / "summary.json").model_dump()["pools"] == summary["pools"]
    assert figures_of(OUT / "report.md") == {
        *("convergence", "forest", "accuracy-latency", "confusions", "confusions-epoch-1", "pairs"),
        *("feature-maps", "layers", "votes", "seams", "deformation"),
    }
    assert "It used 120 images of bars." in (OUT / "report.md").read_text()

    assert "would be lost" in cli(f"profile --out {OUT}", status=2).stderr

    runs, annotated = written(OUT / "runs"), OUT / "figures/confusions-epoch-1-annotated.png"
    annotated.touch()
    again = cli("compare tiny.yaml --pool max,regularized,seam --json")
    assert "0 to train, 0 to resume, 6 to reuse" in again.stderr and "reused" in again.stderr
    assert again.json["pools"] == summary["pools"] and written(OUT / "runs") == runs
    annotated.unlink()  # so it was left alone
    always = {"convergence", "forest", "deformation", "accuracy-latency", "confusions"}
    assert figures_of(OUT / "report.md") == always

    changed = cli("compare tiny.yaml --pool max --seeds 1 --set train.lr=1e-4 --json")
    assert "1 run because train.lr was 0.02, is 0.0001" in changed.stderr
    assert [pool["settings"]["train.lr"] for pool in changed.json["pools"]] == [1e-4]
    assert runs.items() < written(OUT / "runs").items()


def test_a_repeat_writes_the_report_again_only_if_it_would_differ(cli, monkeypatch):
    def is_written_again():
        before = written(OUT / "figures")
        cli("compare tiny.yaml --pool max --seeds 1 --no-timing")
        return written(OUT / "figures") != before

    assert is_written_again() and not is_written_again()
    (OUT / "table.csv").unlink()
    assert is_written_again() and (OUT / "table.csv").exists()
    monkeypatch.setattr("poolbench.report.folder.our_code", lambda: "another version")
    assert is_written_again()


def test_only_the_setting_that_validation_chose_is_judged_and_timed(cli):
    tune = "--set 'tune={lr: [1e-9, 0.02], options: {regularized: {window: [1, 5]}}}'"
    result = cli(f"compare tiny.yaml {tune} --set 'profile.cases=[{{shape: 2x2x9x9}}]' --json")
    summary, report = result.json, (OUT / "report.md").read_text()
    assert "12 to train" in result.stderr
    assert [pool["name"] for pool in summary["pools"]] == ["max", "regularized"]
    for pool in summary["pools"]:
        tuning = summary["tuning"][pool["name"]]
        runs = [[Run.open(OUT / "runs" / r["folder"]) for r in t["runs"]] for t in tuning["tried"]]
        scores = [sum(run.kept.validation_accuracy for run in own) / 2 for own in runs]
        assert [t["validation_accuracy"] for t in tuning["tried"]] == pytest.approx(scores)
        assert scores[tuning["chosen"]] == pytest.approx(max(scores))
        best = runs[tuning["chosen"]]
        assert [s["accuracy"] for s in pool["seeds"]] == [run.kept.test_accuracy for run in best]
        assert pool["settings"]["train.lr"] == best[0].spec.train.lr and pool["cost"]["layer"]
    window, lr = best[0].spec.pool.options["window"], best[0].spec.train.lr
    timed = {case["id"].split("/")[1] for case in summary["profile"]["cases"] if case["pool"]}
    assert timed == {"max", f"regularized,window={window}"}
    assert "test" not in json.dumps(summary["tuning"])
    assert f"| regularized | window={window}, lr={lr:g} |" in report
    assert "2 for max; 4 for regularized" in report
    assert "at the edge of the grid" in report

    trained = cli(f"train tiny.yaml {tune} --json")  # as the config lists it, so already made
    assert "1 to reuse" in trained.stderr


def test_runs_that_are_already_made(cli):
    summary = cli("compare tiny.yaml --json").json
    runs = " ".join(map(str, sorted(OUT.glob("runs/*"))))
    assert cli(f"compare {runs} --json").json["contrasts"] == summary["contrasts"]

    first = runs.split()[0]
    cli("compare tiny.yaml --pool seam --seeds 1 --set model.widths=[4,6] --out wider")
    text = cli(f"compare {first} {next(Path('wider/runs').iterdir())}").stdout
    assert "differ in model.widths ([4, 6] and [4, 4])" in text
    assert re.search(r"differ in size\. Where .* has 383 parameters, .* has 553\.", text)

    shutil.copytree(first, "copy")
    assert "count twice" in cli(f"compare {first} copy", status=2).stderr
    assert "cannot change runs" in cli(f"compare {runs} --epochs 9", status=2).stderr
    assert "cannot change runs" in cli(f"compare {runs} --set tune.lr=[1]", status=2).stderr
    write_idx(Path("other"), bars(90), bars(30, seed=2))
    cli("train tiny.yaml --data other --out stranger")
    assert "different test data" in cli(f"compare {first} stranger", status=2).stderr


def test_stored_runs_are_judged_against_the_baseline_trained_like_them(cli):
    runs = [f"{pool}{epochs}" for pool in ("max", "avg") for epochs in (1, 2)]
    for run in runs:
        cli(f"train tiny.yaml --pool {run[:-1]} --epochs {run[-1]} --out {run}")
    quick = "--set profile.processes=1 --set report.pictures=false"
    contrasts = cli(f"compare {' '.join(runs)} {quick} --json").json["contrasts"]
    assert [(found["candidate"], found["baseline"]) for found in contrasts] == [
        (f"avg (train.epochs={epochs})", f"max (train.epochs={epochs})") for epochs in (1, 2)
    ]


def test_cross_validation_tests_every_photograph(cli, tmp_path):
    write_cub(tmp_path / "copy")
    quick = "--set profile={processes:\\ 1,layouts:\\ [nchw],batch_sizes:\\ [],reference:\\ false}"
    study = f"birds --data copy --epochs 1 --seeds 2 --set data.folds=2 {quick} --out results/birds"
    summary = cli(f"compare {study} --set report.pictures=false --json").json
    assert summary["data"]["test"] == 16 and len(summary["pools"][0]["seeds"][1]["runs"]) == 2
    report = Path("results/birds/report.md").read_text()
    assert "16 of the 24 images of CUB-200-2011" in report and "intervals are widened" in report

    runs = [str(path) for path in sorted(Path("results/birds/runs").iterdir())]
    assert cli(f"evaluate {runs[1]} --json").json["samples"] == 8
    assert "to reuse" in cli(f"compare {' '.join(runs)} --dry-run").stderr
    assert "Give every fold" in cli(f"compare {' '.join(runs[1:])}", status=2).stderr


def test_a_failing_pool_stops_no_other_and_is_tried_again(cli):
    Path("flaky.py").write_text(FLAKY)
    line = "compare tiny.yaml --plugin flaky.py --pool 'max,a|b $x$ <i>' --json"
    failed = cli(line, status=3)
    assert [pool["seeds"][0]["status"] for pool in failed.json["pools"]] == ["done", "failed"]
    report = (OUT / "report.md").read_text()
    assert "out of luck" in report and r"2 failed (a\|b \$x\$ \<i\>: 2)" in report

    Path("fixed").touch()
    fixed = cli(line)
    assert "2 runs because it failed before" in fixed.stderr
    assert fixed.json["contrasts"][0]["difference"]["mean"] == 0


def test_when_every_run_diverges(cli):
    changes = "--set train.optimizer=sgd --set train.lr=1e30 --set report.pictures=true"
    assert "4 diverged" in cli(f"compare tiny.yaml --pool seam,regularized {changes}").stdout
    assert "seams" in figures_of(OUT / "report.md")


@pytest.mark.parametrize("file", ["report.md", "summary.json", "figures/confusions.png"])
def test_a_users_file_is_never_overwritten(cli, file):
    path = Path("mine") / file
    path.parent.mkdir(parents=True)
    path.write_text("my own")
    assert file in cli("compare tiny.yaml --out mine", status=2).stderr
    assert list(written(Path("mine"))) == [path] and path.read_text() == "my own"


def test_other_data_or_another_network_gets_a_folder_and_a_title_of_its_own(cli):
    def folder(options):
        return Path(cli(f"compare {options} --dry-run --json").json["plan"]["out"])

    for seed, home in enumerate("ab", 2):
        write_idx(Path(home, "other"), bars(90), bars(30, seed=seed))
    assert (
        folder("") == folder("quickstart --data mnist-5k --epochs 1") == Path("results/quickstart")
    )
    others = ["--data a/other", "--data b/other", "--set model.name=resnet"]
    others += ["--set data.classes=[1,2]", "tiny.yaml --data a/other", "tiny.yaml", ""]
    assert len({*map(folder, others)}) == len(others)
    assert folder("--data a/other") == folder("--data ./b/../a/other/ --pool avg")
    report = cli("compare tiny.yaml --data a/other --pool max --seeds 1 --json").json["report"]
    assert (
        Path(report).read_text().partition("\n")[0].endswith("(tiny, other)") and not OUT.exists()
    )


def test_each_pool_is_headlined_in_its_faster_layout_against_max_poolings(cli):
    study = cli(
        "compare tiny.yaml --seeds 1 --set profile.layouts=[nchw,channels_last] --json"
    ).json
    forward = [
        c
        for c in study["profile"]["cases"]
        if c["id"].startswith("layer/") and c["pass"] == "forward"
    ]
    best = {
        name: min(c["median"] for c in forward if c["pool"] == name)
        for name in ("max", "regularized")
    }
    cost = study["pools"][1]["cost"]["layer"]
    assert cost["median"] == pytest.approx(best["regularized"])
    assert cost["ratio_to_max"]["mean"] == pytest.approx(best["regularized"] / best["max"])
