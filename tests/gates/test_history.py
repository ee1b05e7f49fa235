import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from matplotlib.figure import Figure

from poolbench.gates.history import HistoryFolder
from poolbench.report.figures import history as figure
from poolbench.report.figures.canvas import assign_looks
from poolbench.results.profile import Profile

PROFILE = "profile --shape 1x2x8x8 --kernel 2 --pool seam --set profile.batch_sizes=[] --json"


def commit(date):
    def git(*words):
        environment = os.environ | {"GIT_COMMITTER_DATE": f"{date}T00:00:00Z"}
        return subprocess.check_output(["git", *words], env=environment, text=True).strip()

    git("init", "-q")
    git("add", "tiny.yaml")
    git("-c", "user.name=test", "-c", "user.email=", "commit", "--allow-empty", "-qm", date)
    return git("rev-parse", "HEAD")


def test_results_line_up_by_commit_whatever_order_they_arrive_in(cli, clock):
    first, second = commit("2020-01-01"), commit("2020-01-02")
    cli(f"{PROFILE} --history past")
    Path("past/cut.history.json").write_text("{")
    cli(f"{PROFILE} --history past --commit HEAD^")
    entries, [problem] = HistoryFolder.of(Path("past"), None).read()
    assert [entry.commit for entry in entries] == [first, second]
    assert "cut.history.json is damaged" in problem
    report = Path("results/layers-profile/report.md").read_text()
    assert "over 2 commits" in report and "cut.history.json" in report
    assert Path("results/layers-profile/figures/history-1.png").exists()

    Path("tiny.yaml").write_text("")
    assert HistoryFolder.of(Path("past"), None).commit == f"{second}+edits"


def test_without_git_the_commit_must_be_named(cli, clock, monkeypatch):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(Path.cwd().parent))
    assert "--commit" in cli(f"{PROFILE} --history past", status=2).stderr
    assert HistoryFolder.of(Path("past"), "../v1").commit == "../v1"
    assert "--history" in cli(f"{PROFILE} --history tiny.yaml --commit v1", status=2).stderr


def test_jobs_that_add_at_once_lose_nothing(cli, clock):
    profile, history = (
        Profile.model_validate(cli(PROFILE).json),
        HistoryFolder.of(Path("past"), "v1"),
    )
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(history.add, [profile] * 32))
    entries, problems = history.read()
    assert (len(entries), problems) == (32, [])


def test_each_machine_has_a_line_of_its_own(cli, clock):
    profile = Profile.model_validate(cli(PROFILE).json)
    for name, cpu, torch in ("v1", "one", "1"), ("v1", "two", "1"), ("v2", "one", "2"):
        machine = profile.environment.model_copy(update={"cpu": cpu, "torch": torch})
        HistoryFolder.of(Path("past"), name).add(
            profile.model_copy(update={"environment": machine})
        )
    entries, _ = HistoryFolder.of(Path("past"), "v2").read()
    axes, looks = Figure().subplots(), assign_looks([*map(figure.machine_of, entries)])
    figure._draw_lines(axes, profile.cases[0].id, entries, ["v1", "v2"], looks)
    assert [list(line.get_xdata()) for line in axes.lines] == [[0, 1], [0]]
