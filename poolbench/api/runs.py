"""What `train` and `compare` share: training the planned runs, with their progress shown."""

from contextlib import AbstractContextManager
from pathlib import Path

from ..report import formats
from ..report.run import run_output, write_run_report
from ..results.run import Run
from ..storage import locked
from ..study.convergence import curves
from ..study.execution import run_steps
from ..study.placement import Placement, training_threads
from ..study.plan import Step
from ..training.evaluation import stored_score
from .command import COMMAND
from .progress import Reporter


def locked_output(out: Path, reporter: Reporter) -> AbstractContextManager[None]:
    """Held from the first run on, so that no other command's training disturbs the timing."""
    waiting = f"Another command is using {out}. Waiting for it to end."
    return locked(out, lambda: reporter.say(waiting), ("profiles", "runs"))


def train_steps(
    steps: list[Step],
    place: Placement,
    reporter: Reporter,
    tuned: bool = False,
    task_errors: dict[str, Exception] | None = None,
) -> list[Run]:
    """Returns the steps' runs in their order, without those of a task in `task_errors`."""
    errors = {} if task_errors is None else task_errors
    tasks = {step.job.path: f"{step.task}: " if step.task else "" for step in steps}
    to_do = [step for step in steps if step.action != "reuse"]
    total = sum(step.job.spec.train.epochs - step.epochs_done for step in to_do)
    ended: dict[Path, Run] = {}
    done = 0

    def advance(epochs: int) -> None:
        nonlocal done
        done += epochs
        on_progress(done, total)

    def on_end(run: Run) -> None:
        ended[run.folder] = run
        title = tasks[run.folder] + run.spec.title
        reporter.say(f"[{len(ended)}/{len(to_do)}] {title}: {_outcome(run, tuned)}")

    if to_do:
        with reporter.progress("Training") as on_progress, training_threads(place):
            run_steps(to_do, place.executor, advance, on_end, reporter.say, errors)
    paths = (step.job.path for step in steps if step.task not in errors)
    return [ended.get(path) or Run.open(path) for path in paths]


def write_report(run: Run, figures: bool = False, pictures: bool = False) -> None:
    score = stored_score(run) if run.finished else None
    with locked(run.folder), run_output(run.folder).replacing() as draft:
        by_epoch = curves([[run]], len(run.epochs)) if figures and score else None
        write_run_report(draft, run, score, COMMAND.get(), by_epoch, pictures)


def describe_failures(runs: list[Run]) -> str | None:
    if not (failed := [run for run in runs if not run.finished]):
        return None
    first = failed[0]
    return (
        f"{formats.count(len(failed), 'run')} failed. {first.spec.title}: {first.cause}\n"
        f"The traceback is in {first.folder / 'report.md'}."
    )


def _outcome(run: Run, tuned: bool) -> str:
    if not run.finished:
        return "failed"
    score = formats.percent(run.kept.test_accuracy)
    if tuned:  # the test scores of settings that may lose must not influence anyone's choice
        validation = formats.percent(run.kept.validation_accuracy)
        score = f"lr {run.spec.train.lr:g}, validation {validation}"
    outcome = f"{score} at epoch {run.kept.epoch}"
    return f"{outcome}, then diverged" if run.status == "diverged" else outcome
