"""Training the planned runs on an executor, and resuming those whose worker dies."""

import errno
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial

from ..devices import choose_device
from ..errors import InputError, RunError
from ..executors import Executor, Progress, WorkerDied
from ..machine import keep_some_heap
from ..plugins import reload_plugins
from ..results.run import Run
from ..storage import locked
from ..training.run import Job, execute, record_failure
from .placement import WAIT_SECONDS
from .plan import Step

MAX_DEATHS = 3  # of a run's workers, with no epoch finished in between
_DISK_FULL = tuple(f"OSError: [Errno {code}]" for code in (errno.ENOSPC, errno.EDQUOT))


def train(job: Job, on_epoch: Progress) -> None:
    """The task that a worker runs. Its outcome is in the run's folder."""
    choose_device(job.spec.device)  # a Dask worker may lack the GPU that the first one had
    keep_some_heap()
    reload_plugins(job.plugins)
    run = execute(job, lambda _, epoch: on_epoch(epoch.epoch))
    if (run.cause or "").startswith(_DISK_FULL):  # every other run would fail too
        raise RunError(f"{run.cause}. Make room, and repeat the command to go on from here.")


def run_steps(
    steps: list[Step],
    executor: Executor,
    advance: Callable[[int], None],
    on_end: Callable[[Run], None],
    say: Callable[[str], None],
    task_errors: dict[str, Exception],
) -> None:
    """Train each run to its end. One that fails stops no other. The caller stops the executor.

    `advance` is called with the number of epochs that have newly finished. In a suite, an error
    outside a run, as when its data has changed, goes into `task_errors` and stops no other task.
    """
    waiting, message = [step.job for step in steps], None
    pending: dict[Future[None], Job] = {}
    epochs = {step.job.path: step.epochs_done for step in steps}
    deaths = dict.fromkeys(epochs, 0)  # since the run's last finished epoch
    tasks, lock = {step.job.path: step.task for step in steps}, threading.Lock()

    def on_epoch(job: Job, epoch: int) -> None:
        with lock:
            if epoch > epochs[job.path]:
                advance(epoch - epochs[job.path])
                epochs[job.path], deaths[job.path] = epoch, 0

    def finish(future: Future[None], job: Job) -> None:
        try:
            future.result()
        except (InputError, RunError) as error:
            if not (task := tasks[job.path]) or str(error).startswith(_DISK_FULL):
                raise
            task_errors[task] = error
            return
        except WorkerDied as death:
            deaths[job.path] += 1
            if deaths[job.path] < MAX_DEATHS:
                say(f"{job.spec.title}: its worker {death}. The run will be resumed.")
                waiting.append(job)
                return
            record_failure(
                job,
                f"Its worker died {MAX_DEATHS} times in one epoch, and last {death}. "
                "If memory ran out, train fewer runs at once, or on smaller batches.",
            )
        on_epoch(job, job.spec.train.epochs)  # counts the epochs that the run did not need
        with locked(job.path):  # another command may be training it again
            run = Run.open(job.path)
        on_end(run)

    for folder in {job.path.parent for job in waiting}:
        executor.require_shared(folder)
    while waiting or pending:
        if waiting:
            job = waiting.pop(0)
            pending[executor.submit(partial(train, job), partial(on_epoch, job))] = job
        ended, _ = wait(pending, 0 if waiting else WAIT_SECONDS, FIRST_COMPLETED)
        for future in ended:
            finish(future, pending.pop(future))
        if not ended and not waiting:
            previous, message = message, executor.why_waiting()
            if message and message != previous:
                say(message)
