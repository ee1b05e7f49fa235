"""Triton's interpreter, made to notice memory errors that would only show on a GPU."""

from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import torch
from triton.runtime import interpreter

NOBODY, SEVERAL = -1, -2


class Buffer:
    """For each element of a kernel's argument, the program that touched it, and in which stage."""

    def __init__(self, tensor):
        self.start, self.itemsize, self.size = tensor.data_ptr(), tensor.itemsize, tensor.numel()
        self.reader, self.read_in, self.writer, self.written_in = np.full((4, self.size), NOBODY)

    def load(self, elements, program, stage):
        assert self._only(self.writer[elements], program), "reads what another program wrote"
        assert (self.written_in[elements] != stage).all(), "no barrier between store and load"
        alone = (self.reader[elements] == NOBODY) | (self.reader[elements] == program)
        self.reader[elements], self.read_in[elements] = np.where(alone, program, SEVERAL), stage

    def store(self, elements, program, stage):
        assert self._only(self.reader[elements], program), "overwrites what another program read"
        assert self._only(self.writer[elements], program), "two programs write one element"
        assert (self.read_in[elements] != stage).all(), "no barrier between load and store"
        assert (self.written_in[elements] != stage).all(), "no barrier between two stores"
        assert len(set(elements)) == len(elements), "two threads write one element"
        self.writer[elements], self.written_in[elements] = program, stage

    @staticmethod
    def _only(programs, program):
        return ((programs == NOBODY) | (programs == program)).all()


class Watcher:
    """Fails on an access out of bounds, or two that nothing orders and of which one is a store.

    It takes any two accesses to come from different threads. A stage ends at a barrier.
    """

    def __init__(self):
        self.buffers, self.stage = [], 0

    def launch(self, executor, *arguments, **constants):
        self.buffers = [Buffer(a) for a in arguments if isinstance(a, torch.Tensor)]

    def barrier(self, builder):
        self.stage += 1

    def load(self, builder, pointers, mask, *_):
        self._access(Buffer.load, pointers, mask, builder.grid_idx[0])

    def store(self, builder, pointers, values, mask, *_):
        self._access(Buffer.store, pointers, mask, builder.grid_idx[0])

    def _access(self, record, pointers, mask, program):
        addresses = pointers.data[np.broadcast_to(mask.data, pointers.data.shape).astype(bool)]
        if not addresses.size:
            return
        for buffer in self.buffers:
            elements = (addresses.astype(np.int64) - buffer.start) // buffer.itemsize
            if 0 <= elements.min() <= elements.max() < buffer.size:
                return record(buffer, elements, program, self.stage)
        raise AssertionError("access out of bounds")


def interpret(check, *arguments):
    """Call `check` under a `Watcher`, with fresh memory full of NaN or huge values."""
    torch.set_num_threads(1)
    torch.set_deterministic_debug_mode("error")
    watcher = Watcher()
    with ExitStack() as stack, np.errstate(all="ignore"):
        for owner, method, observer in [
            (interpreter.GridExecutor, "__call__", watcher.launch),
            (interpreter.InterpreterBuilder, "create_barrier", watcher.barrier),
            (interpreter.InterpreterBuilder, "create_masked_load", watcher.load),
            (interpreter.InterpreterBuilder, "create_masked_store", watcher.store),
        ]:
            observed = _preceded_by(observer, getattr(owner, method))
            stack.enter_context(patch.object(owner, method, observed))
        check("cpu", *arguments)


def _preceded_by(observer, method):
    def observed(*arguments, **keywords):
        observer(*arguments, **keywords)
        return method(*arguments, **keywords)

    return observed
