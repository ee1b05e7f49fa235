"""What a speed gate or an accuracy gate found."""

from typing import Literal

from pydantic import JsonValue

from .base import Interval, Model, omitted_if_none
from .environment import Versions


class GateSide(Versions):
    """The baseline or the code under test. Which fields are known depends on the gate."""

    system: str | None = None
    cpu: str | None = None
    threads: int | None = None
    gpu: str | None = None
    source: str | None = None  # a digest of the user's code
    files: dict[str, str] = {}  # the SHA-256 of each source file, with --against


class GateSides(Model):
    old: GateSide
    new: GateSide


class Gate(Model):
    passed: bool
    sides: GateSides
    new: list[str]  # what the baseline lacks
    vanished: list[str]  # what only the baseline has


class GatedMeasure(Model):
    verdict: Literal["better", "worse", "same", "unclear"]
    difference: Interval
    p_holm: float
    margin: float
    baseline: float | None  # the stored value
    accuracy: float | None


class GatedPool(GatedMeasure):
    name: str
    fails: bool
    newly: dict[Literal["failed", "diverged", "collapsed"], list[int]]  # the seeds
    other_differences: dict[str, list[JsonValue]]  # by setting, the old value and the new
    balanced: GatedMeasure | None = omitted_if_none()  # on imbalanced data


class AccuracyGate(Gate):
    mode: Literal["accuracy"] = "accuracy"
    margin: float | None  # as it was given, from 0 to 1
    pools: list[GatedPool]
