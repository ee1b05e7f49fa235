"""Cheaper first writes to large results."""

import ctypes
import mmap
import sys

from torch import Tensor

# glibc maps a block of this size afresh each time, and its page faults cost more than the kernel.
ALWAYS_FRESH_BYTES = 32 * 2**20


def ask_for_huge_pages(tensor: Tensor) -> None:
    if sys.platform == "linux" and tensor.nbytes >= ALWAYS_FRESH_BYTES:
        skipped = -tensor.data_ptr() % mmap.PAGESIZE
        start, size = tensor.data_ptr() + skipped, tensor.nbytes - skipped
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), mmap.MADV_HUGEPAGE)
