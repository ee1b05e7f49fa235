"""Running the planned jobs through an executor."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, as_completed
from typing import Any, TypeVar

from ..training.folder import Run, RunFolder
from ..training.run import Job, OnEpoch, execute

Result = TypeVar("Result")


class InlineExecutor(Executor):
    """Runs each job at once on the calling thread, where Ctrl-C reaches it."""

    def submit(self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        future: Future[Result] = Future()
        future.set_result(fn(*args, **kwargs))
        return future


def run_jobs(jobs: list[Job], executor: Executor, on_epoch: OnEpoch | None = None) -> Iterator[Run]:
    """Yield the runs as they end. One that fails is yielded too, and stops no other."""
    pending: dict[Future[Any], Job] = {}

    def collect(future: Future[Any]) -> Run:
        return Run(RunFolder(pending.pop(future).path), future.result())

    for job in jobs:
        pending[executor.submit(execute, job, on_epoch)] = job
        yield from [collect(future) for future in list(pending) if future.done()]
    yield from map(collect, as_completed(list(pending)))
