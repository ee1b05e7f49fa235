"""Runs are repeatable, paired across pools, and survive being killed."""

import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from samples import bars, write_idx

from poolbench.errors import InputError
from poolbench.results.run import Run
from poolbench.storage import checksum

LEARNS = "train.epochs=15", "train.lr=0.01", "model.widths=[16,16]"
MODERN = "model.name=resnet", "model.widths=[4,4,6]", "train.flip=true", "train.crop=1"

# Max pooling's values, from a layer that has parameters and draws from every generator.
RESTLESS = """
import os, random, signal, numpy, torch, poolbench

class Restless(torch.nn.MaxPool2d):
    calls = 0

    def __init__(self, kernel, stride, noise):
        super().__init__(kernel, stride)
        self.idle, self.noise = torch.nn.Linear(5, 5), noise

    def forward(self, x):
        Restless.calls += 1
        if Restless.calls == 38 and os.path.exists("die"):
            os.kill(os.getpid(), signal.SIGKILL)
        drawn = torch.rand(()).item() + random.random() + numpy.random.random()
        return super().forward(x) + self.noise * drawn

@poolbench.register("restless")
def build(channels, kernel, stride, noise=0.0):
    return Restless(kernel, stride, noise)
"""


@pytest.fixture
def plugins():
    Path("restless.py").write_text(RESTLESS)
    return ["restless.py"]


def same_weights(ours, theirs):
    return all(torch.equal(ours.weights()[name], value) for name, value in theirs.weights().items())


def metrics(run):
    return [epoch.model_dump(exclude={"seconds"}) for epoch in run.epochs]


@pytest.mark.parametrize(
    "changes",
    [
        ["pools=regularized", "train.optimizer=sgd", "train.momentum=0.9"],
        ["pools=seam", "train.optimizer=adamw", "train.weight_decay=0.1", "model.kernel=2"],
        ["pools=strided", "train.precision=bf16"],
        ["pools=avg", "train.layout=channels_last", "data.channels=3", "data.size=15"],
    ],
    ids=lambda changes: changes[0],
)
def test_it_learns(train, changes):
    assert train("run", *LEARNS, *changes).kept.test_accuracy > 0.7


def test_the_seed_decides_everything(train):
    first = train("a", "model.dropout=0.3")
    assert metrics(first) == metrics(train("b", "model.dropout=0.3"))
    assert not same_weights(first, train("c", "model.dropout=0.3", "seeds=[1]"))


@pytest.mark.parametrize("more", [(), MODERN], ids=["two-conv", "resnet"])
def test_a_pool_with_parameters_and_random_draws_shifts_nothing_else(train, plugins, more):
    plain = train("plain", "model.dropout=0.3", *more)
    restless = train("restless", "model.dropout=0.3", "pools=restless", *more, plugins=plugins)
    assert metrics(restless) == metrics(plain) and same_weights(restless, plain)


def test_the_resnet_learns_from_augmented_images(train):
    changes = "model.name=resnet", "model.kernel=2", *LEARNS
    augmented = train("augmented", *changes, "train.flip=true", "train.crop=1")
    assert augmented.kept.test_accuracy > 0.7
    assert not same_weights(augmented, train("plain", *changes))


@pytest.mark.parametrize(
    "changes", [MODERN, (*MODERN[1:], "model.name=whitened", "train.optimizer=muon")]
)
def test_augmentation_batch_norm_and_muon_resume_exactly(train, changes):
    def interrupt(spec, epoch):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train("broken", *changes, on_epoch=interrupt)
    resumed, unbroken = train("broken", *changes), train("unbroken", *changes)
    assert metrics(resumed) == metrics(unbroken) and same_weights(resumed, unbroken)
    assert np.array_equal(resumed.arrays["deformed"], unbroken.arrays["deformed"])


def test_test_data_picks_nothing(train, tmp_path):
    images, labels = bars(30, seed=1)
    write_idx(tmp_path / "mislabelled", bars(90), (images, np.roll(labels, 1)))
    changes = "train.epochs=8", "train.patience=2"
    assert same_weights(train("a", *changes), train("b", *changes, "data.source=mislabelled"))


def test_validation_picks_the_epoch_and_stops_the_run(train, tmp_path):
    images, labels = bars(90)
    write_idx(tmp_path / "noise", (images, np.random.default_rng(0).permutation(labels)))
    changes = "data.source=noise", "data.validation=0.3", "train.schedule=constant"
    run = train("a", *changes, "train.epochs=60", "train.patience=3")
    losses = [epoch.validation_loss for epoch in run.epochs]
    assert run.kept.epoch == np.argmin(losses) + 1 == len(losses) - 3
    assert same_weights(run, train("b", *changes, f"train.epochs={run.kept.epoch}"))


def test_without_validation_the_last_epoch_counts(train):
    run = train("run", "data.validation=0", "train.epochs=4", "train.schedule=cosine")
    assert run.kept.epoch == 4
    rates = [epoch.lr for epoch in run.epochs]
    assert rates == pytest.approx([0.02, 0.01707, 0.01, 0.00293], abs=1e-5)


@pytest.mark.parametrize("pool", ["max", "regularized", "seam"])
def test_divergence_is_an_outcome(train, pool):
    run = train("run", f"pools={pool}", "train.optimizer=sgd", "train.lr=1e30")
    assert (run.status, run.kept.test_accuracy) == ("diverged", 0)


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGKILL")
def test_a_killed_run_resumes_to_the_same_weights(train, plugins):
    changes = ["pools=restless,noise=0.1", "model.dropout=0.3", "train.schedule=cosine"]
    changes += ["train.epochs=5"]
    command = [sys.executable, "-m", "poolbench", "train", "tiny.yaml", "--out", "killed"]
    command += ["--plugin", *plugins, "--device", "cpu", "--threads", str(torch.get_num_threads())]
    command += [word for change in changes for word in ("--set", change)]
    Path("die").touch()
    killed = subprocess.run(command, capture_output=True)
    Path("die").unlink()
    assert killed.returncode == -signal.SIGKILL

    resumed_at = []
    resumed = train(
        "killed", *changes, plugins=plugins, on_epoch=lambda _, e: resumed_at.append(e.epoch)
    )
    unbroken = train("unbroken", *changes, plugins=plugins)
    assert resumed_at in ([2, 3, 4, 5], [3, 4, 5])  # probes and trial steps count as calls too
    assert metrics(resumed) == metrics(unbroken) and same_weights(resumed, unbroken)
    assert np.array_equal(resumed.arrays["losses"], unbroken.arrays["losses"])


@pytest.mark.parametrize("file", ["weights.pt", "arrays.npz", "run.json"])
def test_a_flipped_byte_names_its_file(train, file):
    path = train("run").folder / file
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match=f"{file} is damaged"):
        run = Run.open(Path("run"))
        run.weights(), run.arrays


def test_a_strangers_weights_run_no_code(train):
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("sprung",)

    run, content = train("run"), pickle.dumps(Trap(), protocol=2)
    Path("run/weights.pt").write_bytes(content)
    run.model_copy(update={"checksums": {"weights.pt": checksum(content)}}).save()
    with pytest.raises(InputError, match="something other than tensors"):
        Run.open(Path("run")).weights()
    assert not Path("sprung").exists()


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("precision", ["fp32", "tf32", "bf16"])
@pytest.mark.parametrize("pool", ["max", "regularized", "seam"])
def test_a_gpu_learns_and_repeats(train, pool, precision):
    changes = f"pools={pool}", f"train.precision={precision}", *LEARNS, "model.kernel=2"
    first, second = (train(out, *changes, "model.dropout=0.1", device="cuda") for out in "ab")
    # Chance is a third. A bar's place is its class, and seams move it.
    assert first.kept.test_accuracy > (0.5 if pool == "seam" else 0.7)
    assert metrics(first) == metrics(second) and same_weights(first, second)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("pool", ["max", "seam"])
def test_the_augmented_resnet_repeats_on_a_gpu(train, pool, precision):
    changes = f"pools={pool}", f"train.precision={precision}", *MODERN
    first, second = (train(out, *changes, device="cuda") for out in "ab")
    assert metrics(first) == metrics(second) and same_weights(first, second)
    assert np.array_equal(first.arrays["deformed"], second.arrays["deformed"])


def test_a_run_stores_both_measures(train):
    arrays = train("run").arrays
    stored = [
        (arrays[k].shape, arrays[k].dtype) for k in ("consistency", "deformations", "deformed")
    ]
    assert stored == [((30,), np.float32), ((4,), np.float32), ((4, 30), np.int32)]
    assert "confusions" not in np.load("run/arrays.npz")  # classes² values for each epoch
