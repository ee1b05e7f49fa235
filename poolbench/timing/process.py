"""The parent's side of a timing process."""

import os
import pickle
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import Any, Self

import torch

from ..config.pool_list import parse_pools
from ..errors import InputError, RunError
from ..executors import WorkerDied
from ..executors.child import Child, start_python, unpack
from ..executors.forks import Fork
from ..machine import KEPT_HEAP, SHORT_SPINS
from ..models.pool_validation import check_against_reference
from ..plugins import Plugins, reload_plugins
from ..results.gate import GateSide
from ..storage import digest
from .cases import Case
from .child import serve_timer
from .memory import ADVICE, is_out_of_memory, out_of_memory
from .pinning import separate_cores
from .workloads import Work

KILLED = -9  # how Linux ends a process when the machine runs out of memory


class ChildError(RunError):
    """A timing process failed for a reason other than memory."""

    def __init__(self, doing: str, cause: str) -> None:
        super().__init__(f"Timing failed while {doing}.\n{cause}")
        self.last_line = cause.strip().rpartition("\n")[2]


@dataclass
class Samples:
    """One case's times in one process."""

    bursts: list[list[int]] = field(default_factory=list)  # in nanoseconds, a list for each turn
    peak_bytes: int | None = None

    @property
    def nanoseconds(self) -> list[int]:
        return [taken for burst in self.bursts for taken in burst]


class TimingProcess:
    """A fresh process that times cases on request, until its `with` block ends.

    Unless `interpreter` names another Python, it imports from the caller's `sys.path`, apart from
    the `hidden` folders. If it is `pinned`, PyTorch's threads keep to separate cores.

    One that is `forked` starts at once, but has the same addresses of code and the same hash seed
    as the other forks. So it never serves a gate, which could take their effect for a change.
    """

    def __init__(
        self,
        interpreter: str | None = None,
        hidden: Sequence[Path] = (),
        pinned: bool = False,
        forked: bool = False,
    ) -> None:
        self.samples: dict[str, Samples] = {}  # by case id
        cores = separate_cores(torch.get_num_threads()) if pinned else {}
        environment = KEPT_HEAP | SHORT_SPINS | cores | os.environ
        environment.pop("PYTHONPATH", None)  # which would give another interpreter our code
        if interpreter is None:
            path = [Path(folder).resolve() for folder in sys.path]
            environment["PYTHONPATH"] = os.pathsep.join(str(f) for f in path if f not in hidden)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  (__exit__ closes it)
        if forked:
            self._child = Child(Fork(serve_timer, environment, Path.cwd(), self._log.fileno()))
        else:
            script = str(Path(__file__).with_name("start_child.py"))
            python = interpreter or sys.executable
            self._child = Child(start_python(python, [script], env=environment, stderr=self._log))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._child.end()
        self._log.close()

    def start(self, device: str, plugins: Plugins | Sequence[str]) -> dict[str, bool]:
        """Load the caller's plugins, or other plugin files. Says by pool if it is a plugin's."""
        files, load = plugins, None
        if isinstance(plugins, Plugins):
            files, load = plugins.paths, partial(reload_plugins, plugins)
        threads = torch.get_num_threads()
        return dict(self._ask("loading PyTorch and plugins", "start", device, threads, files, load))

    def check(self, case: Case) -> None:
        """Compare a layer's outputs and gradients with its reference's, once for all its cases."""
        if case.kind == "layer" and case.passes == "forward" and case.clock in (None, "device"):
            check = partial(check_against_reference, case.pool)
            self._ask(f"checking {case.id}", "check", case.input, check)

    def add(self, case: Case, with_own_defaults: bool = False) -> None:
        """`with_own_defaults` sends only what was asked for, as a changed default is a change."""
        work = Work(
            kind=case.kind,
            input=case.input,
            passes=case.passes,
            precision=case.dtype if case.model else "fp32",
            name=case.pool.name,
            windows=tuple(case.pool.windows),
            options=case.pool.options,
            model=case.model,
            pool=case.pool,
            classes=case.classes or 0,
        )
        if with_own_defaults:
            [asked] = parse_pools(case.pool.label, "pools")
            work["options"] = {k: v for k, v in asked.options.items() if k in case.pool.options}
            work["model"] = case.model and case.model.model_dump(mode="json", exclude_defaults=True)
            work["pool"] = case.pool.label
        self._ask_about(case, "add", work)
        self.samples[case.id] = Samples()

    def time(self, case: Case, count: int | None = None) -> None:
        """Add `count` calls to the case's samples, or else a burst."""
        self.samples[case.id].bursts.append(self._ask_about(case, "time", case.clock, count))

    def try_out(self, case: Case) -> list[int]:
        """The nanoseconds of a few calls, which are not kept as samples."""
        return list(self._ask_about(case, "time", case.clock, 2 if case.is_small else 1))

    def measure_memory(self, case: Case) -> None:
        self.samples[case.id].peak_bytes = self._ask_about(case, "peak_bytes")

    def describe(self) -> GateSide:
        side = self._ask("reading its source files", "describe")
        return GateSide(**side, source=digest(sorted(side["files"].values())))

    def _ask_about(self, case: Case, method: str, *arguments: object) -> Any:
        return self._ask(f"running {case.id}", method, case.id, *arguments)

    def _ask(self, doing: str, method: str, *arguments: object) -> Any:
        try:
            return unpack(self._child.run(pickle.dumps(methodcaller(method, *arguments))))
        except (InputError, RunError, OSError) as error:
            cause = str(error)
        except WorkerDied as death:
            self._log.seek(0)
            # After a crash, Python lists its hundreds of extension modules.
            log = self._log.read().decode(errors="replace").partition("\nExtension modules:")[0]
            cause = f"The process {death}.\n{log.strip()[-4000:]}"
        if is_out_of_memory(cause):
            raise out_of_memory(doing)
        if self._child.process.returncode == KILLED:
            raise RunError(
                f"The timing process was killed while {doing}, most likely because memory ran "
                f"out. {ADVICE}"
            )
        raise ChildError(doing, cause)
