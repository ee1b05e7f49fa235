"""What a timing process does on request.

With `--against`, an absolute import of `poolbench` gives the other interpreter's, and a relative
import gives the caller's. Arguments and results are therefore plain data.
"""

import platform
import sys
import sysconfig
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from types import ModuleType

import torch
from torch import Tensor

import poolbench
from poolbench.pooling.registry import POOLS

from ..devices import prepare
from ..executors.child import serve
from .bursts import InputSpec, make_input, time_burst
from .clocks import Call, time_calls
from .peak_memory import peak_bytes
from .pinning import main_thread_pinned
from .workloads import Work, Workload, build_workload

STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()
COMPILERS = ("numba", "triton")


class Timer:
    """Each public method is a request that the parent can make."""

    def __init__(self) -> None:
        self.workloads: dict[str, tuple[Workload, Work]] = {}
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

    def add(self, name: str, work: Work) -> None:
        """Build a workload, and call it once so that it compiles."""
        prepare(str(self.device), work["precision"])
        self.workloads[name] = build_workload(work, self._input(work["input"])), work
        self._call(name)()

    def time(self, name: str, clock: str | None, count: int | None) -> list[int]:
        """The nanoseconds of `count` calls, or else of a burst."""
        call, x = self._call(name), self._input(self.workloads[name][1]["input"])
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
            known = any(map(file.resolve().is_relative_to, [STANDARD_LIBRARY, package.resolve()]))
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
        workload, work = self.workloads[name]
        prepare(str(self.device), work["precision"])
        return workload(self._input(work["input"]))

    def _input(self, spec: InputSpec) -> Tensor:
        if spec not in self.inputs:
            self.inputs.clear()  # only one input is in memory at a time
            self.inputs[spec] = make_input(*spec, self.device)
        return self.inputs[spec]


def serve_timer() -> None:
    serve(Timer())


def _load_plugin(path: Path) -> None:
    # Its own neighbours must come before the new plugin's, which may be on the path too.
    sys.path[:0] = [str(STANDARD_LIBRARY), str(path.parent)]
    module = ModuleType(f"poolbench_old_plugin_{len(sys.modules)}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
