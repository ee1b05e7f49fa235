"""No result replaces another's, and none hides that its runs broke."""

import shutil
from pathlib import Path

import pytest
import torch
import yaml
from samples import bars, write_idx

import poolbench
from poolbench.api import tasks

pytestmark = pytest.mark.usefixtures("tiny")
BRIEF = {"pools": "max", "seeds": 1, "epochs": 1}


def test_two_configs_of_one_name_on_other_data_get_two_folders():
    for seed, home in enumerate(["p1", "p2"]):
        write_idx(Path(home, "bars"), bars(30, seed), bars(12, seed + 2))
        shutil.copy("tiny.yaml", f"{home}/study.yaml")
    first, second = (poolbench.compare(f"{home}/study.yaml", **BRIEF) for home in ("p1", "p2"))
    assert first.report.parent.name == "study" != second.report.parent.name
    assert poolbench.load("results/study").data.test_hash == first.data.test_hash

    def planned(home):
        return Path(poolbench.compare(f"{home}/study.yaml", dry_run=True).plan["out"]).name

    assert planned("p2") == second.report.parent.name
    write_idx(Path("p1/bars"), bars(33), bars(12))  # edited in its place, it is the same study
    assert planned("p1") == "study"


def planned_folder(config, text):
    Path(config).write_text(yaml.safe_dump(yaml.safe_load(Path("tiny.yaml").read_text()) | text))
    return Path(poolbench.compare(config, dry_run=True).plan["out"]).name


def test_a_config_with_other_classes_or_with_tasks_is_another_study():
    poolbench.train("tiny.yaml", epochs=1)
    data = yaml.safe_load(Path("tiny.yaml").read_text())["data"]
    Path("other").mkdir()
    data["source"] = str(Path(data["source"]).resolve())
    assert planned_folder("other/tiny.yaml", {"data": data, "seeds": 4}) == "tiny"
    assert planned_folder("other/tiny.yaml", {"data": data | {"classes": [0, 1]}}) != "tiny"
    assert planned_folder("other/tiny.yaml", {"data": data, "tasks": {"a": {}}}) != "tiny"


def test_a_suite_keeps_its_folder_with_more_or_fewer_tasks_but_not_with_other_ones():
    a, b, c = ({"model": {"widths": [2, width]}} for width in (2, 3, 4))
    planned_folder("s.yaml", {"tasks": {"a": a, "b": b}})
    poolbench.compare("s.yaml", **BRIEF)
    assert planned_folder("s.yaml", {"tasks": {"a": a}}) == "s"
    assert planned_folder("s.yaml", {"tasks": {"a": a, "b": b, "c": c}}) == "s"
    assert planned_folder("s.yaml", {"tasks": {"a": a, "b": c}}) != "s"


def test_runs_on_other_data_are_compared_in_another_folder():
    write_idx(Path("photos"), bars(30), bars(12, seed=7))
    runs = [poolbench.train("tiny.yaml", data=data, epochs=1) for data in (None, "photos")]
    brief = {"profile.processes": 1, "profile.rounds": 1}
    first, second = (poolbench.compare([run], settings=brief).report for run in runs)
    assert first.parent.name == "runs-compared" != second.parent.name


def test_moved_data_finds_its_runs():
    write_idx(Path("photos"), bars(30), bars(12, seed=1))
    poolbench.compare("tiny.yaml", data="photos", **BRIEF)
    Path("photos").rename("renamed")
    plan = poolbench.compare("tiny.yaml", data="renamed", dry_run=True, **BRIEF).plan
    assert plan["runs"] == "0 to train, 0 to resume, 1 to reuse"


def test_an_evaluation_replaces_only_one_that_it_includes():
    run = poolbench.train("tiny.yaml", epochs=1)
    both, noise = (poolbench.evaluate(run, measures=m) for m in ("noise,jpeg", "noise"))
    assert both.path.name == "evaluation.json" != noise.path.name
    assert [*poolbench.load(both.path).measures] == ["noise", "jpeg"]
    assert poolbench.evaluate(run, measures="noise,jpeg,blur").path == both.path

    paths = []
    for seed in (5, 6, 5):
        write_idx(Path(f"d{seed}"), bars(12, seed))
        paths.append(poolbench.evaluate(run, data=f"d{seed}", measures="noise", out="out").path)
    assert paths[0] == paths[2] != paths[1] and paths[1].exists()


def test_an_evaluation_of_other_runs_is_moved_aside():
    study = poolbench.compare("tiny.yaml", out="out", **BRIEF)
    before = poolbench.evaluate(study, measures="noise").path.read_bytes()
    poolbench.compare("tiny.yaml", out="out", **BRIEF)
    assert Path("out/evaluation.md").exists()
    poolbench.compare("tiny.yaml", out="out", **BRIEF | {"seeds": 2})
    [moved] = Path("out").rglob("evaluation.json")
    assert moved.parts[1] == "outdated" and moved.read_bytes() == before
    assert not Path("out/evaluation.md").exists()


def suite_of_two():
    Path("both.yaml").write_text(Path("tiny.yaml").read_text() + "tasks: {a: {}, b: {seeds: 3}}")
    return "both.yaml"


def test_an_interrupt_leaves_all_of_a_suites_old_reports(monkeypatch):
    def reports():
        files = [*Path("out").glob("*.*"), *Path("out").glob("?/*.*")]
        return {file: file.read_bytes() for file in files if file.is_file()}

    def interrupt(*_):
        raise KeyboardInterrupt

    poolbench.compare(suite_of_two(), out="out", pools="max", epochs=1)
    before = reports()
    monkeypatch.setattr(tasks, "write_suite", interrupt)
    with pytest.raises(KeyboardInterrupt):
        poolbench.compare("both.yaml", out="out", pools="max", epochs=1, margin=3)
    assert reports() == before and Path("out/b/report.md") in before


def test_diverged_runs_mark_their_verdict_in_every_output():
    class Diverging(torch.nn.MaxPool2d):
        def forward(self, x):
            return super().forward(x) * (float("nan") if self.training and len(x) == 16 else 1)

    poolbench.register("nan")(lambda channels, kernel, stride: Diverging(kernel, stride))
    suite = poolbench.compare(suite_of_two(), pools=["max", "nan"], epochs=1, out="out")
    evaluation = poolbench.evaluate(suite.tasks[1], measures="noise")
    for result in suite, suite.tasks[1], evaluation:
        row = next(line for line in result.report.read_text().split("\n") if line[:6] == "| nan ")
        assert "(3 runs diverged)" in row and "(3 runs diverged)" in result._repr_markdown_()
        assert result.table().diverged_runs.tolist()[-2:] == [0, 3]
    for folder in ("out", "out/b"):
        rows = Path(folder, "table.tex").read_text().split("\n")
        assert ["!" in row for row in rows if row.startswith(("max &", "nan &"))] == [False, True]
    poolbench.compare("tiny.yaml", pools=["max", "nan"], epochs=1, baseline="out/a/summary.json")
    assert "same (2 runs diverged)" in Path("results/tiny-gate/ci/junit.xml").read_text()


def test_an_evaluation_lists_a_pool_whose_runs_all_failed_without_a_difference():
    class Failing(torch.nn.MaxPool2d):
        def forward(self, x):
            assert not (self.training and len(x) == 16)
            return super().forward(x)

    poolbench.register("bad")(lambda channels, kernel, stride: Failing(kernel, stride))
    with pytest.raises(poolbench.RunError) as raised:
        poolbench.compare("tiny.yaml", pools=["max", "bad"], epochs=1)
    evaluation = poolbench.evaluate(raised.value.result, measures="noise")
    assert "| bad | n/a, unclear (2 runs failed): n/a |" in evaluation.report.read_text()
    assert evaluation.table().failed_runs.tolist() == [0, 2, 0, 2]
