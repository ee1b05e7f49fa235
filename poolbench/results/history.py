"""`*.history.json`: one profile's times, with the commit that they were measured at."""

from typing import NamedTuple

from .base import Model, StoredModel
from .environment import Environment


class HistoryTimes(Model):
    median: float
    low: float | None
    high: float | None


class HistoryEntry(StoredModel):
    format: str = "poolbench history"
    format_version: int = 1
    commit: str
    committed: int | None  # in seconds since 1970, where git knows the commit
    recorded: float
    environment: Environment
    cases: dict[str, HistoryTimes]  # by id


class History(NamedTuple):
    entries: list[HistoryEntry]  # the oldest commit first
    problems: list[str]  # what is wrong with each file that was left out
