"""What is measured of a trained network. A measure gives a score for each test image."""

from ..config.spelling import match_name
from ..errors import InputError, suggest
from ..results.measures import PRIMARY
from .accuracy import Accuracy, AreaUnderCurve, BalancedAccuracy
from .base import Measure
from .corruptions import CORRUPTIONS
from .deformation import DeformedAccuracy
from .masks import BoundaryAccuracy, Dice
from .shifts import ShiftConsistency

# A summary has fields of its own for these two.
ACCURACY, AREA_UNDER_CURVE = Accuracy(), AreaUnderCurve()
BALANCED_ACCURACY = BalancedAccuracy()

# Each of these is stored with every run, judged, and shown in reports and tables.
MEASURES: list[Measure] = [
    BALANCED_ACCURACY,
    Dice(),
    BoundaryAccuracy(),
    ShiftConsistency(),
    DeformedAccuracy(),
]


def stored_measures(objective: str, robustness: bool = True) -> list[Measure]:
    suiting = [measure for measure in MEASURES if measure.objective in (None, objective)]
    return [measure for measure in suiting if robustness or not measure.is_robustness]


def choose_measures(names: list[str], objective: str) -> list[Measure]:
    """Those of `evaluate` besides accuracy, by name or by family. An empty list gives them all."""
    # The corruptions are not stored, since they would slow every run.
    evaluated = [ACCURACY, *stored_measures(objective), *CORRUPTIONS]
    further = [measure for measure in evaluated if not isinstance(measure, Accuracy)]
    known = dict.fromkeys(word for m in evaluated for word in (m.name, m.family) if word)
    known[PRIMARY[objective]] = None
    words = [match_name(word.strip(), known) for name in names for word in str(name).split(",")]
    for word in words:
        if word not in known:
            raise InputError(f"--measure: there is no measure {word}. {suggest(word, known)}")
    return [m for m in further if not words or m.name in words or m.family in words]
