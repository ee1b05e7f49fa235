"""Brings the JSON of summaries, suites and evaluations from format 1 up to date, in place."""

from collections import Counter
from collections.abc import Iterator
from statistics import fmean
from typing import Any

from .run import count_broken

Json = dict[str, Any]

FIRST_MARGIN = 0.005  # of a summary that stored none


def migrate_summary(stored: Json) -> None:
    if stored["format_version"] > 1:
        return
    if (robustness := stored.pop("robustness", None)) and "measures" not in stored:
        pools, strengths = robustness["pools"], robustness["strengths"]
        shifted = {name: levels["consistency"] for name, levels in pools.items()}
        deformed = {
            name: levels["deformed"]
            | {"strengths": strengths, "by_strength": levels["by_strength"]}
            for name, levels in pools.items()
        }
        stored["measures"] = {
            "consistency": {"pools": shifted, "contrasts": robustness["consistency"]},
            "deformed_accuracy": {"pools": deformed, "contrasts": robustness["deformed"]},
        }
    if gate := stored.get("gate"):
        add_margins(gate, gate["margin"])
    add_margins(stored, stored.setdefault("margin", FIRST_MARGIN))
    _add_broken_runs(stored, stored)


def migrate_suite(stored: Json) -> None:
    if stored["format_version"] > 1:
        return
    for summary, column in zip(stored["tasks"], stored["columns"], strict=False):
        migrate_summary(summary)
        _add_broken_runs(column, summary)
    add_margins(stored["columns"], stored["margin"])


def migrate_evaluation(stored: Json) -> None:
    if "measures" not in stored and (points := stored.get("deformation")):
        deformed = {
            "mean": fmean(point["accuracy"]["mean"] for point in points),
            "strengths": [point["strength"] for point in points],
            "by_strength": [point["accuracy"] for point in points],
        }
        stored["measures"] = {"consistency": stored["consistency"], "deformed_accuracy": deformed}


def add_margins(stored: Any, margin: float) -> None:
    """Format 1 had one margin for all of a result's verdicts."""
    for judged in _objects_with("p_holm", stored):
        judged.setdefault("margin", margin)


def _add_broken_runs(stored: Json, summary: Json) -> None:
    by_pool = {
        pool["name"]: Counter(count_broken(r["status"] for s in pool["seeds"] for r in s["runs"]))
        for pool in summary["pools"]
    }
    for cell in stored.get("cells", []):
        cell["broken_runs"] = by_pool.get(cell["pool"], {})
    for judged in _objects_with("p_holm", stored):
        pools = judged.get("candidate"), judged.get("baseline")
        judged["broken_runs"] = sum((by_pool.get(pool, Counter()) for pool in pools), Counter())


def _objects_with(key: str, value: Any) -> Iterator[Json]:
    if isinstance(value, dict) and isinstance(value.get(key), int | float):
        yield value
    for inner in value.values() if isinstance(value, dict) else value:
        if isinstance(inner, dict) or (
            isinstance(inner, list) and inner and type(inner[0]) is dict
        ):
            yield from _objects_with(key, inner)
