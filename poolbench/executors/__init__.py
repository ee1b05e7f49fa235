"""Where a task runs: in this process, in child processes, or on a Dask cluster.

Dask's workers import this package, so nothing in it imports torch.
"""

from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

Progress = Callable[[int], None]
type Task[Result] = Callable[[Progress], Result]


class WorkerDied(Exception):
    """The task's process ended early. The message says how, as in "exited with status 1"."""


class Executor:
    """The interface of all executors. This one runs each task at once, on the calling thread."""

    def submit[Result](
        self, task: Task[Result], progress: Progress = lambda _: None
    ) -> Future[Result]:
        """Call `task(progress)` somewhere. `progress` runs in this process, on any thread."""
        future: Future[Result] = Future()
        try:
            future.set_result(task(progress))
        except Exception as error:
            future.set_exception(error)
        return future

    def require_shared(self, folder: Path) -> None:
        """Until `stop`, a task raises InputError if its worker does not see this same folder."""

    def why_waiting(self) -> str | None:
        """A message for the user if no task can start now."""
        return None

    def stop(self) -> None:
        """Cancel all tasks and end all child processes. A later `submit` starts new ones."""
