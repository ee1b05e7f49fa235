"""Real timing processes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from poolbench.errors import RunError
from poolbench.executors.forks import CAN_FORK
from poolbench.machine import usable_cores
from poolbench.results.spec import Pool
from poolbench.timing import profile
from poolbench.timing.cases import Case
from poolbench.timing.memory import explaining_memory_errors
from poolbench.timing.process import TimingProcess

PLUGIN = """
import os, signal, sys, time, poolbench, torch

class Layer(torch.nn.MaxPool2d):
    def forward(self, x):
        if sys.argv[0].endswith("start_child.py"):
            {}
        return super().forward(x)

poolbench.register("mine")(lambda channels, kernel, stride: Layer(kernel, stride))
"""
PROFILE = "profile --plugin mine.py --pool mine --shape 1x2x8x8 --kernel 2 --device cpu"


@pytest.mark.parametrize(
    "fault",
    [
        "torch.empty(2**60, dtype=torch.uint8)",
        pytest.param(
            "os.kill(os.getpid(), signal.SIGKILL)",
            marks=pytest.mark.skipif(os.name != "posix", reason="needs signals"),
        ),
    ],
)
def test_running_out_of_memory_names_the_case(cli, monkeypatch, fault):
    monkeypatch.setattr(profile, "TimingProcess", TimingProcess)
    Path("mine.py").write_text(PLUGIN.format(fault))
    error = " ".join(cli(PROFILE, status=3).stderr.split())
    assert "memory ran out" in error.lower() and "layer/mine/1x2x8x8" in error


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("CUDA out of memory. Tried to")])
def test_the_parent_explains_running_out_of_memory_too(error):
    expected = pytest.raises(RunError, match="Memory ran out while checking mine")
    with expected, explaining_memory_errors("checking mine"):
        raise error


def test_a_child_ends_with_its_killed_parent_even_during_a_call():
    Path("mine.py").write_text(PLUGIN.format("open('busy', 'w'); time.sleep(600)"))
    with subprocess.Popen([sys.executable, "-m", "poolbench", *PROFILE.split()]) as parent:
        while not Path("busy").exists():
            with pytest.raises(subprocess.TimeoutExpired):
                parent.wait(0.05)
        children = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
    _, alive = psutil.wait_procs(children, timeout=30)
    assert children and all(child.status() == psutil.STATUS_ZOMBIE for child in alive)


def test_the_child_has_the_callers_path_and_needs_little_of_either_poolbench(monkeypatch):
    Path("library").mkdir()
    Path("library/helper.py").write_text("")
    Path("probe.py").write_text(
        "import helper, sys\nassert not {'pydantic', 'poolbench.models'} & sys.modules.keys()"
    )
    monkeypatch.syspath_prepend("library")
    with TimingProcess() as process:
        assert process.start("cpu", [str(Path("probe.py").resolve())])["max"] is False


@pytest.mark.skipif(not CAN_FORK, reason="needs Linux")
def test_a_comparison_times_in_forks_and_reports_their_crash(cli, monkeypatch):
    monkeypatch.setattr(profile, "TimingProcess", TimingProcess)
    crash = PLUGIN.format("print('last words', flush=True); os._exit(7)")
    Path("mine.py").write_text(crash.replace("start_child.py", "forks.py"))
    error = cli("compare tiny.yaml --plugin mine.py --pool max,mine --seeds 1", status=3).stderr
    assert "exited with status 7" in error and "last words" in error


@pytest.mark.skipif(sys.platform != "linux" or usable_cores() < 2, reason="needs two Linux cores")
def test_pinned_threads_are_apart_while_they_time_and_a_layers_own_are_free(monkeypatch):
    monkeypatch.setattr("torch.get_num_threads", lambda: 2)
    note = (
        "torch.ones(10**6).sum(); tasks = os.listdir('/proc/self/task'); "
        "threads = [sorted(os.sched_getaffinity(int(task))) for task in tasks]; "
        "from concurrent.futures import ThreadPoolExecutor; self.own = ThreadPoolExecutor(); "
        "own = self.own.submit(os.sched_getaffinity, 0).result(); self.own.shutdown(); "
        "cores = [sorted(own), *threads]; "
        "print(cores, file=open('cores', 'a'))"
    )
    Path("mine.py").write_text(PLUGIN.format(note))
    pool = Pool(label="mine", name="mine", kernel=2, stride=2)
    how = {"shape": (1, 2, 8, 8), "layout": "nchw", "dtype": "float32", "passes": "forward"}
    with TimingProcess(pinned=True) as process:
        process.start("cpu", [str(Path("mine.py").resolve())])
        process.add(case := Case(kind="layer", pool=pool, **how), with_own_defaults=True)
        process.time(case, count=1)
    warm_up, timed = map(json.loads, Path("cores").read_text().splitlines())
    every_core = sorted(os.sched_getaffinity(0))
    assert warm_up[0] == warm_up[1] == timed[0] == every_core
    assert timed[1] == every_core[::2] and every_core[1::2] in timed
