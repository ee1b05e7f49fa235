"""What this machine offers, and the settings under which a process uses it well.

Nothing here imports torch, since some settings must be made before it loads.
"""

import ctypes
import gc
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

KEPT_HEAP = {
    # Whether glibc returns a step's temporaries to the system depends on earlier allocations, and
    # the page faults can triple a layer's time. So it keeps them all, in huge pages.
    "MALLOC_TRIM_THRESHOLD_": str(2**32),
    "MALLOC_MMAP_MAX_": "0",
    # Its caches of small blocks would split the freed large ones, and double the memory needed.
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0",
}
# An idle OpenMP thread spins for milliseconds by default, which delays the other processes.
SHORT_SPINS = {"GOMP_SPINCOUNT": "10000", "KMP_BLOCKTIME": "1"}
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h
CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def keep_some_heap() -> None:
    """Keep up to 256 MiB of freed memory, in a process that began without `KEPT_HEAP`."""
    if platform.libc_ver()[0] == "glibc" and "MALLOC_TRIM_THRESHOLD_" not in os.environ:
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 256 * 2**20)
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 32 * 2**20)


@contextmanager
def importing_quickly() -> Iterator[None]:
    """For a process of our own. The garbage collector would walk PyTorch's modules many times."""
    is_first = "torch" not in sys.modules
    gc.disable()
    try:
        yield
    finally:
        if is_first:
            gc.freeze()
        gc.enable()


def usable_cores() -> int:
    """Within this process's CPU affinity and its container's quota."""
    import joblib

    return int(joblib.cpu_count())


def total_memory() -> int:
    """In bytes, within the limits of this process's container or Slurm job."""
    import psutil

    limits = [psutil.virtual_memory().total]
    lines = OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []
    for group in {Path(line.split(":", 2)[2].lstrip("/")) for line in lines}:
        for folder in (group, *group.parents):
            for name in ("{}/memory.max", "memory/{}/memory.limit_in_bytes"):  # versions 2 and 1
                with suppress(OSError, ValueError):  # no such file, or no limit in it
                    limits.append(int((CGROUPS / name.format(folder)).read_text()))
    return int(min(limits))


def free_memory() -> int:
    import psutil

    return int(min(psutil.virtual_memory().available, total_memory()))
