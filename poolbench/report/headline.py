"""The top of a comparison's report: the result in a sentence, and the main table."""

from collections.abc import Sequence

from ..results.base import MIN_IMAGES, MIN_SEEDS, Interval
from ..results.measures import BALANCED, PRIMARY_NAMES
from ..results.study import Judged, Study
from . import formats, tuning
from .grouping import grouped

MOST_IN_TURN = 4  # more pools than this are grouped by their verdicts


def headline(study: Study) -> str:
    accuracies = {pool.name: pool.accuracy for pool in study.pools}
    measure = "" if study.primary == "accuracy" else f" {PRIMARY_NAMES[study.primary]}"
    sentences = _sentences(accuracies, study.contrasts, f"{measure} on {study.data.name}")
    if balanced := study.measures.get(BALANCED):
        levels = {name: balanced.pools.get(name, Interval()) for name in accuracies}
        sentences += _sentences(levels, balanced.contrasts, " in balanced accuracy")
    return " ".join([*sentences, margins(study)]).strip()


def margins(study: Study) -> str:
    balanced = study.measures.get(BALANCED)
    judged: dict[str, Sequence[Judged]] = {
        "accuracy": study.contrasts,
        "balanced accuracy": balanced.contrasts if balanced else [],
    }
    return formats.margins_by_task(judged)


def _sentences(levels: dict[str, Interval], contrasts: Sequence[Judged], setting: str) -> list[str]:
    if not contrasts:
        [(name, level)] = levels.items()
        return [f"{name}, the only pool, scores {formats.percent_interval(level)}{setting}."]
    sentences = []
    for baseline, group in grouped(contrasts, lambda contrast: contrast.baseline).items():
        findings = map(_finding, group) if len(group) <= MOST_IN_TURN else _by_verdict(group)
        mean = levels[baseline].mean
        score = "no run finished" if mean is None else formats.percent(mean) + setting
        sentences.append(f"Against {baseline} ({score}), {'; '.join(findings)}.")
    return sentences


_TOO_FEW = (
    f"a verdict needs at least {MIN_SEEDS} paired seeds and {MIN_IMAGES} test images or groups"
)


def _finding(contrast: Judged) -> str:
    name, difference = contrast.candidate, contrast.difference
    if difference.mean is None:
        return f"{name} cannot be judged (no seed finished for both)"
    ends = _TOO_FEW
    if difference.low is not None and difference.high is not None:
        ends = " to ".join(formats.points(end) for end in (difference.low, difference.high))
    verdict: str = "the same" if contrast.verdict == "same" else contrast.verdict
    verdict = formats.marked(verdict, contrast.broken_runs)
    return f"{name} is {verdict}, at {formats.points(difference.mean)} points ({ends})"


def _by_verdict(contrasts: list[Judged]) -> list[str]:
    def are(count: int) -> str:
        return {0: "none is clearly", 1: "1 is"}.get(count, f"{count} are")

    findings = []
    for verdict in ("better", "worse"):
        group = [contrast for contrast in contrasts if contrast.verdict == verdict]
        group.sort(key=lambda contrast: -abs(contrast.difference.mean or 0))
        gaps = [
            f"{formats.marked(formats.quoted(c.candidate), c.broken_runs)} at "
            + formats.points_interval(c.difference)
            for c in group
        ]
        listed = f": {formats.first_few(gaps, MOST_IN_TURN)}" if gaps else ""
        findings.append(f"{are(len(group))} {verdict}{listed}")
    findings[0] = f"in points, of {len(contrasts)} pools, {findings[0]}"
    if same := sum(contrast.verdict == "same" for contrast in contrasts):
        findings.append(f"{are(same)} the same")
    unclear = [contrast.difference for contrast in contrasts if contrast.verdict == "unclear"]
    if bounded := sorted((d for d in unclear if d.low is not None), key=lambda d: d.mean or 0):
        ends = dict.fromkeys(map(formats.points_interval, (bounded[0], bounded[-1])))
        preposition = "from" if len(ends) > 1 else "at"
        findings.append(f"{are(len(bounded))} unclear, {preposition} {' up to '.join(ends)}")
    if unjudged := len(unclear) - len(bounded):
        findings.append(f"{unjudged} cannot be judged ({_TOO_FEW})")
    if broken := [formats.quoted(c.candidate) for c in contrasts if c.broken_runs]:
        findings.append(f"runs diverged or failed for {formats.first_few(broken, MOST_IN_TURN)}")
    return findings


def at_chance(study: Study) -> str:
    """Empty unless a run scored no better than always answering the commonest class."""
    counts = {pool.name: study.at_chance(pool) for pool in study.pools}
    if not any(counts.values()):
        return ""
    finished = sum(len(pool.accuracies) for pool in study.pools)
    whose = "No run is"
    if (flagged := sum(counts.values())) < finished:
        verb = "is" if flagged == 1 else "are"
        whose = f"{flagged} of {finished} runs ({_whose(counts)}) {verb} no"
    return (
        f"{whose} better than chance: always answering the commonest class scores "
        f"{formats.percent(study.chance)}. Check the pool, the data and the learning rate."
    )


def covers_seeds(study: Study) -> bool:
    """Whether every pool's interval covers its seeds, beside the test set."""
    seeds = (len(pool.accuracies) for pool in study.pools)
    return (study.data.test_groups or study.data.test) >= MIN_IMAGES and 1 not in seeds


def data_used(study: Study) -> str:
    data = study.data
    used = data.test + (0 if data.folds else data.train + data.validation)
    if data.whole and used < data.whole:
        return f"It used {used:,} of the {data.whole:,} images of {data.name}."
    return f"It used {formats.count(used, 'image')} of {data.name}."


def tally(study: Study) -> str:
    """How the runs ended."""
    pools, target = study.pools, f"{100 * study.target:g}%"
    outcomes = {
        status: {pool.name: sum(seed.status == status for seed in pool.seeds) for pool in pools}
        for status in ("failed", "diverged")
    }
    outcomes[f"never reached {target}"] = {pool.name: pool.to_target.missed for pool in pools}
    problems = [
        f"{sum(counts.values())} {outcome} ({_whose(counts)})"
        for outcome, counts in outcomes.items()
        if any(counts.values())
    ]
    noun = "cross-validation" if study.data.folds else "run"
    runs = formats.count(sum(len(pool.seeds) for pool in pools), noun)
    reached = "" if at_chance(study) else f", and each reached {target}"
    outcome = "; ".join(problems) or f"none failed or diverged{reached}"
    seeds = formats.for_each(
        grouped([p.name for p in pools], {p.name: len(p.seeds) for p in pools}.get)
    )
    rounds = f" Seeds were added in rounds: {seeds}." if study.max_seeds else ""
    return f"Of {runs}, {outcome}.{rounds}" + (f" {tuning.tally(study)}" if study.tuning else "")


def _whose(counts: dict[str, int]) -> str:
    by_number = grouped(filter(counts.get, counts), counts.get)
    return "; ".join(
        f"{formats.names(names)}: {number}{' each' if len(names) > 1 else ''}"
        for number, names in by_number.items()
    )
