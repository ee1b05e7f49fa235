"""The timing process. It answers each pickled request on stdin with a line of JSON on stdout.

With `--against` this file runs beside a poolbench as old as 0.1.0. Of that one it may use only
`__version__` and `POOLS`, unless it times a padded layer or a network. Its relative imports may
need no package that 0.1.0 did not.
"""

import json
import os
import pickle
import platform
import sys
import sysconfig
import traceback
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from types import ModuleType
from typing import IO, Any

import torch
from torch import Tensor

import poolbench
from poolbench.pooling.registry import POOLS

from ..devices import prepare
from ..errors import RunError
from .bursts import Workload, layer_workload, make_input, network_workload, time_burst
from .clocks import Call, time_calls
from .peak_memory import peak_bytes
from .pinning import main_thread_pinned

STANDARD_LIBRARY = sysconfig.get_path("stdlib")
COMPILERS = ("numba", "triton")

InputSpec = tuple[tuple[int, ...], str, str]  # the shape, dtype and layout


class Timer:
    """Each public method is a request that the parent can make."""

    def __init__(self) -> None:
        self.workloads: dict[str, tuple[Workload, InputSpec, str]] = {}
        self.inputs: dict[InputSpec, Tensor] = {}

    def start(
        self, device: str, threads: int, files: list[str], load: Callable[[], None] | None
    ) -> dict[str, bool]:
        """Load the plugins, by `load` or else from `files`. Says by pool if it is a plugin's."""
        self.device = prepare(device)
        torch.set_num_threads(threads)
        torch.manual_seed(0)
        self.plugins, self.loaded_before = [*map(Path, files)], set(sys.modules)
        built_in = dict(POOLS)
        if load:
            load()
        else:
            for file in self.plugins:
                _load_plugin(file)
        return {name: entry is not built_in.get(name) for name, entry in POOLS.items()}

    def check(self, spec: InputSpec, check: Callable[[Tensor], None]) -> None:
        check(self._input(spec))

    def add(
        self, name: str, spec: InputSpec, precision: str, build: Callable[[Tensor], Workload]
    ) -> None:
        """Build a workload, and call it once so that it compiles."""
        prepare(str(self.device), precision)
        self.workloads[name] = build(self._input(spec)), spec, precision
        self._call(name)()

    def add_registered_layer(
        self,
        name: str,
        spec: InputSpec,
        passes: str,
        pool: str,
        sizes: tuple[Any, Any, Any, bool],
        options: dict[str, Any],
    ) -> None:
        """As `add`, for a layer of this interpreter's registry."""
        channels, (kernel, stride, padding, ceil_mode) = spec[0][1], sizes
        if padding or ceil_mode:  # which fails before 0.3.0, and the case then counts as new
            padded = {"padding": padding, "ceil_mode": ceil_mode}
            layer = poolbench.create_pool(pool, channels, kernel, stride, **padded, **options)
        else:
            layer = POOLS[pool].build(channels, kernel, stride, **options)
        self.add(name, spec, "fp32", lambda x: layer_workload(layer, x, passes))

    def add_registered_network(
        self, name: str, spec: InputSpec, passes: str, precision: str, classes: int, settings: str
    ) -> None:
        """As `add`, for a network that this interpreter's poolbench builds."""
        if poolbench.__version__.startswith(("0.1.", "0.2.")):
            raise RunError("a network needs poolbench 0.3.0 or later on both sides")
        from poolbench.timing.workloads import registered_network

        network, how = registered_network(settings), (passes, spec[2], precision, classes)
        self.add(name, spec, precision, lambda x: network_workload(network, x, *how))

    def time(self, name: str, clock: str | None, count: int | None) -> list[int]:
        """The nanoseconds of `count` calls, or else of a burst."""
        call, x = self._call(name), self._input(self.workloads[name][1])
        if count:
            with main_thread_pinned():
                seconds = time_calls(call, count, self.device, clock)
        else:
            seconds = time_burst(call, self.device, clock, x.nbytes)
        return [max(1, round(taken * 1e9)) for taken in seconds]

    def peak_bytes(self, name: str) -> int | None:
        return peak_bytes(self._call(name), self.device)

    def describe(self) -> dict[str, object]:
        """The versions, and the layers' source files, apart from those of installed packages."""
        package = Path(poolbench.__file__).parent
        files = {
            f.relative_to(package.parent).as_posix(): f for f in package.glob("pooling/**/*.py")
        }
        for name in sys.modules.keys() - self.loaded_before:
            file = Path(getattr(sys.modules[name], "__dict__", {}).get("__file__") or "")
            installed = {"site-packages", "dist-packages"} & {*file.parts}
            known = file.is_relative_to(STANDARD_LIBRARY) or file.is_relative_to(package)
            if file.is_file() and not installed and not known and file not in self.plugins:
                files[f"module {name}"] = file
        files |= {file.name: file for file in self.plugins}
        kernels = {name: getattr(sys.modules.get(name), "__version__", None) for name in COMPILERS}
        return {
            "poolbench": poolbench.__version__,
            "python": platform.python_version(),
            "torch": str(torch.__version__),
            **kernels,
            "files": {name: sha256(files[name].read_bytes()).hexdigest() for name in sorted(files)},
        }

    def _call(self, name: str) -> Call:
        workload, spec, precision = self.workloads[name]
        prepare(str(self.device), precision)
        return workload(self._input(spec))

    def _input(self, spec: InputSpec) -> Tensor:
        if spec not in self.inputs:
            self.inputs.clear()  # only one input is in memory at a time
            self.inputs[spec] = make_input(*spec, self.device)
        return self.inputs[spec]


def _load_plugin(path: Path) -> None:
    # Its own neighbours must come before the new plugin's, which may be on the path too.
    sys.path[:0] = [STANDARD_LIBRARY, str(path.parent)]
    module = ModuleType(f"poolbench_old_plugin_{len(sys.modules)}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(path.read_bytes(), path, "exec"), module.__dict__)


def answer(timer: Timer, request: bytes) -> dict[str, Any]:
    try:
        method, arguments = pickle.loads(request)
        return {"value": getattr(timer, method)(*arguments)}
    except Exception as error:
        # poolbench's own errors are written for users. By name, as two packages are loaded.
        is_ours = type(error).__name__ in ("InputError", "RunError")
        return {"error": str(error) if is_ours else traceback.format_exc()}


def _receive(pipe: IO[bytes], requests: SimpleQueue[bytes]) -> None:
    """The pipe closes however the parent ends, and this process then ends too, even in a call."""
    with suppress(Exception):
        while True:
            requests.put(pickle.load(pipe))
    os._exit(0)


def main() -> None:
    # Whatever a plugin prints or reads must not mix with the requests and answers.
    pipe, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    timer, requests = Timer(), SimpleQueue[bytes]()
    Thread(target=_receive, args=(pipe, requests), daemon=True).start()
    while True:
        print(json.dumps(answer(timer, requests.get())), file=answers, flush=True)
