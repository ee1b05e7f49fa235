"""Keeping PyTorch's threads on separate cores, on Linux.

A process that wakes for a short turn often gets two threads on one core. They then wait for each
other, and a small layer takes up to ten times as long.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_main_thread_cores: set[int] = set()


def separate_cores(threads: int) -> dict[str, str]:
    """The environment in which OpenMP gives each thread its own share of the cores."""
    if sys.platform != "linux" or threads == 1:
        return {}
    cores = [*map(str, sorted(os.sched_getaffinity(0)))]
    shares = (",".join(cores[first::threads]) for first in range(min(threads, len(cores))))
    return {"OMP_PROC_BIND": "close", "OMP_PLACES": ",".join(f"{{{s}}}" for s in shares)}


@contextmanager
def freeing_main_thread() -> Iterator[None]:
    """For the import of PyTorch, early in which OpenMP pins the main thread.

    Both sides would then load on the same core, and a layer's own threads would inherit it. So the
    next import frees the thread, and it is pinned again only while it times.
    """
    if sys.platform != "linux":
        yield
        return
    every_core = os.sched_getaffinity(0)

    class OnImport:
        def find_spec(self, *_: object) -> None:
            if (cores := os.sched_getaffinity(0)) != every_core:
                _main_thread_cores.update(cores)
                os.sched_setaffinity(0, every_core)

    sys.meta_path.insert(0, finder := OnImport())
    yield
    sys.meta_path.remove(finder)


@contextmanager
def main_thread_pinned() -> Iterator[None]:
    if sys.platform != "linux" or not _main_thread_cores:
        yield
        return
    every_core = os.sched_getaffinity(0)

    def free_new_thread(*_: object) -> None:
        sys.setprofile(None)
        os.sched_setaffinity(0, every_core)

    threading.setprofile(free_new_thread)  # which a thread that a call starts runs first
    os.sched_setaffinity(0, _main_thread_cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, every_core)
