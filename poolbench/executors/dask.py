"""The workers of a Dask scheduler, which share a file system with the calling process.

A Dask worker passes each task to a child process that serves one command only. The worker
itself would keep an earlier command's modules, and its threads share their random generators.
"""

import logging
import pickle
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import dask.config
from dask.utils import parse_timedelta
from distributed import Client, KilledWorker, Status, get_worker

from .. import __version__
from ..errors import InputError, RunError
from ..storage import partial_path
from . import Executor, Progress, Task, WorkerDied
from .child import unpack
from .processes import ChildPool, Setup, serialize

_pools: dict[str, ChildPool] = {}  # on a Dask worker, by the id of the executor that uses each


def _run_on_worker(
    executor_id: str, setup: Setup, markers: list[Path], number: int, task: bytes
) -> tuple[str, bytes]:
    worker = get_worker()
    state = worker.state.tasks[worker.get_current_task()]
    try:
        for marker in markers:
            if not marker.exists():
                raise InputError(
                    f"The worker does not see this command's {marker.parent}. Choose an --out "
                    "on a file system that all workers share, under the same path."
                )
        reply = _pools.setdefault(executor_id, ChildPool(setup)).run(
            task,
            lambda value: worker.log_event(executor_id, (number, value)),
            # Dask cannot stop a task that has begun, when its command or scheduler is killed.
            cancelled=lambda: state.state != "executing" or worker.status == Status.closing,
        )
    except (InputError, RunError, OSError, WorkerDied) as error:
        reply = pickle.dumps((None, error))
    return worker.address, reply


def _stop_on_worker(executor_id: str) -> None:
    if pool := _pools.pop(executor_id, None):
        pool.close()


def _imported_late(function: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
    """A call that imports poolbench only as it runs: a failure on arrival kills a Dask worker."""
    pickled = pickle.dumps(partial(function, *arguments))

    def poolbench() -> Any:  # the name that the dashboard shows
        return pickle.loads(pickled)()

    return poolbench


class DaskExecutor(Executor):
    """Runs as many tasks at once as the scheduler's workers have threads."""

    def __init__(self, client: Client, address: str, setup: Setup) -> None:
        self._client, self._address, self._setup = client, address, setup
        self._id = uuid.uuid4().hex
        self._tasks = client.get_executor(pure=False)
        self._markers: list[Path] = []  # new files, which a worker must find
        self._progress: list[Progress] = []  # of each task
        client.subscribe_topic(self._id, lambda event: self._progress[event[1][0]](event[1][1]))

    def threads_of_workers(self) -> list[int]:
        return list(self._client.nthreads().values())

    def submit[Result](
        self, task: Task[Result], progress: Progress = lambda _: None
    ) -> Future[Result]:
        future: Future[Result] = Future()

        def finish(done: Future[tuple[str, bytes]]) -> None:
            try:
                future.set_result(self._result(done))
            except Exception as error:
                future.set_exception(error)

        arguments = self._id, self._setup, self._markers, len(self._progress), serialize(task)
        self._progress.append(progress)
        self._tasks.submit(_imported_late(_run_on_worker, *arguments)).add_done_callback(finish)
        return future

    def _result(self, done: Future[tuple[str, bytes]]) -> Any:
        try:
            worker, reply = done.result()
        except KilledWorker:
            raise WorkerDied("was lost with its Dask worker") from None
        except CancelledError:
            raise RunError(
                f"The scheduler {self._address} was lost, or has cancelled the runs. "
                "Repeat the command to go on from here."
            ) from None
        except Exception as error:  # most often, the worker could not import this module
            raise RunError(
                f"The cluster cannot start a run: {str(error).strip()}\n"
                f"Check that every worker has poolbench {__version__}."
            ) from None
        try:
            return unpack(reply)
        except (InputError, RunError) as error:
            raise type(error)(f"On {worker}: {error}") from None

    def require_shared(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._markers.append(partial_path(folder.absolute() / "shared"))
        self._markers[-1].touch()

    def why_waiting(self) -> str | None:
        if self._client.status != "running" or self.threads_of_workers():
            return None
        return f"{self._address} has no workers now. Waiting for one; Ctrl-C loses nothing."

    def stop(self) -> None:
        if self._client.status == "running":
            with suppress(OSError):  # the scheduler is lost, and its workers end with it
                self._tasks.shutdown(wait=False)
                self._client.run(_imported_late(_stop_on_worker, self._id), on_error="ignore")
            self._tasks = self._client.get_executor(pure=False)
        while self._markers:
            self._markers.pop().unlink(missing_ok=True)


@contextmanager
def connect(address: str, setup: Setup) -> Iterator[DaskExecutor]:
    """Waits for the scheduler, and then for a worker, as long as Dask waits to connect."""
    timeout = parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
    with ExitStack() as stack:
        # The client logs long tracebacks for what the messages here say in a line.
        logger = logging.getLogger("distributed.client")
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        try:
            client = stack.enter_context(Client(address, timeout=timeout, set_as_default=False))
        except (OSError, ValueError, TypeError) as error:
            raise InputError(
                f"--scheduler {address}: {str(error).rstrip('.')}. Give the address that a running "
                "Dask scheduler prints, such as tcp://HOST:8786."
            ) from None
        try:
            client.wait_for_workers(1, timeout=timeout)
        except TimeoutError:
            raise InputError(
                f"--scheduler {address}: no worker has come in {timeout:g} s. Start one with "
                f"`dask worker {address}`, or wait for the queue, and repeat the command."
            ) from None
        executor = DaskExecutor(client, address, setup)
        stack.callback(executor.stop)
        yield executor
