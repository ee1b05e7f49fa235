import re
from pathlib import Path

import pytest
from pydantic import BaseModel

from poolbench.config import packaged_configs
from poolbench.config.loading import Override, load_config, parse_assignment
from poolbench.config.schema import Config
from poolbench.errors import InputError

CLEAN = "# naïve\ntrain:\n  lr: 1e-4\n  epochs: 2\npools: [max, seam]\n"
BOMB = "a: &a [x, x, x]\n" + "".join(
    f"{b}: &{b} [{', '.join([f'*{a}'] * 9)}]\n"
    for a, b in zip("abcdefghij", "bcdefghijk", strict=True)
)


def load(content, *assignments):
    Path("study.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_config("study.yaml", [parse_assignment(text) for text in assignments])[1]


def test_every_key_has_a_default_and_those_are_quickstart():
    assert load("") == load("train:\n  # epochs: 3\n") == Config() == load_config(None, [])[1]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        f"---\n{CLEAN.replace('1e-4', '0.0001')}...".encode(),
    ],
)
def test_how_a_file_was_saved_changes_nothing(saved):
    assert load(saved) == load(CLEAN)
    assert load(saved).train.lr == 1e-4


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("train: {epoch: 2}", "train.epoch is not a setting. Did you mean epochs?"),
        ("lr: 0.1", "Did you mean train.lr?"),
        ("train:\n  lr: 1\n  lr: 2", r"line 3: train.lr is repeated \(first on line 2\)"),
        ("train: {epochs: two}", "train.epochs is 'two'. It should be of the type integer"),
        ("train: {epochs: true}", "train.epochs is True"),
        ("train: {lr: .nan}", "train.lr is nan"),
        ("train: {lr: 0}", "train.lr is 0. It should be greater than 0"),
        ("train: 3", "train is 3. Make it a mapping"),
        ("train: {momentum: 0.9}", "only SGD"),
        ("{train: {patience: 2}, data: {validation: 0}}", "needs validation data"),
        ("data: {folds: 5, test_limit: 20}", "folds test on every image"),
        ("model: {name: three-block, widths: [4]}", "takes 3 widths"),
        ("seeds: [1, 1]", "a seed is repeated"),
        ("seeds: 0", "not a number of seeds"),
        ("pools: [window=3]", "tunes no pool"),
        ("pools: [{name: max, kernel: []}]", "gives 0 pools"),
        (f"pools: [{{name: max, kernel: &k {list(range(99))}, stride: *k}}]", "gives 9,801 pools"),
        ("train:\n\tlr: 1", "Indent with spaces"),
        ("- a", "a mapping of sections"),
        ("a: !!python/object/apply:print [1]", "could not determine a constructor"),
        (b"a: \xff", "Save it as UTF-8"),
        pytest.param(BOMB, "aliases", id="aliases"),
        ("a: &a [*a]", "aliases"),
        pytest.param("[" * 5000, "levels", id="deep"),
        pytest.param("#" * 70_000, "at most 64 KiB", id="long"),
    ],
)
def test_a_bad_config_is_named_with_its_mend(content, message):
    with pytest.raises(InputError, match=f"^study.yaml.*{message}"):
        load(content)


def test_the_command_line_wins_and_is_blamed_for_its_own_faults():
    assert load(CLEAN, "train.lr=2e-3").train.lr == 0.002
    with pytest.raises(InputError, match=r"^--set: train.lr is 'fast'"):
        load(CLEAN, "train.lr=fast")


def test_paths_start_at_the_file_and_those_on_the_command_line_here(tmp_path):
    Path("studies").mkdir()
    Path("studies/a.yaml").write_text("data: {source: ../digits}")
    assert load_config("studies/a.yaml", [])[1].data.source == str(tmp_path / "digits")
    given = [Override("data.source", "mine", "--data")]
    assert load_config("studies/a.yaml", given)[1].data.source == str(tmp_path / "mine")


def test_pools_as_words_mappings_and_grids():
    config = load("pools: [avg, regularized,window=5, {name: [max, seam], stride: [2, 3]}]")
    grid = ["max,stride=2", "seam,stride=2", "max,stride=3", "seam,stride=3"]
    assert config.pools == ["avg", "regularized,window=5", *grid]


def test_a_changed_study_does_not_pass_for_the_packaged_one():
    changes = [parse_assignment(text) for text in ("train.epochs=1", "pools=[max, seam]")]
    config = load_config("mnist", changes)[1]
    assert config.description.endswith("Changed on the command line: train.epochs, pools.")
    assert config.more_contrasts == []


@pytest.mark.parametrize(
    ("name", "source", "size", "optimizer", "lr", "batch", "epochs", "pools"),
    [
        ("mnist", "mnist", 60, "sgd", 1e-2, 100, 50, 4),
        ("emnist", "emnist", 60, "sgd", 1e-4, 100, 50, 4),
        ("kylberg", "kylberg", 256, "adam", 1e-4, 32, 50, 4),
        ("mnist-kernels", "mnist", 60, "sgd", 1e-2, 100, 50, 6),
        ("emnist-kernels", "emnist", 60, "sgd", 1e-4, 100, 50, 6),
        ("mnist-strides", "mnist", 60, "sgd", 1e-2, 100, 50, 8),
        ("birds", "cub", 32, "sgd", 1e-2, 16, 300, 2),
        ("birds-frozen", "cub", 32, "sgd", 1e-2, 16, 300, 2),
    ],
)
def test_the_papers_settings(name, source, size, optimizer, lr, batch, epochs, pools):
    config = load_config(name, [])[1]
    train = config.train
    assert (config.data.source, config.data.size, len(config.pools)) == (source, size, pools)
    assert (train.optimizer, train.lr, train.batch_size, train.epochs) == (
        optimizer,
        lr,
        batch,
        epochs,
    )
    assert config.model.freeze_first == (name == "birds-frozen")


@pytest.mark.parametrize("name", packaged_configs())
def test_scaled_down_configs_say_so(name):
    description = load_config(name, [])[1].description or ""
    assert description.startswith("Scaled down") == name.endswith("-small")


def test_the_manual_lists_every_key_and_config():
    manual = (Path(__file__).parents[2] / "docs/config.md").read_text()
    keys = set(packaged_configs())
    for name, value in Config():
        keys |= {f"{name}.{key}" for key, _ in value} if isinstance(value, BaseModel) else {name}
    assert keys <= set(re.findall(r"`([^`\n]+)`", manual))
