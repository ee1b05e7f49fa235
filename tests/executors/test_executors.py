"""The guarantees of the executors, with real processes. Only the fork server imports torch."""

import os
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from processes import TIMEOUT, dask_cluster, is_gone, stalled, started, until

from poolbench.errors import InputError, RunError
from poolbench.executors import Executor, WorkerDied, processes
from poolbench.executors.forks import CAN_FORK, SERVER
from poolbench.executors.processes import ProcessExecutor, Setup, serialize

FORKED = pytest.param("forked", marks=pytest.mark.skipif(not CAN_FORK, reason="needs Linux"))

# A script with no `__main__` guard. Its argument is a scheduler's address, or "local".
SCRIPT = """
import os, sys, time
from contextlib import nullcontext
from pathlib import Path
from poolbench.executors.processes import ProcessExecutor, Setup, serialize

class Scale:
    factor = 7

def talk(progress):
    print("from print"), os.system("echo from a shell")
    return Scale.factor * 6, sys.stdin.read()

def stall(progress):
    Path(f"stalled-{os.getpid()}").touch()
    time.sleep(600)

setup = Setup(serialize(lambda slot: None), {})
if sys.argv[1] == "local":
    context = nullcontext(ProcessExecutor(1, setup))
else:
    from poolbench.executors.dask import connect
    context = connect(sys.argv[1], setup)
with context as executor:
    try:
        for task in sys.argv[2:]:
            print(executor.submit(globals()[task]).result())
            executor.stop()
    except KeyboardInterrupt:
        executor.stop()
"""


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with dask_cluster(tmp_path_factory.mktemp("dask"), "--nthreads 2") as address:  # with a nanny
        yield address


@pytest.fixture(scope="module", autouse=True)
def one_fork_server():
    yield
    SERVER.stop()


@pytest.fixture(params=["local", FORKED, "dask"])
def where(request):
    return request.getfixturevalue("address") if request.param == "dask" else request.param


@pytest.fixture
def start(where, request):
    """Makes an executor of two slots, with changes to its setup."""

    def start(**changes):
        initializer = serialize(lambda slot: os.environ.update(SLOT=str(slot)))
        setup = replace(Setup(initializer, {"GIVEN": "yes"}, where == "forked"), **changes)
        if not where.startswith("tcp"):
            executor = ProcessExecutor(2, setup)
            request.addfinalizer(executor.stop)
            return executor
        from poolbench.executors.dask import connect

        context = connect(where, setup)
        request.addfinalizer(lambda: context.__exit__(None, None, None))
        return context.__enter__()

    return start


@pytest.fixture
def wait_for_file():
    """A task that a child can load without importing this module."""

    def task(progress):
        Path(f"stalled-{os.getpid()}").touch()
        while not Path("go").exists():
            time.sleep(0.01)
        return os.environ["SLOT"]

    return task


def test_the_plain_executor_runs_here_and_gives_errors_through_the_future():
    seen = []
    assert Executor().submit(lambda report: report(3) or os.getpid(), seen.append).result() == (
        os.getpid()
    )
    assert seen == [3]
    assert isinstance(Executor().submit(lambda _: 1 / 0).exception(), ZeroDivisionError)


def test_a_child_has_the_callers_folder_and_import_path(start, where, tmp_path, monkeypatch):
    Path("library").mkdir()
    Path("library/own_module.py").write_text("VALUE = 5")
    Path("pickle.py").write_text("raise SystemExit('the working folder is not on the path')")
    monkeypatch.setattr(sys, "path", ["library", *filter(None, sys.path)])

    def task(progress):
        import own_module

        progress(1), progress(2)
        return own_module.VALUE, Path.cwd(), os.environ["GIVEN"], "torch" in sys.modules

    seen = []
    assert start().submit(task, seen.append).result() == (5, tmp_path, "yes", where == "forked")
    until(lambda: seen == [1, 2])


def test_a_dead_child_harms_no_other_task(start, wait_for_file):
    def die(_):
        if not os.fork():  # as a DataLoader's process does, this one keeps the pipes open
            while not Path("go").exists():
                time.sleep(0.01)
            os._exit(0)
        os.kill(os.getpid(), signal.SIGKILL)

    executor = start()
    other = executor.submit(wait_for_file)
    stalled()
    try:
        with pytest.raises(WorkerDied, match="was killed by signal 9"):
            executor.submit(die).result(TIMEOUT)
        with pytest.raises(WorkerDied, match="exited with status 3"):
            executor.submit(lambda _: os._exit(3)).result()
        assert executor.submit(lambda _: os.environ["SLOT"]).result() == "1"
    finally:
        Path("go").touch()
    assert other.result() == "0"


def test_errors_arrive_and_the_child_is_reused(start):
    def refuse(_):
        raise InputError("no such thing")

    executor, lock = start(), threading.Lock()
    first = executor.submit(lambda _: os.getpid()).result()
    with pytest.raises(InputError, match="no such thing"):
        executor.submit(refuse).result()
    with pytest.raises(RunError, match="ZeroDivisionError"):
        executor.submit(lambda _: 1 / 0).result()
    with pytest.raises(InputError, match=r"cannot be sent to a worker process: .*lock"):
        executor.submit(lambda _: lock)
    assert executor.submit(lambda _: os.getpid()).result() == first


def test_stop_ends_running_tasks_and_the_executor_works_again(start, wait_for_file):
    executor = start()
    futures = [executor.submit(wait_for_file) for _ in range(3)]
    until(lambda: len(list(Path().glob("stalled-*"))) == 2)
    children = [psutil.Process(int(path.name[8:])) for path in Path().glob("stalled-*")]
    executor.stop()
    assert all(map(is_gone, children))
    until(lambda: all(future.done() for future in futures))
    assert executor.submit(lambda _: 1).result() == 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"code": "0.1.0"}, "and the command 0.1.0. Install the same everywhere"),
        ({"cwd": "/no/such/folder"}, "cannot see the working folder /no/such/folder"),
    ],
)
def test_a_worker_that_is_not_like_the_caller_runs_nothing(start, where, changes, message):
    executor, named = (
        start(**changes),
        "" if not where.startswith("tcp") else r"On tcp://127\.0\.0\.1:\d+",
    )
    for _ in range(2):
        with pytest.raises(InputError, match=f"{named}.*{message}"):
            executor.submit(lambda _: 1).result()


@pytest.mark.parametrize("where", ["dask"], indirect=True)
def test_a_dask_worker_must_see_the_shared_folder_and_needs_no_torch(start):
    executor = start()
    executor.require_shared(Path("runs"))
    assert executor.submit(lambda _: 1).result() == 1
    next(Path("runs").iterdir()).unlink()  # as on a machine with its own folder of that name
    with pytest.raises(InputError, match=r"does not see this command's .*runs"):
        executor.submit(lambda _: 1).result()
    assert list(executor._client.run(lambda: "torch" in sys.modules).values()) == [False]


@pytest.mark.parametrize("where", ["dask"], indirect=True)
def test_a_dask_worker_does_not_keep_an_earlier_commands_modules(start):
    for value in ("old", "edited"):
        Path("own.py").write_text(f"VALUE = {value!r}")
        executor = start(import_paths=[str(Path.cwd())])
        assert executor.submit(lambda _: __import__("own").VALUE).result() == value


@pytest.mark.parametrize("where", [FORKED], indirect=True)
def test_a_fork_has_threads_and_no_other_forks_state(start):
    def task(_):
        import torch

        was_changed, torch.changed = hasattr(torch, "changed"), True
        torch.set_num_threads(2)
        return was_changed, int(torch.ones(10**6).sum())

    assert [start().submit(task).result(TIMEOUT) for _ in range(2)] == [(False, 10**6)] * 2


@pytest.mark.parametrize("where", [FORKED], indirect=True)
def test_a_fork_outlasts_its_server_and_one_that_awaits_a_server_can_be_stopped(
    start, wait_for_file
):
    running = start().submit(wait_for_file)
    stalled()
    SERVER.stop()
    executor = start()
    waiting = executor.submit(lambda _: time.sleep(600))
    until(lambda: SERVER._running)
    executor.stop()
    Path("go").touch()
    assert isinstance(waiting.exception(TIMEOUT), WorkerDied)
    assert running.result(TIMEOUT) == "0"


@pytest.mark.parametrize("where", ["local", "dask"], indirect=True)  # test_jobs.py has forks
@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGINT])
def test_no_child_outlives_its_caller(where, sent):
    Path("script.py").write_text(SCRIPT)
    with started("script", f"{where} stall", stderr=subprocess.PIPE, process_group=0) as caller:
        child = stalled()
        # Ctrl-C reaches the terminal's whole process group, and `kill` only one process.
        (os.killpg if sent == signal.SIGINT else os.kill)(caller.pid, sent)
        assert caller.communicate(timeout=TIMEOUT)[1] == ""
    until(lambda: is_gone(child))


@pytest.mark.parametrize("arguments", [["script.py"], ["-c", SCRIPT]], ids=["script", "-c"])
def test_a_scripts_own_functions_run_repeatedly_and_print_to_stderr(arguments):
    Path("script.py").write_text(SCRIPT)
    command = [sys.executable, *arguments, "local", "talk", "talk"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("(42, '')\n" * 2, "from print\nfrom a shell\n" * 2)


@pytest.mark.parametrize("where", ["local"], indirect=True)
def test_what_python_prints_as_it_starts_does_no_harm(start, monkeypatch, capfd):
    Path("site_folder").mkdir()
    Path("site_folder/sitecustomize.py").write_text("print('welcome', flush=True)")
    monkeypatch.syspath_prepend("site_folder")
    assert start().submit(lambda _: 1).result() == 1
    assert capfd.readouterr() == ("", "welcome\n")


@pytest.mark.parametrize("where", ["local"], indirect=True)
def test_an_unused_child_ends_and_is_replaced(start, monkeypatch):
    monkeypatch.setattr(processes, "IDLE_SECONDS", 0)
    executor = start()
    pid = executor.submit(lambda _: os.getpid()).result()
    until(lambda: not psutil.pid_exists(pid))
    assert executor.submit(lambda _: os.getpid()).result() != pid


def test_a_lost_scheduler_fails_the_task_and_ends_its_child(tmp_path, wait_for_file):
    with dask_cluster(tmp_path, "--no-nanny") as address:
        from poolbench.executors.dask import connect

        config = pytest.importorskip("dask.config")
        [scheduler] = [p for p in psutil.Process().children() if is_scheduler_in(p, tmp_path)]
        setup = Setup(serialize(lambda slot: None), {})
        with config.set({"distributed.comm.timeouts.connect": "1s"}), connect(address, setup) as at:
            future, child = at.submit(wait_for_file), stalled()
            scheduler.kill()
            with pytest.raises(RunError, match="was lost"):
                future.result(TIMEOUT)
        until(lambda: is_gone(child))


def is_scheduler_in(process, folder):
    return "scheduler" in process.cmdline() and process.cwd() == str(folder)
