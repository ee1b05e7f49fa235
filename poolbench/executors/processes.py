"""Child processes that run one task at a time each. The death of one harms no other task.

The pools of `concurrent.futures` and loky do not serve here: their processes outlive a parent
that is killed, they carry no progress, and a Dask worker under a nanny may not start them.
"""

import os
import pickle
import sys
import sysconfig
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle

from ..errors import InputError, RunError
from ..machine import importing_quickly
from ..version import our_code
from . import Executor, Progress, Task
from .child import Child, serve, start_python, unpack
from .forks import Fork

IDLE_SECONDS = 20  # then an unused child ends, since on Dask its command may have been killed


def serialize(function: Callable[..., Any]) -> bytes:
    """Code that a script or a notebook defines is sent by value."""
    try:
        return cloudpickle.dumps(function)
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(
            f"Your code cannot be sent to a worker process: {error}. "
            "Create that object inside the function that uses it, or move the code to a module."
        ) from None


def _added_import_paths() -> list[str]:
    """Without this Python's own libraries, since another machine may have another Python."""
    libraries = [Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib")]
    paths = [Path(entry).absolute() for entry in sys.path]
    return [str(path) for path in paths if not any(map(path.resolve().is_relative_to, libraries))]


@dataclass(frozen=True)
class Setup:
    """What a child takes over from the calling process, on whichever machine it runs."""

    initializer: bytes  # a serialized function, which each child calls once with its slot
    environment: dict[str, str]
    forked: bool = False  # from the fork server, in place of a new interpreter
    cwd: str = field(default_factory=os.getcwd)
    import_paths: list[str] = field(default_factory=_added_import_paths)
    code: str = field(default_factory=our_code)


def _start(setup: Setup) -> Child:
    if not Path(setup.cwd).is_dir():
        raise InputError(
            f"The worker cannot see the working folder {setup.cwd}. "
            "Run the command from a file system that all workers share."
        )
    paths = [*(str(Path(entry).absolute()) for entry in sys.path), *setup.import_paths]
    env = os.environ | setup.environment | {"PYTHONPATH": os.pathsep.join(dict.fromkeys(paths))}
    if setup.forked:
        return Child(Fork(serve, env, Path(setup.cwd)))
    return Child(start_python(sys.executable, ["-m", serve.__module__], cwd=setup.cwd, env=env))


def _initialize(setup: Setup, slot: int, _: Progress) -> None:
    """The first task of each child."""
    if (code := our_code()) != setup.code:
        raise InputError(
            f"The worker has poolbench {code}, and the command {setup.code}. "
            "Install the same everywhere, and repeat the command."
        )
    with importing_quickly():
        pickle.loads(setup.initializer)(slot)


class ChildPool:
    """A child for each thread that calls `run` at once. Each is reused, as imports are slow."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._children: dict[int, Child] = {}  # by slot
        self._idle: dict[int, threading.Timer] = {}  # each ends the child in its slot
        self._closed = False
        self._lock = threading.Lock()

    def run(
        self, task: bytes, progress: Progress, cancelled: Callable[[], bool] = lambda: False
    ) -> bytes:
        """Run a serialized task, and return the reply for `unpack`."""
        with self._lock:
            if self._closed:
                raise RunError("The command has ended.")
            slot = min(self._idle, default=len(self._children))
            if is_new := slot not in self._children or self._children[slot].has_ended:
                self._children[slot] = _start(self._setup)
            if slot in self._idle:
                self._idle.pop(slot).cancel()
            child = self._children[slot]
        try:
            if is_new:
                first_task = serialize(partial(_initialize, self._setup, slot))
                unpack(child.run(first_task, progress, cancelled))
            return child.run(task, progress, cancelled)
        except BaseException:
            child.end()
            raise
        finally:
            with self._lock:
                timer = self._idle[slot] = threading.Timer(IDLE_SECONDS, self._end_if_idle, [slot])
                timer.daemon = True
                if not child.has_ended:
                    timer.start()

    def _end_if_idle(self, slot: int) -> None:
        with self._lock:
            if slot in self._idle:
                self._children[slot].end()

    def close(self) -> None:
        """Returns when every child has ended."""
        with self._lock:
            self._closed = True
            for timer in self._idle.values():
                timer.cancel()
            for child in self._children.values():
                child.end()


class ProcessExecutor(Executor):
    """Runs up to `size` tasks at once, in child processes on this machine."""

    def __init__(self, size: int, setup: Setup) -> None:
        self._size, self._setup = size, setup
        self._threads, self._pool = ThreadPoolExecutor(size), ChildPool(setup)

    def submit[Result](
        self, task: Task[Result], progress: Progress = lambda _: None
    ) -> Future[Result]:
        pool, serialized = self._pool, serialize(task)
        return self._threads.submit(lambda: unpack(pool.run(serialized, progress)))

    def stop(self) -> None:
        self._pool.close()
        self._threads.shutdown(cancel_futures=True)
        self._threads, self._pool = ThreadPoolExecutor(self._size), ChildPool(self._setup)
