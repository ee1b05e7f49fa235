"""--scheduler, with a real Dask scheduler and two workers on loopback."""

import socket
from pathlib import Path

import psutil
import pytest
from processes import STUDY, dask_cluster, dask_process, killing, outcomes

from poolbench.api import plan as plans
from poolbench.study import placement
from poolbench.study.plan import Experiment

dask = pytest.importorskip("dask")
pytest.importorskip("distributed")

pytestmark = pytest.mark.usefixtures("flaky_plugin")
WORKER = "--no-nanny --nthreads 1"
SHORT_TIMEOUT = {"distributed.comm.timeouts.connect": "500ms"}


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with dask_cluster(tmp_path_factory.mktemp("dask"), WORKER, WORKER) as address:
        yield address


def training():
    return [child for worker in psutil.Process().children() for child in worker.children()]


def test_a_killed_dask_worker_changes_no_number(cli, address):
    line = f"{STUDY} --threads 1 --device cpu"
    with killing(lambda child: child.parent()):
        result = cli(f"{line} --scheduler {address} --out dask --json")
    assert not training()
    assert f"2 at {address}, 2 runs at once, with 1 thread a run" in result.stderr
    assert result.json["contrasts"] == cli(f"{line} --out serial --json").json["contrasts"]
    assert len(outcomes("dask")) == 4 and outcomes("dask") == outcomes("serial")
    assert not list(Path("dask").rglob("*.partial"))


def test_the_workers_gpu_trains_though_this_machine_has_none(cli, address, monkeypatch):
    monkeypatch.setattr("poolbench.devices.count_gpus", lambda: 0)
    monkeypatch.setattr(placement, "_gpus_of_first_free_worker", lambda *_: 1)
    planned, lines = [], plans.describe_comparison
    monkeypatch.setattr(plans, "describe_comparison", lambda job: planned.append(job) or lines(job))
    layouts = []  # the worker, which has no GPU either, would fail its check of a step
    monkeypatch.setattr(
        Experiment, "layout", property(lambda e: layouts.append(e.cluster) or ("nchw", None))
    )
    options = "--device auto --set train.precision=tf32 --dry-run"
    plan = cli(f"{STUDY} --scheduler {address} {options}").stderr
    assert "cuda to train; this machine times, on cpu" in plan
    [job] = planned
    assert layouts and all(layouts)
    assert job.device == "cpu" and {step.job.spec.device for step in job.steps} == {"cuda"}


def test_a_scheduler_without_workers_and_then_with_an_old_one(cli, tmp_path):
    with dask_cluster(tmp_path) as address:
        line = f"{STUDY} --scheduler {address} --device auto"
        with dask.config.set(SHORT_TIMEOUT):
            assert "no worker has come" in cli(line, status=2).stderr
        Path("old").mkdir()
        Path("old/poolbench.py").write_text("__version__ = '0.1.0'")
        with dask_process(f"worker {address} {WORKER} --local-directory .", "old"):
            assert "Check that every worker has poolbench" in cli(line, status=3).stderr
    assert not Path("results").exists()


def test_other_bad_input(cli, monkeypatch):
    with socket.socket() as unused, dask.config.set(SHORT_TIMEOUT):
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        for given, message in {
            address: "Timed out trying to connect",
            "tcp://127.0.0.1:port": "Give the address",
            "''": "the address is empty",
            f"{address} --jobs 2": "Drop one of the two",
        }.items():
            assert message in cli(f"compare tiny.yaml --scheduler {given}", status=2).stderr
        monkeypatch.setattr(placement, "find_spec", lambda _: None)
        assert "[cluster]" in cli(f"compare tiny.yaml --scheduler {address}", status=2).stderr


def test_rounds_give_the_same_verdicts_on_dask(cli, address):
    line = "compare tiny.yaml --seeds auto --set max_seeds=3 --epochs 1 --no-timing --threads 1"
    on_dask = cli(f"{line} --scheduler {address} --out dask --json").json
    assert [len(pool["seeds"]) for pool in on_dask["pools"]] == [3, 3]
    assert on_dask["contrasts"] == cli(f"{line} --out serial --json").json["contrasts"]
