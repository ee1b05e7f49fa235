"""The memory and the time that a study's runs will need."""

import math
from contextlib import suppress
from functools import partial

from ..data.tensors import MOST_RESIZED
from ..executors import Progress
from ..machine import keep_some_heap
from ..measures import stored_measures
from ..plugins import Plugins, reload_plugins
from ..results.spec import Pool, RunSpec
from ..training.trial_steps import TrialSteps
from .placement import Placement, RunNeeds, share_machine, training_threads
from .plan import Experiment, Step

PROCESS_BYTES = 700 * 2**20  # of a worker that has imported everything
WEIGHT_COPIES = 8  # with gradients, optimizer state, and the kept, initial and warm-up copies
HEAP_PER_SAVED = 3  # the heap that a step needs, over the maps that it saves for backward
# Of those maps. With less, threads mostly wait for each other, and for long on a busy machine.
BYTES_A_THREAD = 8 * 2**20


def _run_needs(experiment: Experiment, spec: RunSpec) -> RunNeeds:
    """The same on every call, since it decides the threads and so the last digits."""
    if not spec.pool.is_original:  # a user's pool that crashes must not end this process
        plain = Pool(label="max", name="max", kernel=1, stride=1).at(spec.pool.windows)
        spec = spec.model_copy(update={"pool": plain})
    dataset, weights, maps = experiment.dataset, 0, 0
    with suppress(Exception, SystemExit):  # which the run itself will report
        weights, maps = _trial(experiment, spec).sizes()
    data = min(len(dataset) * math.prod(experiment.image_shape), MOST_RESIZED)
    data += 0 if dataset.cache else 2 * dataset.images.nbytes
    memory = PROCESS_BYTES + WEIGHT_COPIES * weights + HEAP_PER_SAVED * maps + data
    return RunNeeds(memory, max(1, maps // BYTES_A_THREAD))


def fit_to_machine(
    place: Placement,
    jobs: int | None,
    threads: int | None,
    planned: list[tuple[Experiment, list[Step]]],
) -> Placement:
    """Several experiments share their workers, which then have to suit the largest."""
    needs = RunNeeds()
    if planned and place.device == "cpu" and place.threads > 1 and not place.scheduler:
        each = [_run_needs(experiment, steps[0].job.spec) for experiment, steps in planned]
        needs = RunNeeds(max(own.memory for own in each), max(own.threads for own in each))
    return share_machine(place, jobs, threads, sum(len(steps) for _, steps in planned), needs)


def training_seconds(experiment: Experiment, steps: list[Step], place: Placement) -> float | None:
    """For the runs that are left, with no early stop. `place.executor` times the trial steps."""
    steps, splits = [step for step in steps if step.action != "reuse"], experiment.splits
    if not steps or place.scheduler:  # whose workers may be busy for long
        return None
    specs = {step.job.spec.pool.label: step.job.spec for step in steps}
    timers = {label: _trial(experiment, spec) for label, spec in specs.items()}
    with training_threads(place):
        futures = {
            label: place.executor.submit(partial(_time, trial, experiment.plugins))
            for label, trial in timers.items()
        }
    if any([future.exception() for future in futures.values()]):  # noqa: C419  (waits for all)
        return None

    def seconds(step: Step) -> float:
        train, predict = futures[step.job.spec.pool.label].result()
        epoch = train * len(splits.train) + predict * (len(splits.validation) + len(splits.test))
        stored = stored_measures(experiment.dataset.objective, step.job.spec.train.robustness)
        passes = sum(measure.passes for measure in stored)
        measures = predict * len(splits.test) * passes
        return epoch * (step.job.spec.train.epochs - step.epochs_done) + measures

    rounds = math.ceil(len(steps) / (place.runs_at_once or 1))
    return rounds * sum(map(seconds, steps)) / len(steps)


def _trial(experiment: Experiment, spec: RunSpec) -> TrialSteps:
    batch = min(spec.train.batch_size, len(experiment.splits.train))
    return TrialSteps(spec, experiment.image_shape, len(experiment.dataset.classes), batch)


def _time(trial: TrialSteps, plugins: Plugins, _: Progress) -> tuple[float, float]:
    keep_some_heap()  # as a run does
    reload_plugins(plugins)
    try:
        return trial.seconds_an_image()
    except SystemExit as error:
        raise RuntimeError from error
