"""The first line of a comparison: which pool to use, and at what cost in time."""

from ..results.base import Interval
from ..results.measures import BALANCED, PRIMARY_NAMES
from ..results.study import Judged, PoolResult, Study
from ..time_ratios import paired_ratio
from . import formats


def title(study: Study) -> str:
    best = _recommended(study)
    if not best or study.at_chance(best) == len(best.accuracies) or not study.contrasts:
        return "No recommendation"
    return f"{'Use' if best.verdict == 'better' else 'Keep'} {best.name}"


def recommendation(study: Study) -> str:
    best, judged = _recommended(study), study.by_candidate(study.contrasts)
    if not best:
        return f"{title(study)}: no run of the baseline finished."
    if study.at_chance(best) == len(best.accuracies):
        return f"{title(study)}: {best.name} is no better than chance."
    if not study.contrasts:
        return f"{title(study)}: {best.name} is the only pool."
    if won := judged.get(best.name):
        ends = " to ".join(
            formats.points(end or 0) for end in (won.difference.low, won.difference.high)
        )
        measure = "" if study.primary == "accuracy" else f" of {PRIMARY_NAMES[study.primary]}"
        gain = f"{formats.points(won.difference.mean or 0)} points{measure} ({ends})"
        if won.baseline != study.pools[0].name:
            gain += f" against {won.baseline}"
        text = f"{title(study)}: {formats.marked(gain, won.broken_runs)}{_at_time(study, won)}."
        balanced = (
            study.measures[BALANCED].contrast_of(best.name) if BALANCED in study.measures else None
        )
        if balanced and balanced.verdict == "worse":
            text += " Its balanced accuracy is worse."
        return text
    text = f"{title(study)}: no pool is shown to beat it."
    if same := [c for c in judged.values() if c.verdict == "same" and c.baseline == best.name]:
        fastest = min(same, key=lambda contrast: time_ratio(study, contrast).mean or 1)
        text += f" {fastest.candidate} is the same{_at_time(study, fastest)}."
    return text


def time_ratio(study: Study, contrast: Judged) -> Interval:
    """The network's forward time with the candidate, over its time with the baseline."""
    timed = {pool.name: pool.cost.network.id for pool in study.pools if pool.cost.network}
    if not study.profile or not timed.keys() >= {contrast.candidate, contrast.baseline}:
        return Interval()
    samples = {case.id: case.samples for case in study.profile.cases}
    return paired_ratio(
        samples[timed[contrast.candidate]], samples[timed[contrast.baseline]], "network"
    )


def _at_time(study: Study, contrast: Judged) -> str:
    if not (ratio := time_ratio(study, contrast)).mean:
        return ""
    if formats.is_noisy(ratio):
        return "; the timing was too noisy to give its cost"
    return ", at " + formats.interval(ratio, formats.ratio).replace(" (", "x the network's time (")


def _recommended(study: Study) -> PoolResult | None:
    name = study.recommended
    return next((pool for pool in study.pools if pool.name == name), None)
