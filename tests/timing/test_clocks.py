"""The three clocks of a GPU: on a simulated one, and on a real one where there is one."""

import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from poolbench.config.schema import ProfileConfig
from poolbench.errors import InputError
from poolbench.gates.baseline import AgainstStoredProfile
from poolbench.gates.speed import SpeedGateOptions
from poolbench.models.pools import resolve_pools
from poolbench.plugins import Plugins
from poolbench.report.timing import write_profile
from poolbench.results.environment import Environment
from poolbench.results.profile import CLOCKS, Profile
from poolbench.timing import clocks
from poolbench.timing.cases import list_cases
from poolbench.timing.peak_memory import peak_bytes
from poolbench.timing.process import Samples
from poolbench.timing.profile import assemble, summarise_case

CUDA = torch.device("cuda")
PUBLISHED = Path(__file__).parents[2] / "results/published/layers-h100/profile.json"


class SimulatedGpu:
    """Work starts once the host has queued it and the earlier work is done."""

    host = done = 0.0

    def queue(self, seconds):
        self.done = max(self.done, self.host) + seconds
        return self.done

    def synchronize(self):
        self.host = max(self.host, self.done)

    def event(self, enable_timing):
        event = SimpleNamespace(synchronize=self.synchronize)
        event.record = lambda: setattr(event, "time", self.queue(0))
        event.elapsed_time = lambda stop: 1000 * (stop.time - event.time)
        return event


@pytest.fixture
def gpu(monkeypatch):
    gpu = SimulatedGpu()
    monkeypatch.setattr(clocks, "time", SimpleNamespace(perf_counter=lambda: gpu.host))
    flush = SimpleNamespace(zero_=lambda: gpu.queue(90e-6))
    monkeypatch.setattr(clocks, "_larger_than_l2", lambda _: flush)
    monkeypatch.setattr(torch.cuda, "synchronize", gpu.synchronize)
    monkeypatch.setattr(torch.cuda, "Event", gpu.event)
    monkeypatch.setattr(torch.cuda, "_sleep", lambda cycles: gpu.queue(cycles / 2e9))
    return gpu


@pytest.mark.parametrize(("host", "kernel"), [(550e-6, 100e-6), (20e-6, 300e-6), (0.1, 0.001)])
def test_each_clock_measures_what_its_name_says(gpu, host, kernel):
    def call():
        for _ in range(2):
            gpu.host += host / 2
            gpu.queue(kernel / 2)

    device, latency, [sustained] = (clocks.time_calls(call, 3, CUDA, clock) for clock in CLOCKS)
    assert device == pytest.approx([kernel] * 3)
    assert latency == pytest.approx([max(host, kernel) + min(host, kernel) / 2] * 3)
    assert sustained == pytest.approx(max(host, kernel), rel=0.02)


@pytest.fixture
def stored(monkeypatch):
    """The profile of 0.2.0 on an H100, which this machine now passes for."""
    profile = Profile.read(PUBLISHED)
    monkeypatch.setattr(Environment, "current", lambda _: profile.environment)
    return profile


def gpu_cases():
    [pool] = resolve_pools(["regularized"], 5, None)
    return list_cases(ProfileConfig(), [(pool, (100, 64, 60, 60))], [], "cuda")


def test_a_report_names_each_clock_and_takes_ratios_within_it(stored):
    cost = {"device": 0.35, "latency": 2, "throughput": 1.9}
    cases = gpu_cases()
    samples = {
        c.id: Samples([[round(1e5 * (1 if c.pool.name == "max" else cost[c.clock]))]], 2**20)
        for c in cases
    }
    timed = [summarise_case(case, [samples] * 2, "cuda") for case in cases]
    profile = assemble(timed, 1, "cuda", Plugins()).model_copy(update={"name": "gpu"})
    write_profile(Path("out"), profile)
    report = Path("out/report.md").read_text()
    for clock, name in CLOCKS.items():
        how = "in multiples of max pooling's time, with each in its faster layout"
        assert f"Forward, {name}, {how}: regularized takes {cost[clock]:.2f}." in report
        assert f"**100x64x60x60, kernel 5, stride 5, {name}**" in report
        assert f"/forward+backward@{clock}" in Path("out/ci/bencher-v1.json").read_text()


def test_a_stored_gpu_profile_opens_and_is_judged_against_no_other_clock(stored):
    assert stored.cases and not {c.id for c in stored.cases} & {c.id for c in gpu_cases()}
    with pytest.raises(InputError, match="mix device time with the host's"):
        options = SpeedGateOptions(baseline=PUBLISHED)
        AgainstStoredProfile(options, gpu_cases(), ProfileConfig(), "cuda", Plugins())


def test_peak_memory_counts_what_is_held_at_once():
    def call():
        for _ in range(3):
            torch.ones(1000, dtype=torch.uint8).neg()

    assert 2000 <= peak_bytes(call, torch.device("cpu")) < 2100


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_only_device_time_leaves_out_a_waiting_host():
    x = torch.ones(8, device=CUDA)

    def call():
        time.sleep(0.02)
        x.add_(1)

    device, *others = (min(clocks.time_calls(call, 3, CUDA, clock)) for clock in CLOCKS)
    assert device < 0.02 <= min(others)


def test_a_study_names_the_clock_of_each_time(cli, monkeypatch):
    def measure(cases, config, device, plugins, on_progress, forked):
        cost = {"device": 1000, "latency": 3000, "throughput": 2000}
        samples = {case.id: Samples([[cost[case.clock]]]) for case in cases}
        return assemble([summarise_case(c, [samples], "cuda") for c in cases], 1, "cuda", plugins)

    monkeypatch.setattr(Environment, "current", lambda _: Profile.read(PUBLISHED).environment)
    monkeypatch.setattr("poolbench.study.comparison.measure", measure)
    monkeypatch.setattr(
        "poolbench.study.comparison.list_cases", lambda *a: list_cases(*a[:3], "cuda")
    )
    cost = cli("compare tiny.yaml --out out --json").json["pools"][1]["cost"]
    assert {part: (time["clock"], round(time["median"] * 1e6)) for part, time in cost.items()} == {
        "layer": ("device", 1),
        "network": ("throughput", 2),
    }
    report = Path("out/report.md").read_text()
    assert all(f", {name}**" in report for name in CLOCKS.values())
    assert "layer_clock" in Path("out/table.csv").read_text()
