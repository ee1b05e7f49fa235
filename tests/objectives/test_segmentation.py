"""Mean IoU, its interval, and the other measures of masks."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from mask_samples import boxes
from scipy import ndimage
from sklearn import metrics

from poolbench.config.schema import TrainConfig
from poolbench.data.tensors import Batches
from poolbench.measures.base import Answers
from poolbench.measures.deformation import DeformedAccuracy
from poolbench.measures.masks import BoundaryAccuracy, Dice
from poolbench.measures.predicting import Predictor
from poolbench.measures.shifts import ShiftConsistency
from poolbench.models.base import Network
from poolbench.objectives import SEGMENTATION
from poolbench.results.run import IGNORED
from poolbench.results.score import ClassScore, chance_score
from poolbench.training.loop import epoch_batches

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "scripts/simulate_miou.py"))
PICTURES, MASKS = map(np.stack, zip(*map(boxes, range(8)), strict=True))


def records_of(predictions, masks, classes):
    outputs = F.one_hot(torch.as_tensor(predictions).long(), classes).movedim(3, 1).float()
    return SEGMENTATION.record(outputs, torch.as_tensor(masks).long()).numpy()


def answers_of(records, arrays=None):
    return Answers(np.zeros(len(records)), records, records[None], arrays or {}, SEGMENTATION)


def noisy():
    """Class 3 is only predicted, class 4 never occurs, and some pixels do not count."""
    random = np.random.default_rng(0)
    wrong = random.integers(0, 4, MASKS.shape)
    predictions = np.where(random.random(MASKS.shape) < 0.3, wrong, MASKS)
    return predictions, np.where(random.random(MASKS.shape) < 0.1, IGNORED, MASKS)


def by_sklearn(score, predictions, masks, average="macro"):
    return score(masks[masks != IGNORED], predictions[masks != IGNORED], average=average)


def batches(pictures=PICTURES, masks=MASKS):
    images, labels = torch.from_numpy(pictures).movedim(3, 1), torch.zeros(len(masks)).long()
    return Batches(images, labels, 3, torch.device("cpu"), False, masks.__getitem__)


def measured(measure, forward, *data):
    network = Network()
    network.forward, network.objective = forward, SEGMENTATION
    predictor = Predictor(network, batches(*data), "fp32", 0, np.arange(len(MASKS)))
    return measure.scores(answers_of(predictor.predict().records, measure.predict(predictor)))


def coarse(x):
    return F.interpolate(F.avg_pool2d(x, 4), scale_factor=4)


def test_mean_iou_dice_and_each_class_equal_scikit_learn():
    answers = answers_of(records := records_of(*noisy(), classes=5))
    assert answers.score(records).mean() == pytest.approx(
        by_sklearn(metrics.jaccard_score, *noisy())
    )
    assert Dice().scores(answers).mean() == pytest.approx(by_sklearn(metrics.f1_score, *noisy()))
    *present, absent = ClassScore.of_each(records.sum(0), [*"abcde"])
    expected = by_sklearn(metrics.jaccard_score, *noisy(), average=None)
    assert [row.iou for row in present] == pytest.approx(expected) and absent.iou is None


def test_the_scores_of_images_vary_as_the_jackknife_says():
    predictions, masks = noisy()
    scores = answers_of(records := records_of(predictions, masks, 5)).score(records)
    without_each = [
        by_sklearn(metrics.jaccard_score, np.delete(predictions, n, 0), np.delete(masks, n, 0))
        for n in range(len(masks))
    ]
    assert scores.var(ddof=1) / 8 == pytest.approx(7 * np.var(without_each))


@pytest.mark.parametrize("images, seeds", [(30, 3), (100, 3), (200, 5)])
def test_at_most_one_verdict_in_twenty_is_false(images, seeds):
    assert SIMULATION["decided_share"](images, seeds, np.zeros(6), trials=300) <= 0.05


def test_a_true_lead_gets_a_verdict():
    assert SIMULATION["decided_share"](200, 5, np.full(6, 0.5), trials=20) >= 0.8


def test_chance_is_the_mean_iou_of_the_commonest_class_everywhere():
    records = records_of(np.zeros_like(MASKS), MASKS, 4)
    chance = chance_score(ClassScore.of_each(records.sum(0), [*"abcd"]), "segmentation")
    assert chance == pytest.approx(by_sklearn(metrics.jaccard_score, 0 * MASKS, MASKS))


def test_pixels_that_do_not_count_have_no_loss_and_no_answer_is_wrong():
    outputs = torch.randn(2, 3, 16, 24, requires_grad=True)
    masks = torch.from_numpy(MASKS[:2]).long()
    masks[0] = IGNORED
    assert SEGMENTATION.loss(outputs, masks).item() == pytest.approx(
        F.cross_entropy(outputs[1:], masks[1:]).item()
    )
    assert SEGMENTATION.loss(outputs[:1], masks[:1]) == 0
    found, predicted, true = SEGMENTATION.record(outputs * torch.nan, masks).sum((0, 2))
    assert (found, predicted, true) == (0, 0, 16 * 24)


def test_accuracy_near_boundaries_counts_the_pixels_within_two_of_another_class():
    window = 1, 5, 5
    is_near = ndimage.maximum_filter(MASKS, window) != ndimage.minimum_filter(MASKS, window)
    is_right = coarse(torch.from_numpy(PICTURES).movedim(3, 1) / 255).argmax(1).numpy() == MASKS
    score = measured(BoundaryAccuracy(), coarse).mean()
    assert score == pytest.approx(is_right[is_near].mean()) and score < is_right.mean() - 0.05


def test_a_mask_that_moves_with_its_picture_is_consistent():
    assert measured(ShiftConsistency(), lambda x: x).tolist() == [1] * 8
    assert 0.5 < measured(ShiftConsistency(), coarse).mean() < 0.9


def test_masks_are_deformed_with_their_pictures():
    clean = (255 * np.eye(3)[MASKS]).astype(np.uint8)
    assert measured(DeformedAccuracy(), lambda x: x, clean).mean(1) == pytest.approx([1] * 4)


@pytest.mark.parametrize("changes", [{"flip": True}, {"crop": 3}, {"resized_crop": 0.3}], ids=str)
def test_masks_follow_augmentation(changes):
    masks = np.where(MASKS == 1, IGNORED, MASKS).astype(np.uint8)
    clean = (255 * np.eye(3)[MASKS]).astype(np.uint8)
    epochs = (
        zip(*epoch_batches(batches(clean, masks), TrainConfig(**keys), 0, 1, True), strict=True)
        for keys in (changes, {})
    )
    (x, moved), (_, plain) = (map(torch.cat, epoch) for epoch in epochs)
    shown = torch.tensor([0, IGNORED, 2])[x.argmax(1)]
    assert (shown == moved).float().mean() > 0.99 and (shown == plain).float().mean() < 0.9
    assert moved.unique().tolist() == [0, 2, IGNORED]


def test_an_exported_mask_differs_if_its_wrong_pixels_get_another_class():
    nearly, wrong, other = MASKS.copy(), np.full_like(MASKS, 3), np.full_like(MASKS, 4)
    nearly[:, 0, :2] = 3
    records = [records_of(one, MASKS, 5) for one in (MASKS, nearly, wrong, other)]
    assert not SEGMENTATION.changes(*records[:2]).any()
    assert SEGMENTATION.changes(*records[2:]).all()
