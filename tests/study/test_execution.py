"""How runs are resumed and counted, with workers that die on demand."""

from contextlib import suppress
from pathlib import Path

import pytest
from processes import write_plugin

from poolbench.config.loading import load_config, parse_assignment
from poolbench.errors import RunError
from poolbench.executors import Executor, WorkerDied
from poolbench.plugins import load_plugins
from poolbench.study.execution import MAX_DEATHS, run_steps
from poolbench.study.placement import place
from poolbench.study.plan import Experiment, plan_steps


def plan(*changes, plugins=()):
    _, config = load_config("tiny.yaml", [parse_assignment(text) for text in changes])
    return plan_steps(Experiment.of(config, "cpu", load_plugins(plugins)).jobs(Path("runs")))


class DyingExecutor(Executor):
    """For the pool `avg`, its workers die after each epoch, or before they begin."""

    def __init__(self, begin):
        self.begin = begin

    def submit(self, task, progress):
        class Killed(BaseException):
            pass

        def die(epoch):
            progress(epoch)
            raise Killed

        def dying_task(_):
            with suppress(Killed):
                if self.begin:
                    return task(die)
            raise WorkerDied("was killed")

        dies = task.args[0].spec.pool.name == "avg"
        return super().submit(dying_task if dies else task, progress)


@pytest.mark.parametrize(
    ("begin", "status", "resumed"), [(True, "done", 5), (False, "failed", MAX_DEATHS - 1)]
)
def test_a_run_is_resumed_while_it_makes_progress(tiny, begin, status, resumed):
    epochs, runs, said = [], [], []
    steps = plan("pools=avg,max", "seeds=1", "train.epochs=5")
    run_steps(steps, DyingExecutor(begin), epochs.append, runs.append, said.append, {})
    assert {run.spec.pool.name: run.status for run in runs} == {"avg": status, "max": "done"}
    assert len(said) == resumed
    assert sorted(epochs) == ([1] * 10 if begin else [1] * 5 + [5])


def test_a_worker_refuses_a_plugin_that_the_plan_did_not_see(tiny):
    write_plugin()
    [step] = plan("pools=flaky", "seeds=1", plugins=["flaky.py"])
    Path("flaky.py").write_text(Path("flaky.py").read_text().replace(") * 1", ") * 5"))
    with place(1, None, "cpu", 1, print) as at, pytest.raises(RunError, match="plan saw"):
        run_steps([step], at.executor, print, print, print, {})
    assert not step.job.path.exists()
