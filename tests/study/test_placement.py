import os
import subprocess
import sys

import numpy as np
import pytest
from processes import dask_cluster

from poolbench import machine
from poolbench.errors import InputError
from poolbench.executors import Executor
from poolbench.study import placement
from poolbench.study.placement import Placement, RunNeeds, place, share_machine

LOGGING = """
import logging, sys
from poolbench.study.placement import place

def state(*names):
    return [(x.level, x.propagate, x.handlers[:]) for x in map(logging.getLogger, names)]

before = state("", "tornado", "tornado.application", "bokeh")
with place(None, sys.argv[1], "cpu", None, print) as placement:
    assert (placement.dask_workers, placement.runs_at_once, placement.threads) == (1, 3, 1)
assert state("", "tornado", "tornado.application", "bokeh") == before
assert logging.getLogger("distributed.client").level == logging.WARNING  # Dask's default
"""


@pytest.mark.parametrize("count", [0, -1, 2.5, True, "many", 5000])
def test_a_bad_count_is_refused(count):
    for option, jobs, threads in (("--jobs", count, None), ("--threads", None, count)):
        with pytest.raises(InputError, match=f"{option} is .* from 1 to 1024"):
            place(jobs, None, "cpu", threads, print).__enter__()


GIB = 2**30


@pytest.fixture
def shared(monkeypatch):
    """The runs at once and the threads of each, on 16 cores with 40 GiB."""

    def share(runs, jobs=None, threads=None, each=GIB, quota=16, free=40, device="cpu", useful=99):
        monkeypatch.setattr(placement, "usable_cores", lambda: quota)
        monkeypatch.setattr(placement, "total_memory", lambda: 40 * GIB)
        monkeypatch.setattr(placement, "free_memory", lambda: free * GIB)
        here = Placement(Executor(), device, device, threads or 16)
        found = share_machine(here, jobs, threads, runs, RunNeeds(each, useful))
        return found.runs_at_once, found.threads

    return share


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"runs": 20}, (16, 1)),
        ({"runs": 5}, (5, 3)),
        ({"runs": 1}, (None, 16)),
        ({"runs": 20, "quota": 4}, (4, 1)),
        ({"runs": 1, "quota": 4}, (None, 4)),
        ({"runs": 2, "useful": 3}, (2, 3)),
        ({"runs": 1, "useful": 1}, (None, 1)),
        ({"runs": 1, "useful": 1, "threads": 4}, (None, 4)),
        ({"runs": 20, "each": 4 * GIB}, (4, 4)),
        ({"runs": 20, "each": 12 * GIB, "free": 25, "quota": 2}, (None, 2)),
        ({"runs": 20, "each": 99 * GIB}, (None, 16)),
        ({"runs": 20, "threads": 3}, (3, 1)),
        ({"runs": 20, "threads": 8, "jobs": np.int64(2)}, (2, 4)),
        ({"runs": 20, "threads": 2, "jobs": 4}, (4, 1)),
        ({"runs": 20, "device": "cuda"}, (None, 16)),
    ],
    ids=str,
)
def test_the_machine_is_shared(shared, given, expected):
    assert shared(**given) == expected


@pytest.mark.parametrize("runs", [2, 5, 40])
def test_neither_jobs_nor_free_memory_changes_a_runs_threads(shared, runs):
    threads = shared(runs)[1]
    assert [shared(runs, jobs) for jobs in (1, 2, 32)] == [(n, threads) for n in (1, 2, 32)]
    assert shared(runs, free=2) == (None, threads)


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("0::/slurm/job/step", "slurm/job/memory.max"),
        ("4:memory:/", "memory/memory.limit_in_bytes"),
    ],
)
def test_a_cgroups_memory_limit_counts(monkeypatch, tmp_path, line, file):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("12345\n")
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / "own").write_text(f"{line}\n")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    assert machine.total_memory() == machine.free_memory() == 12345


def test_a_run_under_dasks_nanny_keeps_its_heap(tmp_path):
    with (
        dask_cluster(tmp_path, "--nthreads 1") as address,
        place(None, address, "cpu", None, print) as where,
    ):
        found = where.executor.submit(lambda _: os.environ["MALLOC_TRIM_THRESHOLD_"]).result()
    assert int(found) == 2**32


def test_dask_leaves_the_callers_logging_as_it_was(tmp_path):
    with dask_cluster(tmp_path, "--no-nanny --nthreads 3") as address:
        done = subprocess.run([sys.executable, "-c", LOGGING, address], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
