"""The step of action.yml that runs the gate."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")


def run_gate(base="abc", has_old=True, args=""):
    steps = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]
    [step] = (step for step in steps if "ARGS" in step.get("env", {}))
    for folder in (".", ".poolbench-base")[: 1 + has_old]:
        Path(folder).mkdir(exist_ok=True)
        Path(folder, "my pool.py").write_text((ROOT / "docs/examples/mypool.py").read_text())
    Path("temp/poolbench/bin").mkdir(parents=True)
    Path("temp/poolbench/bin/activate").write_text(f'python() {{ "{sys.executable}" "$@"; }}')
    given = {"PLUGIN": "my pool.py", "ARGS": args, "BASE": base, "OUT": "out"}
    assert given.keys() == step["env"].keys()
    environment = os.environ | given | {"RUNNER_TEMP": "temp"}
    command = ["bash", "-eo", "pipefail", "-c", step["run"]]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_options_are_split_and_never_expanded_and_the_status_is_the_gates():
    done = run_gate(args="--set 'profile.layouts=[nchw]' --threshold '$(touch made) 5'")
    assert done.returncode == 2 and "--threshold: '$(touch made) 5'" in done.stderr
    assert not Path("made").exists()


def test_a_plugin_that_the_base_lacks_gives_a_warning():
    done = run_gate(has_old=False)
    assert done.returncode == 0 and done.stdout.startswith("::warning::")


@pytest.mark.parametrize("base", ["", "0" * 40])
def test_an_event_without_a_base_is_an_error(base):
    done = run_gate(base)
    assert done.returncode == 2 and done.stdout.startswith("::error::")
