"""What every call of the API does around its work."""

import functools
import random
import reprlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, Literal, Protocol, cast, overload

import numpy as np
import torch

from ..config.loading import read_pipe
from ..data.sources import forget_datasets
from ..errors import keywords_in_errors
from ..executors.forks import SERVER
from ..plugins.loading import temporary_registrations
from ..results.base import StoredModel
from .plan import Plan

# How the result was asked for, which reports show. The command line sets it to itself.
COMMAND: ContextVar[str] = ContextVar("command", default="")


class Command[**Arguments, Result](Protocol):
    @overload
    def __call__(self, *args: Any, dry_run: Literal[True], **kwargs: Any) -> Plan: ...
    @overload
    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result: ...


def command[**Arguments, Result](
    function: Callable[Arguments, Result | Plan],
) -> Command[Arguments, Result]:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Result | Plan:
        show = reprlib.Repr()
        show.maxstring = show.maxother = show.maxlist = show.maxdict = 200
        shown = [*map(show.repr, args), *(f"{k}={show.repr(v)}" for k, v in kwargs.items())]
        from_python = not COMMAND.get()
        token = COMMAND.set(COMMAND.get() or f"poolbench.{function.__name__}({', '.join(shown)})")
        try:
            wording = keywords_in_errors(singular=function.__name__ == "train")
            with wording if from_python else nullcontext(), isolated():
                forget_datasets()  # their files may have changed since the last call
                read_pipe.cache_clear()
                result = function(*args, **kwargs)
            # From Python, the working folder may change while the result is in use.
            if isinstance(result, StoredModel) and result.path and from_python:
                return result.model_copy(update={"path": result.path.absolute()})
            return result
        finally:
            COMMAND.reset(token)
            SERVER.stop()  # the next call may have another environment

    return cast(Command[Arguments, Result], call)


@contextmanager
def isolated() -> Iterator[None]:
    """Work with PyTorch's defaults, and leave the caller's global state as it was."""
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    flags = cudnn.benchmark, cudnn.deterministic, cudnn.allow_tf32, matmul.allow_tf32
    threads, dtype = torch.get_num_threads(), torch.get_default_dtype()
    states = random.getstate(), np.random.get_state()
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    gpu = torch.cuda.current_device() if gpus else -1
    try:
        torch.set_default_dtype(torch.float32)
        with (
            torch.random.fork_rng(gpus),
            torch.cuda.device(gpu),
            torch.inference_mode(False),
            torch.enable_grad(),
            temporary_registrations(),
        ):
            yield
    finally:
        cudnn.benchmark, cudnn.deterministic, cudnn.allow_tf32, matmul.allow_tf32 = flags
        torch.set_num_threads(threads)
        torch.set_default_dtype(dtype)
        random.setstate(states[0])
        np.random.set_state(states[1])
