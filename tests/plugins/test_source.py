"""A run is keyed on the code that it comes from and what that computes, and on nothing else."""

import importlib
import shutil
import sys
from pathlib import Path

import pytest
import torch

import poolbench
from poolbench.models import source
from poolbench.models.pools import resolve_pools
from poolbench.plugins import load_plugins
from poolbench.plugins.imports import code_digest

LAYERS = """
from torch import nn
from .sizes import SHRINK

class Pool(nn.MaxPool2d):
    pass
"""
BUILD = "\n@poolbench.register('mine')\ndef build(channels, kernel, stride):\n    "
WAYS = {
    "from": f"from lab.layers import Pool{BUILD}return Pool(kernel, stride)",
    "dotted": f"import lab.layers{BUILD}return lab.layers.Pool(kernel, stride)",
    "in the builder": f"{BUILD}from lab import layers; return layers.Pool(kernel, stride)",
    "by a computed name": f"{BUILD}return import_module('lab.' + 'layers').Pool(kernel, stride)",
    "at load": f"own = import_module('.'.join(['lab', 'layers'])){BUILD}return own.Pool(kernel)",
    "registered elsewhere": "import lab.pools",
}
HEADER = "import poolbench\nfrom importlib import import_module\n"


@pytest.fixture(autouse=True, params=["src"])
def lab(isolated, monkeypatch, request):
    files = {"__init__": "", "layers": LAYERS, "sizes": "SHRINK = 1", "unused": ""}
    Path(request.param, "lab").mkdir(parents=True)
    for name, text in (files | {"pools": HEADER + WAYS["from"]}).items():
        Path(request.param, f"lab/{name}.py").write_text(text)
    Path("bench").mkdir()
    Path("bench/plugin.py").write_text(HEADER + WAYS["from"])
    monkeypatch.syspath_prepend(request.param)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield Path(request.param, "lab")
    forget_lab()


def forget_lab():
    for name in [name for name in sys.modules if name.partition(".")[0] == "lab"]:
        del sys.modules[name]


def edit(path, old="", new="EDITED = True\n"):
    path.write_text(path.read_text().replace(old, new, 1))


def key(*plugins):
    load_plugins(plugins or ["bench/plugin.py"])
    return resolve_pools(["mine"], 2, None)[0].source


@pytest.mark.parametrize("way", WAYS)
def test_the_key_follows_the_layer_however_it_is_imported(lab, way):
    Path("bench/plugin.py").write_text(HEADER + WAYS[way])
    keys = [key()]
    for file in ("unused", "layers", "sizes"):
        edit(lab / f"{file}.py")
        forget_lab()
        keys.append(key())
    assert keys[0] == keys[1] and len(set(keys)) == 3


@pytest.mark.parametrize("lab", ["venv/site-packages"], indirect=True)
def test_an_installed_package_counts_too(lab):
    before = key()
    edit(lab / "sizes.py")
    forget_lab()
    assert key() != before


def test_comments_an_unused_plugin_the_path_and_the_line_endings_change_nothing(lab):
    before = key()
    edit(lab / "layers.py", "    pass", '    """A docstring."""\n\n    pass  # and a comment')
    edit(Path("bench/plugin.py"), new="# A comment.\n")
    assert key() == before
    Path("other.py").write_text(HEADER + WAYS["from"].replace("mine", "other"))
    assert key("other.py", "bench/plugin.py") == before
    Path("moved.py").write_bytes(Path("bench/plugin.py").read_bytes().replace(b"\n", b"\r\n"))
    assert key("moved.py") == before


@pytest.mark.parametrize(
    "text",
    [
        'x = "# {}"',
        "x = 'it\\'s # {}'",
        'x = """\n# {}\n"""',
        'if x:\n    """a""" + """{}"""\n',
        'f(\n    """{}"""\n)',
        "# it's\nx = {}  # it's",
    ],
)
def test_what_only_looks_like_a_comment_or_docstring_counts(text):
    for number in "12":
        Path(f"{number}.py").write_text(text.format(number))
    assert code_digest(Path("1.py")) != code_digest(Path("2.py"))


def test_a_changed_layer_trains_again_and_the_record_is_never_loaded(cli, lab):
    line = "train tiny.yaml --plugin bench/plugin.py --pool mine --json"
    run = Path(cli(line).json["run"])
    assert (run / "source/src/lab/layers.py").read_text() == LAYERS
    assert not (run / "source/src/lab/unused.py").exists()
    (run / "source/bench/plugin.py").write_text("raise SystemExit")
    cli(f"evaluate {run} --plugin bench/plugin.py")

    edit(lab / "layers.py", "MaxPool2d", "AvgPool2d")
    assert "other plugin code" in cli(f"evaluate {run} --plugin bench/plugin.py", 2).stderr
    again = cli(line)
    assert "because the plugin's source changed" in again.stderr
    model = poolbench.load(again.json["run"], "bench/plugin.py").model()
    assert "AvgPool2d" in str(type(model.pool).__mro__)


def test_a_module_that_was_edited_after_the_caller_imported_it_is_refused(lab):
    pools = importlib.import_module("lab.pools")
    before = resolve_pools(["mine"], 2, None)
    edit(lab / "pools.py", new="# A comment moves every line.\n")
    assert resolve_pools(["mine"], 2, None) == before
    edit(lab / "pools.py", "Pool(kernel, stride)", "Pool(kernel, 1)")
    with pytest.raises(poolbench.InputError, match="changed since Python imported it"):
        resolve_pools(["mine"], 2, None)
    importlib.reload(pools)
    assert resolve_pools(["mine"], 2, None) != before


def test_two_plugin_files_cannot_share_a_name():
    shutil.copy("bench/plugin.py", "copy.py")
    with pytest.raises(poolbench.InputError, match="already registered by"):
        load_plugins(["bench/plugin.py", "copy.py"])


def test_plugins_of_successive_calls_get_their_own_neighbours():
    for folder, kind in ("a", "MaxPool2d"), ("b", "AvgPool2d"):
        Path(folder).mkdir()
        Path(folder, "helper.py").write_text(f"from torch.nn import {kind} as Pool")
        Path(folder, "p.py").write_text(HEADER + WAYS["from"].replace("lab.layers", "helper"))
        load_plugins([f"{folder}/p.py"])
        assert type(resolve_pools(["mine"], 2, None)[0].build(1)).__name__ == kind


def test_an_edited_built_in_pool_trains_again_and_no_other_does(cli, monkeypatch):
    cli("compare tiny.yaml --pool max,blur,regularized --seeds 1")
    read = Path.read_bytes

    def edited(file):
        monkeypatch.setattr(
            Path, "read_bytes", lambda path: read(path) + b"\nx = 1" * path.match(file)
        )
        source._pooling_code.cache_clear()
        return cli("compare tiny.yaml --pool max,blur,regularized --seeds 1 --dry-run").stderr

    try:
        for file in ("regularized/cpu.py", "published/regions.py"):
            assert "1 run because poolbench's pooling code changed" in edited(file)
        [run] = Path("results/tiny/runs").glob("blur-*")
        assert "has been edited" in cli(f"evaluate {run}", status=2).stderr
    finally:
        monkeypatch.undo()
        source._pooling_code.cache_clear()


@pytest.mark.parametrize(
    ("file", "line", "counts"),
    [
        ("data/download.py", b"x = 1", False),
        ("training/loop.py", b"# A comment.", False),
        ("training/loop.py", b"x = 1", True),
        ("data/splits.py", b"x = 1", True),
        ("objectives/classification.py", b"x = 1", True),
    ],
)
def test_our_own_code_counts_where_it_can_change_a_runs_numbers(monkeypatch, file, line, counts):
    before, read = source.training_code(), Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read(path) + line * path.match(file))
    assert (source.training_code.__wrapped__() != before) == counts


def test_weights_that_no_longer_give_their_score_are_not_reported(cli, monkeypatch):
    cli("train tiny.yaml --epochs 15 --set model.widths=[16,16] --set train.lr=0.01 --out run")
    monkeypatch.setattr(
        "poolbench.models.papers.PaperNetwork.forward", lambda _, x: x[:, 0, 0, :3] * 0
    )
    assert "its weights now score 33.3%" in cli("evaluate run", status=2).stderr


def test_a_module_that_the_builder_reuses_is_not_trained_from_run_to_run(tiny):
    stem, gain = torch.nn.Conv2d(1, 4, 3), torch.nn.PReLU()
    before = [parameter.clone() for parameter in (*stem.parameters(), gain.weight)]
    for name in ("one", "two"):
        poolbench.register(name)(lambda c, k, s: torch.nn.Sequential(torch.nn.MaxPool2d(k), gain))
    poolbench.register_network("net")(
        lambda make_pool, shape, classes: torch.nn.Sequential(
            stem, make_pool(4), torch.nn.Flatten(), torch.nn.LazyLinear(classes)
        )
    )
    options = {"model": "net", "settings": {"model.widths": []}}
    one, two = (poolbench.train("tiny.yaml", pool=pool, **options) for pool in ("one", "two"))
    assert one.kept.test_loss == two.kept.test_loss
    assert all(map(torch.equal, before, (*stem.parameters(), gain.weight)))
