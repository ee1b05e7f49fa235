"""What is measured of a trained network. A measure gives a score for each test image."""

from ..config.spelling import match_name
from ..errors import InputError, suggest
from .accuracy import Accuracy, AreaUnderCurve, BalancedAccuracy
from .base import Measure
from .corruptions import CORRUPTIONS
from .deformation import DeformedAccuracy
from .shifts import ShiftConsistency

# A summary has fields of its own for these two.
ACCURACY, AREA_UNDER_CURVE = Accuracy(), AreaUnderCurve()
BALANCED_ACCURACY = BalancedAccuracy()

# Each of these is stored with every run, judged, and shown in reports and tables.
MEASURES: list[Measure] = [
    BALANCED_ACCURACY,
    ShiftConsistency(),
    DeformedAccuracy(),
]


def evaluated() -> list[Measure]:
    """Those of `evaluate`. The corruptions are not stored, since they would slow every run."""
    return [ACCURACY, *MEASURES, *CORRUPTIONS]


def choose_measures(names: list[str]) -> list[Measure]:
    """The measures besides accuracy, by name or by family. An empty list gives them all."""
    further = [measure for measure in evaluated() if not isinstance(measure, Accuracy)]
    known = dict.fromkeys(word for m in evaluated() for word in (m.name, m.family) if word)
    words = [match_name(word.strip(), known) for name in names for word in str(name).split(",")]
    for word in words:
        if word not in known:
            raise InputError(f"--measure: there is no measure {word}. {suggest(word, known)}")
    return [m for m in further if not words or m.name in words or m.family in words]
