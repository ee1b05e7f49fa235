"""The parent's side of a timing process."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self

import torch

from ..config.pool_list import parse_pools
from ..errors import RunError
from ..machine import KEPT_HEAP
from ..models.pool_validation import check_against_reference
from ..plugins import Plugins, reload_plugins
from ..results.gate import GateSide
from ..storage import digest
from .cases import Case
from .memory import ADVICE, is_out_of_memory, out_of_memory
from .pinning import separate_cores
from .workloads import build_workload

# An idle OpenMP thread spins for milliseconds by default, which delays the other side of --against.
CHILD_ENVIRONMENT = KEPT_HEAP | {"GOMP_SPINCOUNT": "10000", "KMP_BLOCKTIME": "1"}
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
    """

    def __init__(
        self, interpreter: str | None = None, hidden: Sequence[Path] = (), pinned: bool = False
    ) -> None:
        self.samples: dict[str, Samples] = {}  # by case id
        cores = separate_cores(torch.get_num_threads()) if pinned else {}
        environment = CHILD_ENVIRONMENT | cores | os.environ
        environment.pop("PYTHONPATH", None)  # which would give another interpreter our code
        if interpreter is None:
            path = [Path(folder).resolve() for folder in sys.path]
            environment["PYTHONPATH"] = os.pathsep.join(str(f) for f in path if f not in hidden)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  (__exit__ closes it)
        # -P keeps the script's folder from shadowing modules.
        script = Path(__file__).with_name("start_child.py")
        self._child = subprocess.Popen(
            [interpreter or sys.executable, "-P", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=environment,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._child.kill()
        self._child.wait()
        for file in (self._child.stdin, self._child.stdout, self._log):
            with suppress(OSError):
                file.close()  # type: ignore[union-attr]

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

    def add(self, case: Case) -> None:
        self._add(case, "add", case.dtype, partial(build_workload, case))

    def add_registered(self, case: Case) -> None:
        """Add a case with only the options asked for, since a changed default is a change."""
        pool = case.pool
        if case.model:
            settings = {
                "model": case.model.model_dump(mode="json", exclude_defaults=True),
                "pool": pool.label,
                "kernel": pool.kernel,
                "stride": pool.stride,
                "image_shape": case.shape[1:],
                "classes": case.classes,
                "layout": case.layout,  # so that each layout gets a network of its own
            }
            how = case.passes, case.dtype, case.classes, json.dumps(settings)
            return self._add(case, "add_registered_network", *how)
        [asked] = parse_pools(pool.label, "pools")
        options = {k: v for k, v in asked.options.items() if k not in ("kernel", "stride")}
        sizes = pool.kernel, pool.stride, pool.padding, pool.ceil_mode
        self._add(case, "add_registered_layer", case.passes, pool.name, sizes, options)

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

    def _add(self, case: Case, method: str, *arguments: object) -> None:
        self._ask_about(case, method, case.input, *arguments)
        self.samples[case.id] = Samples()

    def _ask_about(self, case: Case, method: str, *arguments: object) -> Any:
        return self._ask(f"running {case.id}", method, case.id, *arguments)

    def _ask(self, doing: str, method: str, *arguments: object) -> Any:
        answer = self._exchange(pickle.dumps((method, arguments)))
        if "value" in answer:
            return answer["value"]
        if is_out_of_memory(answer["error"]):
            raise out_of_memory(doing)
        if self._child.returncode == KILLED:
            raise RunError(
                f"The timing process was killed while {doing}, most likely because memory ran "
                f"out. {ADVICE}"
            )
        raise ChildError(doing, answer["error"])

    def _exchange(self, request: bytes) -> dict[str, Any]:
        assert self._child.stdin and self._child.stdout
        with suppress(OSError):  # the child has ended, and its log says why
            pickle.dump(request, self._child.stdin)
            self._child.stdin.flush()
        for line in self._child.stdout:
            if line.startswith((b'{"value": ', b'{"error": ')):  # not what start-up code prints
                return dict(json.loads(line))
        status = self._child.wait()
        self._log.seek(0)
        log = self._log.read().decode(errors="replace").strip()[-4000:]
        return {"error": f"The process ended with status {status}.\n{log}"}
