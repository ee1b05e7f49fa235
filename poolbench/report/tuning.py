"""What a comparison's report says of its tuning: validation scores alone."""

from collections import Counter
from collections.abc import Iterator

from ..config.pool_list import option_text
from ..results.study import RunOutcome, Study, Tuning
from . import formats
from .markdown import Table


def describe(tuning: Tuning, place: int | None = None) -> str:
    """The chosen setting, or the one tried at `place`."""
    setting = tuning.tried[tuning.chosen if place is None else place]
    options = (f"{key}={option_text(value)}" for key, value in setting.options.items())
    return ", ".join([*options, f"lr={setting.lr:g}"])


def tally(study: Study) -> str:
    tried = [setting for own in (study.tuning or {}).values() for setting in own.tried]
    runs = [run for setting in tried for run in setting.runs]
    broken = _broken(runs)
    return (
        f"Those are the settings chosen on validation data, out of {len(tried):,} tried in "
        f"{formats.count(len(runs), 'run')}{f' ({broken})' if broken else ''}."
    )


def notes(study: Study) -> Iterator[str]:
    by_tries: dict[int, list[str]] = {}
    by_edge: dict[str, list[str]] = {}
    for name, search in (study.tuning or {}).items():
        by_tries.setdefault(len(search.tried), []).append(name)
        if search.lr_edge:
            edge = f"the {search.lr_edge} ({search.tried[search.chosen].lr:g})"
            by_edge.setdefault(edge, []).append(name)
    if len(by_tries) > 1:
        listed = "; ".join(f"{n} for {', '.join(by_tries[n])}" for n in sorted(by_tries))
        yield f"The pools had unequal numbers of tries, which favours those with more: {listed}."
    if by_edge:
        listed = "; ".join(f"{edge} for {', '.join(names)}" for edge, names in by_edge.items())
        yield (
            f"The best learning rate is at the edge of the grid, so a better one may lie beyond: "
            f"{listed}."
        )


def table(study: Study) -> Table:
    rows = [
        [
            "" if place else name,
            describe(search, place),
            _status(place == search.chosen, _broken(setting.runs)),
            formats.percent(setting.validation_accuracy),
            formats.number(setting.validation_loss),
        ]
        for name, search in (study.tuning or {}).items()
        for place, setting in enumerate(search.tried)
    ]
    header = ["Pool", "Setting", "Outcome", "Validation accuracy", "Validation loss"]
    return Table(header, rows, text_columns=3)


def _broken(runs: list[RunOutcome]) -> str:
    counts = Counter(run.status for run in runs if run.status != "done")
    return ", ".join(f"{number} {status}" for status, number in sorted(counts.items()))


def _status(is_chosen: bool, broken: str) -> str:
    if not is_chosen:
        return broken
    return f"chosen, {broken}" if broken else "chosen"
