"""What an accuracy gate found."""

from ..results.gate import GatedMeasure
from ..results.measures import PRIMARY_NAMES
from ..results.study import Study
from . import formats
from .gate import WORST_FIRST, Check, Findings, side_notes, skipped_checks, tally
from .headline import at_chance
from .markdown import Table


def accuracy_findings(study: Study) -> Findings:
    gate = study.gate
    assert gate
    pools = sorted(gate.pools, key=lambda pool: (not pool.fails, WORST_FIRST.index(pool.verdict)))
    counts = f"of {formats.count(len(pools), 'pool')}, {tally([pool.verdict for pool in pools])}"
    headline = [f"{'Passed' if gate.passed else 'Failed'}: {counts}."]
    broken_runs = {pool.name: pool.broken_runs for pool in study.pools}
    notes, rows, checks = side_notes(gate), [], []
    for pool in pools:
        rows.append(_row(pool.name, pool))
        verdict = rows[-1][1] = formats.marked(pool.verdict, broken_runs[pool.name])
        detail = f"{formats.points_interval(pool.difference)} points"
        if pool.balanced:
            rows.append(_row(f"{pool.name}, balanced accuracy", pool.balanced))
            detail += f"; balanced accuracy {pool.balanced.verdict}, {rows[-1][2]} points"
            if pool.balanced.verdict == "worse":
                headline.append(f"Balanced accuracy is worse for {pool.name}.")
        for status, seeds in pool.newly.items():
            listed = f"{'seeds' if len(seeds) > 1 else 'seed'} {', '.join(map(str, seeds))}"
            headline.append(f"Newly {status}: {pool.name}, {listed}.")
            detail += f"; newly {status}"
        checks.append(Check.of(pool.name, verdict, pool.fails, detail))
        notes += [f"{key} was {a}, is {b}." for key, (a, b) in pool.other_differences.items()]
    margin = formats.margin(pools)
    return Findings(
        title=f"{study.name}: {PRIMARY_NAMES[study.primary]} gate",
        headline=" ".join([*headline, at_chance(study)]).strip(),
        notes=list(dict.fromkeys(notes)),
        table=Table(["Pool", "Verdict", "Difference, points", "Old", "New"], rows, text_columns=2),
        method="Each pool is paired with its own stored seeds. Same means that the 95% interval is "
        f"within {margin}, or that no answer has changed. Otherwise worse or better is significant "
        "after Holm's correction. A worse pool fails if it lost more than that margin.",
        checks=checks + skipped_checks(gate),
    )


def _row(name: str, measure: GatedMeasure) -> list[str]:
    scores = map(formats.percent, (measure.baseline, measure.accuracy))
    return [name, measure.verdict, formats.points_interval(measure.difference), *scores]
