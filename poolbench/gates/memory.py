"""The verdict on peak memory, which needs no statistics as it is the same in every run."""

from ..results.profile import MemoryVerdict

LEAST_BYTES = 64 * 2**10  # a smaller change is a large share of a tiny case, and harms nobody


def judge_memory(old: int | None, new: int | None, threshold: float) -> MemoryVerdict | None:
    """None if either side has no figure."""
    if old is None or new is None:
        return None
    smaller, larger = sorted((old, new))
    if larger - smaller <= max(threshold * smaller, LEAST_BYTES):
        return "same"
    return "larger" if new > old else "smaller"
