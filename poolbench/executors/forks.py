"""Children that start at once, as forks of a server process that has made the slow imports.

The calling process itself cannot be forked: its OpenMP threads would hang a fork, and it holds the
user's plugins. The server only imports. Forks serve on Linux, and for work on the CPU alone, since
any import may start CUDA, which a fork cannot use.
"""

import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module, invalidate_caches
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

from ..machine import KEPT_HEAP, SHORT_SPINS, importing_quickly

# macOS's system libraries do not survive a fork. A fork also needs our stderr to be open.
CAN_FORK = sys.platform == "linux" and sys.__stderr__ is not None
PRELOADED = (
    "poolbench.study.estimate",
    "poolbench.study.execution",
    "poolbench.timing.child",
    "torch._dynamo",  # which every optimizer imports
    "numba.np.arraymath",  # which loading a compiled kernel imports
)
STDERR = 2


class Fork:
    """The part of `subprocess.Popen` that `Child` uses, for a fork that calls `main`."""

    def __init__(
        self, main: Callable[[], None], env: Mapping[str, str], cwd: Path, stderr: int = STDERR
    ) -> None:
        self.returncode: int | None = None
        self._pid: int | None = None
        self._lock = threading.Lock()
        self._watcher, remote = Pipe()
        (stdin, requests), (replies, stdout) = os.pipe(), os.pipe()
        self.stdin, self.stdout = os.fdopen(requests, "wb"), os.fdopen(replies, "rb")
        try:
            SERVER.request([remote.fileno(), stdin, stdout, stderr])
            self._watcher.send((main, dict(env), cwd))
        except ConnectionError:  # the server has just died, which `poll` will report
            pass
        finally:
            remote.close()
            os.close(stdin)
            os.close(stdout)

    def poll(self, timeout: float | None = 0) -> int | None:
        with self._lock:
            while self.returncode is None and self._watcher.poll(timeout):
                try:
                    self._pid, self.returncode = self._watcher.recv()
                except (EOFError, OSError):  # the server or the watcher was killed
                    self.returncode = -signal.SIGKILL
            return self.returncode

    def wait(self) -> int:
        return self.poll(None) or 0

    def kill(self) -> None:
        if self.poll() is not None:
            return
        if self._pid is None:  # the server is still importing; the fork will find stdin closed
            self.returncode = -signal.SIGKILL
        else:
            with suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)


class ForkServer:
    """It starts when it is first needed. Its forks go on when it stops."""

    def __init__(self) -> None:
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._lock = threading.RLock()

    def start(self) -> socket.socket:
        """Returns at once, while the server imports."""
        with self._lock:
            if self._running and self._running[0].poll() is None:
                return self._running[1]
            self.stop()
            # With one thread no library starts a thread pool. Each fork sets PyTorch's own count.
            env = KEPT_HEAP | SHORT_SPINS | os.environ | {"OMP_NUM_THREADS": "1"}
            env["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
            ours, theirs = socket.socketpair()
            command = [sys.executable, "-P", "-m", __name__]
            with theirs:
                stdin, stdout = theirs.fileno(), subprocess.DEVNULL
                server = subprocess.Popen(command, stdin=stdin, stdout=stdout, env=env)
            self._running = server, ours
            return ours

    def request(self, descriptors: list[int]) -> None:
        with self._lock:
            socket.send_fds(self.start(), [b"."], descriptors)

    def stop(self) -> None:
        with self._lock:
            if self._running:
                (server, requests), self._running = self._running, None
                server.kill()
                server.wait()
                requests.close()


SERVER = ForkServer()


def _serve_forks() -> list[int]:
    """Returns only in a new watcher, with the descriptors of its request."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the caller handles Ctrl-C
    with importing_quickly():
        for module in PRELOADED:
            with suppress(Exception):  # the fork that needs it will report this
                import_module(module)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that ended watchers leave no zombies
    with socket.socket(fileno=os.dup(0)) as requests:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        while descriptors := socket.recv_fds(requests, 1, 4)[1]:
            if not os.fork():
                return descriptors
            for descriptor in descriptors:
                os.close(descriptor)
    os._exit(0)  # the caller has ended


def _fork_and_watch(connection: int, *streams: int) -> Callable[[], None]:
    """Returns only in the child. The watcher stays to report the child's exit status."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    with Connection(connection) as caller, suppress(EOFError, ConnectionError):
        main, env, cwd = caller.recv()
        if not (pid := os.fork()):
            os.chdir(cwd)
            os.environ.clear()
            os.environ.update(env)
            sys.path[:] = env["PYTHONPATH"].split(os.pathsep)
            invalidate_caches()
            return main
        os.closerange(0, len(streams))
        caller.send((pid, None))
        caller.send((pid, os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])))
    os._exit(0)


if __name__ == "__main__":
    _fork_and_watch(*_serve_forks())()
