"""`compare --baseline`."""

from pathlib import Path

import numpy as np
import pytest
from samples import made_up_run, study_of, write_idx

from poolbench.gates.accuracy import AccuracyBaseline
from poolbench.study.variants import Variant
from poolbench.verdicts.scores import Sampling

GATE = "compare tiny.yaml --pool max --baseline old/summary.json --json"


def summary(correct, diverged=(), failed=(), labels=None):
    labels = np.arange(correct.shape[1]) % 10 if labels is None else labels
    status = dict.fromkeys(diverged, "diverged") | dict.fromkeys(failed, "failed")
    data = {"classes": list("0123456789")}
    runs = [
        made_up_run(
            "mine",
            seed,
            labels,
            np.where(row, labels, labels ^ 1),
            data=data,
            status=status.get(seed, "done"),
        )
        for seed, row in enumerate(correct)
    ]
    return study_of(Variant("mine", runs))


def judge_accuracy(new, old, margin, fail_on, labels=None):
    return (
        AccuracyBaseline(old, margin, fail_on)
        .judge(new, [] if labels is None else labels, Sampling(new.data.folds))
        .model_dump()
    )


def right_but(wrong, images=10_001):
    return np.arange(images) >= np.reshape(wrong, (-1, 1))


@pytest.mark.parametrize(
    ("wrong", "verdict"),
    [
        ([500] * 3, "same"),
        ([530] * 3, "same"),  # significant, but within the margin
        ([600] * 3, "worse"),
        ([400] * 3, "better"),
        ([400, 600, 900], "unclear"),
    ],
)
def test_verdicts(wrong, verdict):
    sides = summary(right_but(wrong)), summary(right_but([500] * 3))
    gate = judge_accuracy(*sides, 0.005, "worse")
    assert gate["pools"][0]["verdict"] == verdict
    assert gate["passed"] == (verdict != "worse")
    assert judge_accuracy(*sides, 0.005, "unclear")["passed"] == (verdict in ("same", "better"))


def test_only_a_new_divergence_fails():
    correct = right_but([5] * 3)
    assert judge_accuracy(summary(correct, [1]), summary(correct, [1]), 0.005, "worse")["passed"]
    gate = judge_accuracy(summary(correct, [1, 2]), summary(correct, [1]), 0.005, "worse")
    assert (gate["passed"], gate["pools"][0]["newly"]) == (False, {"diverged": [2]})


@pytest.mark.parametrize(
    ("new", "newly"),
    [
        (summary(right_but([5, 9000, 7000])), {"collapsed": [1, 2]}),
        (summary(right_but([5] * 3), failed=[0, 1, 2]), {"failed": [0, 1, 2]}),
    ],
)
def test_broken_seeds_fail_though_the_verdict_is_unclear(new, newly):
    [pool] = judge_accuracy(new, summary(right_but([5] * 3)), 0.005, "worse")["pools"]
    assert (pool["verdict"], pool["fails"], pool["newly"]) == ("unclear", True, newly)


def test_a_small_test_set_neither_collapses_by_luck_nor_fails_against_itself():
    old = summary(right_but([2, 2], images=10))
    assert judge_accuracy(summary(right_but([7, 2], images=10)), old, 0.005, "worse")["passed"]
    assert judge_accuracy(old, old, 0.005, "unclear")["passed"]


def test_the_command_passes_its_own_result_and_fails_a_divergence(cli, monkeypatch):
    cli("compare tiny.yaml --out old")
    gate = cli(GATE).json["gate"]
    assert (gate["pools"][0]["difference"]["mean"], gate["vanished"]) == (0, ["regularized"])
    assert "2 to reuse" in cli(f"{GATE} --dry-run").stderr
    monkeypatch.setattr("poolbench.gates.accuracy.our_code", lambda: "edited")
    assert "2 runs because the installed software changed" in cli(f"{GATE} --dry-run").stderr
    cli(f"{GATE} --set train.optimizer=sgd --set train.lr=1e30", status=1)
    for name in ("report.md", "ci/summary.md"):
        text = Path("results/tiny-gate", name).read_text()
        assert "Newly diverged: max, seeds 0, 1." in text and "train.lr was 0.02" in text
    assert 'failures="1"' in Path("results/tiny-gate/ci/junit.xml").read_text()

    for options, message in {
        "--seeds 1": "could never fail",
        "--set seeds=[1,2]": "could never fail",
        "--set data.test_limit=20": "other test images",
        "--margin -1": "--margin",
        "--out old": "would replace",
    }.items():
        assert message in cli(f"{GATE} {options}", status=2).stderr
    assert "no pool is in common" in cli(GATE.replace("max", "avg"), status=2).stderr
    assert not list(Path("results/tiny-gate/ci").iterdir())  # an earlier verdict is not uploaded


def test_a_rare_class_that_is_lost_fails_though_accuracy_is_the_same():
    labels, images = np.repeat([1, 0], [40, 760]), np.arange(800)
    old, new = (
        summary(np.tile(~np.isin(images, wrong), (3, 1)), labels=labels)
        for wrong in (range(100, 120), range(20))
    )
    [pool] = judge_accuracy(new, old, 0.005, "worse", labels)["pools"]
    assert (pool["difference"]["mean"], pool["balanced"]["verdict"]) == (0, "worse")
    assert pool["fails"] and pool["balanced"]["accuracy"] == pytest.approx(0.75)


ZEROS = """
import poolbench, torch

class Scaled(torch.nn.MaxPool2d):
    def forward(self, x):
        return super().forward(x) * FACTOR

poolbench.register("mine")(lambda channels, kernel, stride: Scaled(kernel, stride))
"""


def test_a_layer_of_zeros_on_imbalanced_data_is_flagged_and_fails_the_gate(cli):
    def data(count):
        labels = (np.arange(count) % 20 == 0).astype(int)
        noise = np.random.default_rng(count).integers(0, 50, (count, 12, 12))
        return noise + 200 * labels[:, None, None], labels

    write_idx(Path("rare"), data(400), data(60))
    options = "tiny.yaml --data rare --plugin mine.py --pool mine --epochs 8"
    Path("mine.py").write_text(ZEROS.replace("FACTOR", "1"))
    assert "chance" not in cli(f"compare {options} --out old").stdout
    Path("mine.py").write_text(ZEROS.replace("FACTOR", "0"))
    gate = cli(f"compare {options} --baseline old/summary.json --out new --json", 1).json["gate"]
    assert gate["pools"][0]["newly"] == {"collapsed": [0, 1]}
    trained, scored = cli(f"train {options} --out run"), cli("evaluate run --plugin mine.py")
    reports = ["new/report.md", "new/ci/summary.md", "run/report.md", "run/evaluation.md"]
    for text in [trained.stdout, scored.stdout, *(Path(name).read_text() for name in reports)]:
        assert "better than chance" in " ".join(text.splitlines()[:3])
