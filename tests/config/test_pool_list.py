"""Grids and labels, in a config and on the command line."""

import csv
import json
from pathlib import Path

import pytest

import poolbench
from poolbench.config.loading import Override, load_config
from poolbench.config.pool_list import parse_pools, pool_labels
from poolbench.config.schema import Config
from poolbench.gates.speed import SpeedGateOptions, select_pools
from poolbench.study.grid import grid_settings

AWKWARD = ["Ours", "a, b=[1,2]", 'it\'s "x" \\', "#1: $k$", "true", "1.10", "=1+1", "[猫]"]


@pytest.mark.parametrize(
    ("text", "mapping"),
    [
        ("regularized,window=[1, 3,5]", {"name": "regularized", "window": [1, 3, 5]}),
        (
            "[max,avg],kernel=[2,3],stride=2",
            {"name": ["max", "avg"], "kernel": [2, 3], "stride": 2},
        ),
        ("lp,label=[A,'B], C'],p=[2,3]", {"name": "lp", "p": [2, 3], "label": ["A", "B], C"]}),
        ("lp,label=Bob's #1: 1.10", {"name": "lp", "label": "Bob's #1: 1.10"}),
    ],
)
def test_the_command_line_means_what_a_mapping_means(text, mapping):
    _, config = load_config(None, [Override("pools", [f"blur,{text},soft"], "--pool")])
    assert config.pools == pool_labels(["blur", mapping, "soft"], "pools")


def test_a_grids_order():
    pools = pool_labels("[max,avg],kernel=[2,3]", "--pool")
    assert pools == ["max,kernel=2", "avg,kernel=2", "max,kernel=3", "avg,kernel=3"]


@pytest.mark.parametrize("label", AWKWARD)
def test_a_label_stays_as_it_was_written(label):
    pools = pool_labels([{"name": "lp", "p": 3, "label": label}, "max"], "pools")
    assert pool_labels(pools, "pools") == pools == pool_labels([label, "max"], "contrasts", pools)
    found = [(pool.label, pool.options) for pool in parse_pools(",".join(pools), "pools")]
    assert found == [(label, {"p": 3}), ("max", {})]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max,label=A,avg,label=A", "label A of max names another pool"),
        ("lp,p=3,label=max", "names another pool"),
        ("lp,lp,p=3,label=lp", "names another pool"),
        ("lp,p=[2,3],label=A", "1 label.* for lp,p=2; lp,p=3"),
        ("max,label=A,label=B", "2 label"),
        ("max,label=", "Give quoted text"),
        ("max,label=[1]", "Give quoted text"),
        ("lp,p=[]", "gives 0 pools"),
        ("lp,p=[2,3", "Correct the YAML"),
        ("lp,p=[2],p=3", "given p twice"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(poolbench.InputError, match=message):
        parse_pools(text, "--pool")


def test_a_plugins_option_named_label_stays_an_option():
    poolbench.register("mine")(lambda channels, kernel, stride, label="a": None)
    [pool] = parse_pools("mine,label=b", "--pool")
    assert (pool.label, pool.options) == ("mine,label=b", {"label": "b"})


def test_tuning_finds_a_label_and_a_speed_gate_drops_it():
    config = Config(pools=["max", "lp,label=Ours"], tune={"options": {"Ours": {"p": [2, 3]}}})
    found = [(setting.name, setting.pool.label) for setting in grid_settings(config)]
    assert found == [("max", "max"), ("Ours", "lp,p=2"), ("Ours", "lp,p=3")]
    assert select_pools(SpeedGateOptions(), config).pools == ["max", "lp"]


def test_the_original_network_takes_a_label(tiny):
    options = {"model": "torchvision:squeezenet1_1", "data": "mnist", "dry_run": True}
    plan = poolbench.compare(pools="avg,original,label=Stock", **options)
    assert plan.config.pools == ["original,label=Stock", "avg"]


def test_relabelling_trains_nothing_and_the_label_is_text_everywhere(cli, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    line = "compare tiny.yaml --epochs 1 --set 'profile.cases=[{shape: 2x2x6x6}]' --out out"
    cli(f"{line} --pool max,avg --set train.robustness=false")
    label = "=Ours, *k|2* $x_1$"
    pools = json.dumps(["max", {"name": "avg", "label": label}])
    line += f" --set train.robustness=false --set 'pools={pools}'"
    result = cli(f"{line} --set 'contrasts=[[max, \"{label}\"]]' --json")
    assert "0 to train" in result.stderr
    assert [(c["candidate"], c["baseline"]) for c in result.json["contrasts"]] == [("max", label)]
    report = Path("out/report.md").read_text()
    assert r"| =Ours, \*k\|2\* \$x_1\$ |" in report and "avg" not in report.split("## How this")[0]
    assert r"\$x\_" in Path("out/table.tex").read_text()
    rows = csv.DictReader(Path("out/table.csv").read_text("utf-8-sig").splitlines())
    assert [row["pool"] for row in rows] == ["max", f"'{label}"]
    for versus in label, "avg":
        cli(f"{line} --versus '{versus}' --dry-run")
