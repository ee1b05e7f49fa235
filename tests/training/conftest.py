from pathlib import Path

import pytest

from poolbench.config.loading import load_config, parse_assignment
from poolbench.plugins import load_plugins
from poolbench.study.plan import Study
from poolbench.training.folder import Run
from poolbench.training.run import Job, execute


@pytest.fixture
def train(tiny):
    """Trains the first run of `tiny.yaml`, with these changes, in the folder `out`."""

    def run(out, *changes, plugins=(), on_epoch=None, device="cpu"):
        _, config = load_config("tiny.yaml", [parse_assignment(text) for text in changes])
        study = Study.of(config, device, load_plugins(plugins))
        record = execute(Job(study.specs[0], Path(out), study.plugins), on_epoch)
        assert record.error is None, record.error
        return Run.open(Path(out))

    return run
