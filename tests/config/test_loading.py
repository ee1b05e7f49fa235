import re
from pathlib import Path

import numpy as np
import pytest
from pydantic import BaseModel

from poolbench import register
from poolbench.config import packaged_configs
from poolbench.config.loading import Override, load_config, parse_assignment
from poolbench.config.pool_list import parse_pools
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
        ("train: {epochs: 2.5}", "train.epochs is 2.5"),
        ("train: {epochs: '1,000'}", "train.epochs is '1,000'"),
        ("train: {epochs: .inf}", "train.epochs is inf"),
        ("train: {lr: '0,1'}", "train.lr is '0,1'"),
        ("train: {lr: yes}", "train.lr is 'yes'"),
        ("train: {lr: 'nan'}", "train.lr is nan"),
        ("train: {flip: 2}", "train.flip is 2"),
        ("train: {optimizer: adan}", "train.optimizer is 'adan'"),
        ("train: {lr: 1, LR: 2}", "lr is repeated"),
        ("model: {hidden: 2}", "model.hidden is 2"),
        ("data: {channels: true}", "data.channels is 'True'"),
        ("seeds: true", "seeds is True"),
        ("seeds: 1\u00a02", r"seeds is .*U\+00A0 \(no-break space\)"),
        ("seeds: 1\ntrain:\x1b {}", r"line 2: U\+001B"),
        (b"seeds: 1\ntrain:\xa0{}", "line 2: .* Save it as UTF-8"),
        ("train: {lr: .nan}", "train.lr is nan"),
        ("train: {lr: 0}", "train.lr is 0. It should be greater than 0"),
        ("train: 3", "train is 3. Make it a mapping"),
        ("train: {momentum: 0.9}", "only SGD"),
        ("{train: {patience: 2}, data: {validation: 0}}", "needs validation data"),
        ("data: {folds: 5, test_limit: 20}", "folds test on every image"),
        ("model: {name: three-block, widths: [4]}", "takes 3 widths"),
        ("seeds: [1, 1]", "a seed is repeated"),
        ("seeds: 0", "Give a number from 1"),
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
def test_a_bad_config_is_named_with_how_to_fix_it(content, message):
    with pytest.raises(InputError, match=f"^study.yaml.*{message}"):
        load(content)


@pytest.mark.parametrize(
    ("written", "clean"),
    [
        (
            "train: {optimizer: ADAMW, layout: Channels_Last}",
            "train: {optimizer: adamw, layout: channels_last}",
        ),
        ("train: {lr: '1e-3', epochs: 3.0, crop: ' 2 '}", "train: {lr: 0.001, epochs: 3, crop: 2}"),
        ("train: {lr: 1e\u22123, target: 57%}", "train: {lr: 0.001, target: 0.57}"),
        ("train: {flip: 'true', precision: bfloat16}", "train: {flip: true, precision: bf16}"),
        ("Train: {Batch-Size: 1e2, flip: Yes}", "train: {batch_size: 100, flip: true}"),
        ("profile: {model: no, layouts: NCHW}", "profile: {model: false, layouts: [nchw]}"),
        ("profile: {cases: [{shape: 1 X 2 \u00d7 8x8}]}", "profile: {cases: [{shape: 1x2x8x8}]}"),
        ("data: {size: None, channels: '3'}", "data: {size: null, channels: 3}"),
        ("data: {source: FashionMNIST}", "data: {source: fashion-mnist}"),
        ("tune: {lr: '0.1'}", "tune: {lr: [0.1]}"),
        ("seeds: '3'", "seeds: 3"),
        ("seeds: ['3', 4.0]", "seeds: [3, 4]"),
    ],
)
def test_a_value_that_means_one_thing_is_accepted(written, clean):
    assert load(written).model_dump_json() == load(clean).model_dump_json()


@pytest.mark.parametrize("space", "\u00a0\u2009\u202f\u3000")
def test_special_spaces_count_as_spaces(space):
    text = f"{CLEAN}seeds: # two\n  - 1 \n  - 2\n"
    assert load(text.replace(" ", space)) == load(text)
    assert load("", f"{space}model.widths{space}={space}[4,{space}8]").model.widths == [4, 8]


@pytest.mark.parametrize("hidden", "\u200b\ufeff\u00ad\u200e")
def test_a_character_of_no_width_changes_nothing_wherever_it_is(hidden):
    text, assignment = "train:\n  lr: 1e-4\n  optimizer: sgd\nseeds: [10, 2]\n", "train.epochs=12"
    expected = load(text, assignment)
    for at in range(len(text) + 1):
        assert load(text[:at] + hidden + text[at:], assignment) == expected
    for at in range(len(assignment) + 1):
        assert load(text, assignment[:at] + hidden + assignment[at:]) == expected


def test_names_keep_their_own_spelling():
    names = ["a\u00a0b", "c\u200cd", "e\u00a0", "no", "None"]
    assert load("data: {classes: [a\u00a0b, c\u200cd, 'e\u00a0', no, None]}").data.classes == names


def test_a_path_that_exists_is_not_taken_for_a_data_sets_name(tmp_path):
    assert load("", "data.source=MNIST").data.source == "mnist"
    Path("MNIST").mkdir()
    assert load("", "data.source=MNIST").data.source == str(tmp_path / "MNIST")


def test_a_pool_is_matched_to_its_registered_name():
    def labels(text):
        return [pool.label for pool in parse_pools(",".join(load("", text).pools), "pools")]

    asked = "pools=Max,Seam_Max,REGULARIZED,Window=5.0,kernel='3'"
    assert labels(asked) == ["max", "seam-max", "regularized,kernel=3,window=5"]
    register("Max")(lambda channels, kernel, stride, p=2: None)
    assert labels("pools=Max,P=2.0,max,MAX") == ["Max,p=2.0", "max", "MAX"]


@pytest.mark.parametrize(
    ("registered", "name"), [([], "resnet"), (["ResNet"], "ResNet"), (None, "ResNet")]
)
def test_a_network_is_matched_only_if_no_plugin_can_have_its_name(registered, name):
    Path("a.yaml").write_text("model: {name: ResNet}")
    assert load_config(Path("a.yaml"), [], registered)[1].model.name == name


def test_values_from_python():
    given = {
        "data.source": Path("mnist"),
        "seeds": range(2, 4),
        "pools": ("max", {"name": "regularized", "window": np.array([3, 5])}),
        "model.widths": (np.int64(4), 8),
        "train": {"lr": np.float32(1e-3), "flip": np.True_, "epochs": np.uint8(2)},
    }
    Path("empty.yaml").touch()
    config = load_config("empty.yaml", [Override(k, v, k) for k, v in given.items()])[1]
    assert config == load(
        "{data: {source: ./mnist}, seeds: [2, 3], model: {widths: [4, 8]}, train: {lr: 1e-3, "
        "flip: true, epochs: 2}, pools: [max, {name: regularized, window: [3, 5]}]}"
    )


@pytest.mark.parametrize("order", [1, -1])
def test_no_override_drops_a_value(order):
    train = load(CLEAN, *["train={crop: 1}", "train.epochs=5"][::order]).train
    assert (train.crop, train.epochs, train.lr) == (1, 5, 1e-4)
    for pair in (
        ["train={epochs: 1}", "train.epochs=5"],
        ["train={}", "train.epochs=5"],
        ["Train.Epochs=1", "train.epochs=5"],
        ["report.groups={a: [1]}", "report.groups.b=[2]"],
    ):
        with pytest.raises(InputError, match="is set twice"):
            load(CLEAN, *pair[::order])


def test_an_empty_mapping_resets_a_section_and_an_override_has_no_comment():
    assert load(CLEAN, "train={}").train == Config().train
    assert load("", "description=Try #2").description == "Try #2"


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
    description = load_config(name, [], task={})[1].description or ""
    assert description.startswith("Scaled down") == name.endswith("-small")


def test_the_manual_lists_every_key_and_config():
    manual = (Path(__file__).parents[2] / "docs/config.md").read_text()
    keys = set(packaged_configs())
    for name, value in Config():
        keys |= {f"{name}.{key}" for key, _ in value} if isinstance(value, BaseModel) else {name}
    assert keys <= set(re.findall(r"`([^`\n]+)`", manual))
