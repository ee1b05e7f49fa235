"""`--data` with no config."""

from pathlib import Path

import numpy as np
import pytest
from samples import bars, write_idx

from poolbench.models import defaults


def planned(cli, options=""):
    return cli(f"compare --data bars --pool max {options} --dry-run --json").json["config"]


def test_it_learns_and_the_first_line_names_a_pool(cli):
    result = cli("compare --data bars --pool max,avg --seeds 2 --epochs 6 --no-timing --out out")
    assert result.stdout.startswith("Keep max: no pool is shown to beat it.")
    assert max(map(len, result.stdout.partition("\n\n")[2].splitlines())) <= 80
    assert "Keep max" in Path("out/report.md").read_text().splitlines()[0]
    assert (
        cli("evaluate out --measure accuracy --json").json["measures"]["accuracy"]["pools"]["max"][
            "mean"
        ]
        > 0.9
    )


def test_the_printed_config_is_the_same_study(cli):
    Path("kept.yaml").write_text(cli("compare --data bars --pool max --dry-run").stdout)
    assert cli("compare kept.yaml --dry-run --json").json["config"] == planned(cli)


def test_the_choice_follows_the_training_images_alone(cli):
    small = planned(cli)
    assert (small["data"]["size"], small["model"]["widths"]) == (12, [32, 32, 64])
    assert (small["train"]["epochs"], small["train"]["batch_size"]) == (40, 16)
    assert (small["seeds"], small["max_seeds"]) == ([0, 1, 2, 3, 4], None)  # for one pool
    assert planned(cli, "--pool avg")["seeds"] == "auto"
    assert len(planned(cli, "--set model.widths=[32,32,64,128]")["model"]["widths"]) == 4

    write_idx(Path("bars"), bars(90), bars(900, seed=1))
    assert planned(cli) == small
    write_idx(Path("bars"), bars(1500, side=80), bars(30, seed=1, side=80))
    large = planned(cli)
    assert (large["data"]["size"], large["model"]["widths"]) == (64, [32, 32, 64, 128])
    assert (large["train"]["epochs"], large["train"]["batch_size"]) == (7, 32)


def test_what_the_user_sets_stays(cli):
    config = planned(cli, "--epochs 3 --set data.size=8 --set train.precision=fp32 --seeds 4")
    assert (config["train"]["epochs"], config["train"]["precision"]) == (3, "fp32")
    assert (config["data"]["size"], config["seeds"]) == (8, [0, 1, 2, 3])
    assert planned(cli, "--model two-conv")["train"]["optimizer"] == "adam"


@pytest.mark.parametrize(
    ("options", "share"), [("", 0), ("--set train.patience=2", 0.1), ("--set tune.lr=[0.01]", 0.1)]
)
def test_validation_data_is_held_out_only_for_what_reads_it(cli, options, share):
    assert planned(cli, options)["data"]["validation"] == share


@pytest.mark.parametrize(("is_fast", "precision"), [(True, "bf16"), (False, "fp32")])
def test_bfloat16_only_where_the_cpu_has_it(cli, monkeypatch, is_fast, precision):
    monkeypatch.setattr(defaults, "cpu_has_bfloat16", lambda: is_fast)
    assert planned(cli)["train"]["precision"] == precision


def test_pictures_of_one_shade_train_without_dividing_by_zero(cli):
    write_idx(Path("bars"), (np.arange(40)[:, None, None] * np.ones((12, 12)), np.arange(40) // 20))
    assert cli("train --data bars --epochs 1 --json").json["status"] == "done"


def test_a_dry_run_before_the_download_says_that_nothing_is_chosen_yet(cli):
    assert "only once it is there" in cli("compare --data cifar10 --dry-run").stderr
    assert "only once it is there" not in cli("compare resnet --dry-run").stderr
