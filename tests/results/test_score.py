import numpy as np
from sklearn import metrics

from poolbench.objectives.classification import CLASSIFICATION
from poolbench.results.run import NO_ANSWER, confusion
from poolbench.results.score import ClassScore


def test_measures_equal_scikit_learns():
    rng = np.random.default_rng(0)
    labels, predictions = rng.integers(0, 4, 200), rng.choice([NO_ANSWER, 0, 1, 2], 200)
    counts, known = confusion(labels, predictions, 5), range(5)
    assert np.array_equal(counts, metrics.confusion_matrix(labels, predictions, labels=known))
    rows = ClassScore.of_each(CLASSIFICATION.class_counts(predictions, labels, 5), list("abcde"))
    ours = [[getattr(row, key) for row in rows] for key in ("precision", "recall", "f1", "samples")]
    theirs = metrics.precision_recall_fscore_support(
        labels, predictions, labels=known, zero_division=np.nan
    )
    np.testing.assert_allclose(np.array(ours, float), theirs)
