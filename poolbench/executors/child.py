"""The one way to start, talk to and end a child process, for training and for timing.

The parent writes pickled functions to the child's stdin. The child calls each with one argument,
and writes its progress and then its reply to stdout.
"""

import faulthandler
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import IO, Any

import cloudpickle

# The import is absolute because a timing process has this package under a second name too.
from poolbench.errors import InputError, RunError

from . import Progress, WorkerDied
from .forks import Fork

READY = b"poolbench child process is ready\n"
POLL_SECONDS = 0.2


def start_python(python: str, arguments: list[str], **options: Any) -> subprocess.Popen[bytes]:
    # With -P, neither the working folder nor a script's folder can shadow a module.
    return subprocess.Popen(
        [python, "-P", *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options
    )


class Child:
    """A process that runs `serve`."""

    def __init__(self, process: subprocess.Popen[bytes] | Fork) -> None:
        self.process = process
        assert self.process.stdin
        self._requests = self.process.stdin
        self._messages: SimpleQueue[int | bytes] = SimpleQueue()
        threading.Thread(target=self._read, args=(self.process.stdout,), daemon=True).start()

    def _read(self, pipe: IO[bytes]) -> None:
        with pipe, suppress(EOFError, pickle.UnpicklingError):
            while (line := pipe.readline()) and not line.endswith(READY):
                sys.stderr.write(line.decode(errors="replace"))  # printed while Python started
            while True:
                self._messages.put(pickle.load(pipe))

    @property
    def has_ended(self) -> bool:
        return self.process.poll() is not None

    def run(
        self,
        task: bytes,
        progress: Progress = lambda _: None,
        cancelled: Callable[[], bool] = lambda: False,
    ) -> bytes:
        """Run a pickled function, and return the reply for `unpack`."""
        with suppress(OSError, ValueError):  # the child is dead, which the loop will find
            pickle.dump(task, self._requests)
            self._requests.flush()
        while not cancelled():
            try:
                message = self._messages.get(timeout=POLL_SECONDS)
            except Empty:
                # The pipe's end is no sign of death, since the child's own forks keep it open.
                if self.has_ended:
                    break
            else:
                if isinstance(message, bytes):
                    return message
                progress(message)
        if (status := self.end()) < 0:
            raise WorkerDied(f"was killed by signal {-status} ({signal.strsignal(-status)})")
        raise WorkerDied(f"exited with status {status}")

    def end(self) -> int:
        self.process.kill()
        with suppress(OSError):
            self._requests.close()
        return self.process.wait()


def unpack(reply: bytes) -> Any:
    """Return the task's result, or raise its error."""
    result, error = pickle.loads(reply)
    if error:
        raise error
    return result


def serve(argument: object = None) -> None:
    """Call each task with `argument`, or else with a `Progress`, until the parent ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    faulthandler.enable(all_threads=False)  # shows the line at which a plugin crashed
    # The pipes move to other descriptors, so that a task reads nothing and prints to stderr.
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr

    def send(message: int | bytes) -> None:
        outgoing.write(pickle.dumps(message))
        outgoing.flush()

    outgoing.write(READY)
    argument = argument or (lambda done: send(int(done)))
    tasks: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_read_tasks, args=(incoming, tasks), daemon=True).start()
    while True:
        try:
            reply = cloudpickle.dumps((pickle.loads(tasks.get())(argument), None))
        except (InputError, RunError, OSError) as error:
            reply = cloudpickle.dumps((None, error))
        except Exception:  # sent as text, since the parent may be unable to unpickle it
            reply = pickle.dumps((None, RunError(traceback.format_exc())))
        sys.stderr.flush()
        send(reply)


def _read_tasks(pipe: IO[bytes], tasks: SimpleQueue[bytes]) -> None:
    try:
        while True:
            tasks.put(pickle.load(pipe))
    finally:  # the pipe closes when the parent ends, even by `kill -9`
        os._exit(0)


if __name__ == "__main__":
    serve()
