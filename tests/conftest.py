import json
import os
import shlex
import signal
import sys

import pytest
import torch
from hypothesis import HealthCheck, settings
from samples import SHARED, bars, write_idx
from timing.in_process import InProcess
from typer.testing import CliRunner

from poolbench.cli.app import app
from poolbench.data import sources
from poolbench.plugins import loading
from poolbench.timing import profile

# With one thread a study trains in the test's own process, and several tests can run at once.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
# A shell's background job ignores SIGINT, and so would the processes that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

TINY = """
data: {source: bars, size: null}
model: {widths: [4, 4]}
train: {epochs: 2, batch_size: 16, lr: 0.02}
profile: {processes: 1, rounds: 1, batch_sizes: [], layouts: [nchw], reference: false}
report: {pictures: false}
pools: [max, regularized]
seeds: 2
"""


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has its own working folder, cache and plugins, and downloads from loopback only."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("POOLBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    download = sources.download._download

    def from_loopback(resource, folder):
        assert all(url.startswith("http://127.0.0.1:") for url in resource.urls)
        return download(resource, folder)

    monkeypatch.setattr(sources.download, "_download", from_loopback)
    sources.forget_datasets()
    with loading.temporary_registrations():
        yield


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    """`tiny.yaml` and its data: a study that trains in a moment."""
    monkeypatch.setattr(profile, "TimingProcess", InProcess)
    write_idx(tmp_path / "bars", bars(90), bars(30, seed=1))
    (tmp_path / "tiny.yaml").write_text(TINY)


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the real data sets, which are not part of the repository")
    return SHARED


@pytest.fixture
def cli(tiny):
    """Runs a command line in this process, and checks its exit status."""

    def run(line, status=0):
        words = shlex.split(line.replace(os.sep, "/"))  # Windows takes both
        result = CliRunner().invoke(app, words + ["--device", "cpu"] * ("--device" not in words))
        assert result.exit_code == status, result.output
        assert "Traceback" not in result.stderr
        result.json = json.loads(result.stdout) if "--json" in words and result.stdout else None
        return result

    return run
