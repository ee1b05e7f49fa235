"""A profile: the cases timed in several fresh processes, and the statistics over those."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import torch

from ..config.schema import ProfileConfig
from ..plugins import Plugins
from ..results.environment import Environment
from ..results.profile import Profile, TimedCase
from ..time_ratios import geometric_interval, log_medians, paired_ratio
from .cases import Case
from .process import Samples, TimingProcess
from .turns import by_input, take_rounds

MOST_TOGETHER = 3  # processes, each of which holds PyTorch in memory

OnProgress = Callable[[int, int], None]  # is told the rounds done, and those planned so far
ProcessSamples = dict[str, Samples]  # one process's, by case id


@dataclass
class RoundCounter:
    on_progress: OnProgress
    done: int = 0
    planned: int = 0

    def plan(self, rounds: int) -> None:
        self.planned += rounds
        self.on_progress(self.done, self.planned)

    def advance(self) -> None:
        self.done += 1
        self.on_progress(self.done, self.planned)


def measure(
    cases: list[Case],
    config: ProfileConfig,
    device: str,
    plugins: Plugins,
    on_progress: OnProgress = lambda done, total: None,
    forked: bool = False,
) -> Profile:
    """Time the cases in `config.processes` fresh processes, one after the other."""
    counter = RoundCounter(on_progress)
    processes = time_in_processes(
        cases, config.processes, config.rounds, device, plugins, counter, forked=forked
    )
    timed = [summarise_case(case, processes, device) for case in cases]
    return assemble(timed, config.rounds, device, plugins)


def time_in_processes(
    cases: list[Case],
    processes: int,
    rounds: int,
    device: str,
    plugins: Plugins,
    counter: RoundCounter,
    is_first: bool = True,
    forked: bool = False,
) -> list[ProcessSamples]:
    """They time one after the other. For small cases they start together, as that takes longer.

    The very first process also checks the layers, and measures their memory.
    """

    def prepare(process: TimingProcess) -> None:
        process.start(device, plugins)
        for case in by_input(cases):
            if is_first and not samples and process is group[0]:
                process.check(case)
            process.add(case)

    is_small = device == "cpu" and all(case.is_small for case in cases)
    together = min(2 * torch.get_num_threads() - 1, MOST_TOGETHER) if is_small else 1
    samples: list[ProcessSamples] = []
    counter.plan(processes * rounds)
    while left := processes - len(samples):
        with ThreadPoolExecutor(together) as threads, ExitStack() as stack:
            started = (TimingProcess(forked=forked) for _ in range(min(left, together)))
            group = [*map(stack.enter_context, started)]
            list(threads.map(prepare, group))
            for process in group:
                take_rounds(process, cases, rounds, counter.advance)
                for case in by_input(cases) if is_first and not samples else []:
                    if device != "cpu" or (case.kind in ("layer", "network") and not case.sweep):
                        process.measure_memory(case)
                samples.append(process.samples)
    return samples


def assemble(cases: list[TimedCase], rounds: int, device: str, plugins: Plugins) -> Profile:
    return Profile(
        environment=Environment.current(device),
        device=device.partition(":")[0],
        plugins=plugins.source,
        processes=min(len(case.samples) for case in cases),
        rounds=rounds,
        cases=cases,
    )


def summarise_case(case: Case, processes: list[ProcessSamples], device: str) -> TimedCase:
    """From those processes that timed it. The process is the unit of the statistics."""
    processes = [process for process in processes if case.id in process]
    samples, ratio = [process[case.id].nanoseconds for process in processes], None
    if case.control.id in processes[0]:
        of_control = [process[case.control.id].nanoseconds for process in processes]
        ratio = paired_ratio(samples, of_control, case.kind)
    logs = log_medians(samples)
    median, interval = math.exp(logs.mean()), geometric_interval(logs)
    moved, peak = _bytes_moved(case), processes[0][case.id].peak_bytes
    return TimedCase(
        median=median,
        low=interval.low,
        high=interval.high,
        p95=np.percentile(np.concatenate(samples), 95) / 1e9,
        samples=samples,
        id=case.id,
        group=case.group,
        kind=case.kind,
        pool=None if case.kind in ("copy", "read") else case.pool.label,
        network=case.model.name if case.model else None,
        shape=list(case.shape),
        kernel=case.pool.kernel,
        stride=case.pool.stride,
        padding=case.pool.padding or None,
        layout=case.layout,
        dtype=case.dtype,
        passes=case.passes,
        clock=case.clock,
        sweep=case.sweep,
        ratio_to_max=ratio,
        images_per_second=case.shape[0] / median,
        gigabytes_per_second=moved and moved / median / 1e9,
        peak_gpu_bytes=None if device == "cpu" else peak,
        peak_cpu_bytes=peak if device == "cpu" else None,
        from_plugin=case.from_plugin,
    )


def _bytes_moved(case: Case) -> int | None:
    """The least traffic that the work needs: each input and output element once a pass."""
    if case.model:
        return None
    batch, channels, height, width = case.shape
    pixels = height * width
    outputs = math.prod(case.pool.windows.output_size(height, width))
    elements = {"copy": 2 * pixels, "read": pixels}.get(case.kind, pixels + outputs)
    passes = 1 if case.passes == "forward" else 2
    return int(passes * batch * channels * elements * getattr(torch, case.dtype).itemsize)
