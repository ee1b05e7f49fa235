"""What a comparison's report says of its tuning: validation scores alone."""

from collections.abc import Iterator

from ..config.pool_list import option_text
from ..results.measures import PRIMARY_NAMES
from ..results.run import count_broken
from ..results.study import BrokenRuns, RunOutcome, Study, Tuning
from . import formats
from .grouping import grouped
from .markdown import Table


def describe(tuning: Tuning, place: int | None = None) -> str:
    """The chosen setting, or the one tried at `place`."""
    setting = tuning.tried[tuning.chosen if place is None else place]
    options = (f"{key}={option_text(value)}" for key, value in setting.options.items())
    return ", ".join([*options, f"lr={setting.lr:g}"])


def tally(study: Study) -> str:
    tried = [setting for own in (study.tuning or {}).values() for setting in own.tried]
    runs = [run for setting in tried for run in setting.runs]
    counted = formats.marked(formats.count(len(runs), "run"), _broken(runs))
    return (
        f"Those are the settings chosen on validation data, of {len(tried):,} tried in {counted}."
    )


def notes(study: Study) -> Iterator[str]:
    searches = study.tuning or {}

    def edge(pool: str) -> str:
        search = searches[pool]
        return f"the {search.lr_edge} ({search.tried[search.chosen].lr:g})"

    if len(by_tries := grouped(searches, lambda pool: len(searches[pool].tried))) > 1:
        listed = formats.for_each(by_tries)
        yield f"The pools had unequal numbers of tries, which favours those with more: {listed}."
    if by_edge := grouped((pool for pool in searches if searches[pool].lr_edge), edge):
        yield (
            f"The best learning rate is at the edge of the grid, so a better one may lie beyond: "
            f"{formats.for_each(by_edge)}."
        )


def table(study: Study) -> Table:
    rows = [
        [
            "" if place else name,
            describe(search, place),
            formats.marked("chosen" if place == search.chosen else "", _broken(setting.runs)),
            formats.percent(setting.validation_accuracy),
            formats.number(setting.validation_loss),
        ]
        for name, search in (study.tuning or {}).items()
        for place, setting in enumerate(search.tried)
    ]
    score = f"Validation {PRIMARY_NAMES[study.primary]}"
    header = ["Pool", "Setting", "Outcome", score, "Validation loss"]
    return Table(header, rows, text_columns=3)


def _broken(runs: list[RunOutcome]) -> BrokenRuns:
    return count_broken(run.status for run in runs)
