"""A stored run's score, from its stored predictions or from new ones on any data."""

import math

import numpy as np
import torch

from ..data.tensors import Batches
from ..devices import prepare
from ..errors import InputError
from ..measures import ACCURACY, MEASURES
from ..measures.base import Answers, Measure
from ..measures.predicting import Predictor
from ..measures.scoring import Answered
from ..models.base import Network
from ..objectives.classification import CLASSIFICATION
from ..results.base import finite
from ..results.measures import PRIMARY
from ..results.run import NO_ANSWER, WEIGHTS, Run, confusion, damaged_run
from ..results.score import Bounds, ClassScore, Score
from .run import initial_network, predict_measures
from .test_sets import TestSet


def trained_network(run: Run, device: torch.device) -> Network:
    network, weights = initial_network(run, device, pretrained=False), run.weights()
    if not run.has_wrapper_keys:
        keys = {unwrapped: key for key, unwrapped in network.unwrapped_keys().items()}
        weights = {keys.get(key, key): value for key, value in weights.items()}
    if run.lacks_transform_input:
        for module in network.modules():
            if hasattr(module, "transform_input"):
                module.transform_input = False  # type: ignore[assignment]
    try:
        network.load_weights(weights)
    except RuntimeError:
        raise damaged_run(run.folder / WEIGHTS, "it does not fit the run's network") from None
    return network.eval()


def predict_test_set(run: Run, test: TestSet, device_name: str, measures: list[Measure]) -> Answers:
    """With the kept weights."""
    config, dataset = run.spec.train, test.dataset
    device = prepare(device_name, config.precision)
    network = trained_network(run, device)
    batches = Batches.of(
        dataset, test.rows, run.data.image_shape, config.batch_size, device, config.layout
    )
    predictions, losses = Predictor(network, batches, config.precision, run.spec.seed).predict()
    arrays = predict_measures(network, batches, dataset.digests(test.rows), run.spec, measures)
    arrays |= {"losses": losses, **dataset.groups_of(test.rows)}
    labels = dataset.labels[test.rows]
    answers = Answers(labels, predictions, predictions[None], arrays, network.objective)
    if test.is_own:
        _check_reproduced(run, answers.score(predictions))
    return answers


def stored_score(run: Run) -> Score:
    return score_of(run, Answers.of(run), MEASURES)


def _check_reproduced(run: Run, right: np.ndarray) -> None:
    """Another device changes a few answers either way. Other code loses many more than it gains."""
    before = Answers.of(run).score(run.predictions())
    lost, gained = (before - right).clip(min=0).sum(), (right - before).clip(min=0).sum()
    if lost - gained > max(4 * math.sqrt(lost + gained), 0.02 * len(right)):
        raise InputError(
            f"{run.folder} scored {before.mean():.1%} when it was trained, and its weights now "
            f"score {right.mean():.1%} on the same images. The code of its pool or network has "
            "changed. Restore it, or train again."
        )


def score_of(run: Run, answers: Answers, measures: list[Measure]) -> Score:
    classes, labels = run.data.classes, answers.labels
    predictions, objective = answers.predictions, answers.objective
    has_confusion = objective is CLASSIFICATION
    answered = Answered({"run": {run.spec.seed: [answers]}})
    levels = {
        measure.name: answered.scores(measure).level("run") for measure in (ACCURACY, *measures)
    }
    accuracy = levels.pop(ACCURACY.name)
    if (primary := PRIMARY[objective.name]) != ACCURACY.name:
        levels = {primary: accuracy} | levels
    return Score(
        pool=run.spec.pool.label,
        seed=run.spec.seed,
        status=run.status,
        passes_gradient=run.passes_gradient,
        kept_epoch=run.kept.epoch,
        accuracy=float(answers.score(predictions).mean()),
        interval=Bounds.model_validate(dict(accuracy)),
        objective=objective.name,
        loss=finite(answers.arrays["losses"].mean(dtype=np.float64)),
        samples=len(labels),
        groups=None if answers.groups is None else len(np.unique(answers.groups)),
        unanswered=int((answers.predictions == NO_ANSWER).sum()),
        classes=classes,
        per_class=ClassScore.of_each(
            objective.class_counts(predictions, labels, len(classes)), classes
        ),
        confusion=confusion(labels, predictions, len(classes)).tolist() if has_confusion else [],
        measures={name: level for name, level in levels.items() if level.mean is not None},
    )
