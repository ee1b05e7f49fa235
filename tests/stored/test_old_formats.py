"""What a release stored must open, whole, in every later one. Never regenerate these files."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import poolbench
from poolbench.results.history import HistoryEntry
from poolbench.results.manifest import MANIFEST

STORED = Path(__file__).parent
PUBLISHED = STORED.parents[1] / "results/published"
PLUGIN = STORED / "0.2.0/plugin.py"
FILES = [
    # All but the exports for other programs, and the manifests.
    *(path for path in STORED.rglob("[!bg]*.json") if path.name != MANIFEST),
    *PUBLISHED.glob("*/summary.json"),
    *PUBLISHED.glob("*/profile.json"),
]


def lost(stored, opened, path=""):
    """The keys whose stored values the opened result lacks."""
    if isinstance(stored, dict) and isinstance(opened, dict):
        return [
            k
            for key in stored
            for k in lost(stored[key], opened.get(key, "absent"), f"{path}.{key}")
        ]
    if isinstance(stored, list) and isinstance(opened, list) and len(stored) == len(opened):
        return [key for both in zip(stored, opened, strict=True) for key in lost(*both, path)]
    return [] if stored == opened else [path]


def move_into_measures(stored):
    """The keys of format 1 whose values now stand in `measures` alone."""
    expected = {}
    if robustness := stored.pop("robustness", None):
        pools = robustness["pools"].items()
        shifted = {pool: found["consistency"] for pool, found in pools}
        deformed = {
            p: found["deformed"] | {"by_strength": found["by_strength"]} for p, found in pools
        }
        expected["consistency"] = {"pools": shifted, "contrasts": robustness["consistency"]}
        expected["deformed_accuracy"] = {"pools": deformed, "contrasts": robustness["deformed"]}
    if level := stored.pop("consistency", None):
        expected["consistency"] = level
    if points := stored.pop("deformation", None):
        expected["deformed_accuracy"] = {"by_strength": [point["accuracy"] for point in points]}
    if expected:
        stored.setdefault("measures", expected)


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_every_stored_value_is_kept(path):
    is_history = path.name.endswith(".history.json")
    opened = HistoryEntry.read(path) if is_history else poolbench.load(path)
    stored, found = json.loads(path.read_text()), opened.model_dump(mode="json")
    for result in [stored, *stored.get("tasks", [])]:
        move_into_measures(result)
    assert lost(stored, found) == [".checksum"]
    assert is_history or opened._repr_markdown_().count("|") > 10


@pytest.mark.parametrize(
    ("run", "plugins"), [("run-v1", []), ("0.2.0/run", [PLUGIN]), ("0.3.0/run", [])]
)
def test_an_old_run_finds_its_test_set_and_scores_as_it_did(run, plugins):
    stored = poolbench.load(STORED / run, plugins)
    score = poolbench.evaluate(stored, out="scores", device="cpu")
    assert score.test_hash == stored.data.test_hash
    assert score.loss == pytest.approx(stored.kept.test_loss, rel=0.02)  # on any processor
    assert score.accuracy == pytest.approx(stored.accuracy, abs=0.02)
    if stored.format_version < 3:
        confusions = np.load(STORED / run / "arrays.npz")["confusions"]
        assert np.array_equal([stored.confusion(e.epoch) for e in stored.epochs], confusions)


def test_an_old_plugin_run_gives_its_model_and_still_needs_its_plugin_as_it_was():
    run = poolbench.load(STORED / "0.2.0/run")
    state = run.model(PLUGIN).state_dict()
    assert list(state) == ["0.weight", "0.bias", "2.scale", "4.weight", "4.bias"]
    assert torch.equal(state["2.scale"], run.weights()["body.2.pool.scale"])
    Path("edited.py").write_text(PLUGIN.read_text().replace("MaxPool2d", "AvgPool2d"))
    with pytest.raises(poolbench.InputError, match="other plugin code"):
        run.model("edited.py")


def test_old_output_folders_are_written_again_and_keep_a_users_files(cli):
    shutil.copytree(STORED / "0.2.0/profile", "out")
    line = "profile --shape 2x2x8x8 --pool avg --set profile.processes=1 --out out"
    Path("out/ci/summary.md").write_text("my own")
    assert "summary.md is not from this command" in cli(line, status=2).stderr
    Path("out/ci/summary.md").unlink()
    cli(line)
    assert poolbench.load("out").environment.poolbench == poolbench.__version__


def test_an_old_suite_keeps_its_verdicts_and_marks_those_of_diverged_runs():
    suite = poolbench.load(STORED / "0.3.0/suite.json")
    for column in suite.columns:
        assert [(c.margin, c.broken_runs) for c in column.contrasts] == [(0.005, {"diverged": 2})]
    assert "(2 runs diverged)" in suite._repr_markdown_()
