"""Where a study trains: the executor and the devices that `jobs` and `scheduler` ask for."""

import logging
import os
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from numbers import Integral

import torch

from ..data.cache import cache_folder
from ..devices import choose_device, count_gpus, take_gpu
from ..errors import InputError, RunError
from ..executors import Executor, WorkerDied
from ..executors.forks import CAN_FORK
from ..executors.processes import ProcessExecutor, Setup, serialize
from ..machine import KEPT_HEAP, free_memory, total_memory, usable_cores

WAIT_SECONDS = 5  # before asking the executor why no task ends
USABLE_MEMORY = 0.8  # the share that the runs may take
# The share of all memory that decides the threads. With more, the cores would idle whenever
# another program takes some, since fewer runs would then fit than the threads were divided for.
USUALLY_FREE = 0.5
MAX_COUNT = 1024  # of jobs, and of threads


@dataclass(frozen=True)
class RunNeeds:
    memory: int = 1  # in bytes
    threads: int = MAX_COUNT  # the most that it gains from


@dataclass(frozen=True)
class Placement:
    executor: Executor
    device: str  # that trains
    own_device: str  # of this machine, which validates the pools and times them
    threads: int  # of each run
    runs_at_once: int | None = None  # None if the runs train in this process
    gpus: int | None = None  # that the child processes on this machine share
    scheduler: str | None = None
    dask_workers: int | None = None


@contextmanager
def place(
    jobs: int | None,
    scheduler: str | None,
    device: str,
    threads: int | None,
    say: Callable[[str], None],
) -> Iterator[Placement]:
    """The cluster, or else this process, which `share_machine` may replace with workers."""
    jobs, threads = checked_count("--jobs", jobs), checked_count("--threads", threads)
    if scheduler is not None:
        if jobs:
            raise InputError(
                "--jobs: with --scheduler, each worker trains as many runs at once as its "
                "--nthreads. Drop one of the two."
            )
        with _on_dask(scheduler, device, threads or 1, say) as placement:
            yield placement
        return
    device = choose_device(device)
    yield Placement(Executor(), device, device, threads or torch.get_num_threads())


def share_machine(
    place: Placement, jobs: int | None, threads: int | None, runs: int, needs: RunNeeds
) -> Placement:
    """Divide this machine among a study's `runs`, which count those that are finished too.

    A run's threads decide its last digits. So they depend on the study and the machine alone,
    unless the user gives both `jobs` and `threads`.
    """
    if place.scheduler or not runs or (place.device != "cpu" and not jobs):
        return place
    cores = threads or min(place.threads, usable_cores())
    fitting, fitting_now = (
        max(1, int(USABLE_MEMORY * memory) // needs.memory)
        for memory in (USUALLY_FREE * total_memory(), free_memory())
    )
    is_users_split = jobs and (threads or place.device != "cpu")
    if jobs and is_users_split:
        each = max(1, cores // jobs)
    else:
        each = max(1, min(cores // min(runs, fitting), threads or needs.threads))
    at_once = jobs or min(runs, cores // each, fitting_now)
    if not jobs and at_once == 1:
        return replace(place, threads=each)
    gpus = {"cpu": None, "cuda": min(at_once, count_gpus())}.get(place.device, 1)
    setup = replace(worker_setup(place.device, each), forked=CAN_FORK and place.device == "cpu")
    executor = ProcessExecutor(at_once, setup)
    return replace(place, executor=executor, threads=each, runs_at_once=at_once, gpus=gpus)


@contextmanager
def training_threads(place: Placement) -> Iterator[None]:
    """For steps that run in this process, whose own threads time the layers afterwards."""
    before = torch.get_num_threads()
    torch.set_num_threads(place.threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def checked_count(option: str, value: int | None) -> int | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= value <= MAX_COUNT:
        raise InputError(f"{option} is {value!r}. Give a whole number from 1 to {MAX_COUNT}.")
    return int(value)


@contextmanager
def _on_dask(
    address: str, device: str, threads: int, say: Callable[[str], None]
) -> Iterator[Placement]:
    if not address.strip():  # as from a shell variable that is not set
        raise InputError("--scheduler: the address is empty. Give one such as tcp://HOST:8786.")
    if not find_spec("distributed"):
        raise InputError("--scheduler needs Dask. In poolbench's clone: pip install '.[cluster]'")
    with _logging_restored("bokeh", "tornado", "tornado.application"):  # which Dask reconfigures
        from ..executors.dask import connect

    say(f"Asking {address} for its workers.")
    with connect(address, worker_setup(device, threads)) as executor:
        gpus = 0 if device == "cpu" else _gpus_of_first_free_worker(executor, address)
        device = choose_device(device, gpus=gpus)
        local_device = "cpu" if device == "cpu" else choose_device("auto")
        slots = executor.threads_of_workers()
        yield Placement(
            executor, device, local_device, threads, sum(slots), None, address, len(slots)
        )


@contextmanager
def _logging_restored(*names: str) -> Iterator[None]:
    saved = [(x, x.level, x.propagate, x.handlers[:]) for x in map(logging.getLogger, names)]
    yield
    for logger, level, propagate, handlers in saved:
        logger.setLevel(level)
        logger.propagate, logger.handlers = propagate, handlers


def _gpus_of_first_free_worker(executor: Executor, address: str) -> int:
    future = executor.submit(lambda _: count_gpus())
    while not wait([future], WAIT_SECONDS).done:
        if executor.why_waiting():
            raise InputError(f"--scheduler {address}: its workers left. See their logs.")
    try:
        return future.result()
    except WorkerDied as death:
        raise RunError(f"--scheduler: a worker {death} as it began. See its log.") from None


def worker_setup(device: str, threads: int) -> Setup:
    # These also replace the MALLOC_TRIM_THRESHOLD_ of Dask's nanny, which slows training.
    environment = {name: os.environ.get(name, value) for name, value in KEPT_HEAP.items()}
    environment |= {"POOLBENCH_CACHE": str(cache_folder()), "OMP_NUM_THREADS": str(threads)}
    return Setup(serialize(partial(_initialize_worker, device, threads)), environment)


def _initialize_worker(device: str, threads: int, slot: int) -> None:
    torch.set_num_threads(threads)
    take_gpu(device, slot)
