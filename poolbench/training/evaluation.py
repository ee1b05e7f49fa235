"""A stored run's score, from its stored predictions or from new ones on any data."""

import math

import numpy as np
import torch

from ..data.tensors import Batches
from ..devices import prepare
from ..errors import InputError
from ..measures import evaluated
from ..measures.base import Answers, Measure, effective_samples, weighted
from ..measures.predicting import answer, loss_and_accuracy
from ..models.base import Network
from ..results.environment import Environment
from ..results.run import NO_ANSWER, WEIGHTS, Run, confusion, damaged_run
from ..results.score import Bounds, ClassScore, Evaluation, Level, Score
from ..statistics import wilson_interval
from .run import initial_network, predict_measures
from .test_sets import TestSet


def trained_network(run: Run, device: torch.device) -> Network:
    network, weights = initial_network(run, device, pretrained=False), run.weights()
    if run.format_version >= 3:  # earlier formats kept the wrapper's keys
        keys = {unwrapped: key for key, unwrapped in network.unwrapped_keys().items()}
        weights = {keys.get(key, key): value for key, value in weights.items()}
    # Before format 4, GoogLeNet and Inception with weights from a file were trained without it.
    if run.format_version < 4 and isinstance(run.spec.model.pretrained, str):
        for module in network.modules():
            if hasattr(module, "transform_input"):
                module.transform_input = False  # type: ignore[assignment]
    try:
        network.load_weights(weights)
    except RuntimeError:
        raise damaged_run(run.folder / WEIGHTS, "it does not fit the run's network") from None
    return network.eval()


def predict_test_set(
    run: Run, test: TestSet, device_name: str, measures: list[Measure]
) -> tuple[Answers, float | None]:
    """The kept weights' predictions, and their loss."""
    config, dataset = run.spec.train, test.dataset
    device = prepare(device_name, config.precision)
    network = trained_network(run, device)
    batches = Batches.of(
        dataset, test.rows, run.data.image_shape, config.batch_size, device, config.layout
    )
    answered = answer(network, batches, config.precision, run.spec.seed).cpu().numpy()
    labels, predictions = dataset.labels[test.rows], answered[0].astype(np.int64)
    if test.is_own:
        _check_reproduced(run, predictions == labels)
    arrays = predict_measures(network, batches, dataset.digests(test.rows), run.spec, measures)
    answers = Answers(labels, predictions, predictions[None], arrays | dataset.groups_of(test.rows))
    return answers, loss_and_accuracy(answered, labels)[0]


def evaluate(
    run: Run, test: TestSet, device_name: str, measures: list[Measure], command: str
) -> Evaluation:
    dataset = test.dataset
    return Evaluation(
        **dict(_score(run, *predict_test_set(run, test, device_name, measures))),
        data=dataset.name,
        test_hash=dataset.hash_of(test.rows),
        own_test_set=test.is_own,
        seen_in_training=test.seen,
        near_copies_checked=test.near_copies_checked,
        command=command,
        environment=Environment.current(device_name),
    )


def stored_score(run: Run) -> Score:
    return _score(run, Answers.of(run), run.kept.test_loss)


def _check_reproduced(run: Run, right: np.ndarray) -> None:
    """Another device changes a few answers either way. Other code loses many more than it gains."""
    before = run.predictions() == run.labels
    lost, gained = (before > right).sum(), (right > before).sum()
    if lost - gained > max(4 * math.sqrt(lost + gained), 0.02 * len(right)):
        raise InputError(
            f"{run.folder} scored {before.mean():.1%} when it was trained, and its weights now "
            f"score {right.mean():.1%} on the same images. The code of its pool or network has "
            "changed. Restore it, or train again."
        )


def _score(run: Run, answers: Answers, loss: float | None) -> Score:
    classes, labels = run.data.classes, answers.labels
    counts = confusion(labels, answers.predictions, len(classes))
    accuracy = int(counts.trace()) / len(labels)
    samples = effective_samples(np.ones(len(labels)), answers.groups)
    return Score(
        pool=run.spec.pool.label,
        seed=run.spec.seed,
        status=run.status,
        passes_gradient=run.passes_gradient,
        kept_epoch=run.kept.epoch,
        accuracy=accuracy,
        interval=Bounds.model_validate(dict(wilson_interval(accuracy, samples))),
        loss=loss,
        samples=len(labels),
        groups=None if answers.groups is None else len(np.unique(answers.groups)),
        unanswered=int((answers.predictions == NO_ANSWER).sum()),
        classes=classes,
        per_class=ClassScore.of_each(labels, counts, classes),
        confusion=counts.tolist(),
        measures={m.name: level for m in evaluated()[1:] if (level := _level(m, answers))},
    )


def _level(measure: Measure, answers: Answers) -> Level | None:
    scores, weights = measure.scores(answers), measure.weights(answers.labels)
    if scores is None or weights is None:
        return None
    # An image counts once, however many shifts or strengths it had: they are not independent.
    means = np.atleast_2d(weighted(scores, weights)).mean(axis=1, dtype=np.float64)
    overall, *by_strength = (
        wilson_interval(float(mean), effective_samples(weights, answers.groups))
        for mean in (means.mean(), *means)
    )
    strengths = measure.strengths(answers)
    return Level(**dict(overall), strengths=strengths, by_strength=by_strength[: len(strengths)])
