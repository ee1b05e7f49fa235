"""Numbers as reports show them."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ..config.schema import MAX_SEEDS
from ..results.base import ALPHA, Interval
from ..results.environment import Environment, Versions
from ..results.gate import GatedMeasure
from ..results.profile import CLOCKS, Clock
from ..results.study import BrokenRuns, Judged
from .grouping import grouped

MISSING = "n/a"
NOISY_SPAN = 1.5  # from one end of a ratio's interval to the other
LAYOUTS = {"nchw": "NCHW", "channels_last": "channels_last"}


def percent(share: float | None) -> str:
    return MISSING if share is None else f"{100 * share:.1f}%"


def points(share: float) -> str:
    """A difference of accuracies; with two decimals where one would show a small one as zero."""
    decimals = 2 if 0 < abs(share) < 0.001 else 1
    return f"{100 * share:+z.{decimals}f}"


def percent_interval(estimate: Interval) -> str:
    if estimate.low is None or estimate.high is None:
        return percent(estimate.mean)
    return f"{percent(estimate.mean)} ({100 * estimate.low:.1f} to {100 * estimate.high:.1f})"


def points_interval(estimate: Interval) -> str:
    return interval(estimate, points)


def signed_interval(estimate: Interval, decimals: int) -> str:
    return interval(estimate, lambda value: f"{value:+z.{decimals}f}")


def interval(estimate: Interval, show: Callable[[float], str]) -> str:
    if estimate.mean is None:
        return MISSING
    if estimate.low is None or estimate.high is None:
        return show(estimate.mean)
    return f"{show(estimate.mean)} ({show(estimate.low)} to {show(estimate.high)})"


def number(value: float | None) -> str:
    """Three significant digits, and no exponent for the sizes that occur."""
    if value is None:
        return MISSING
    if abs(value) >= 1e9:
        return f"{value:.2e}"
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:#.3g}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return MISSING
    unit, size = next(
        (u, s) for u, s in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)) if seconds >= s or u == "µs"
    )
    return f"{number(seconds / size)} {unit}"


def ratio(value: float) -> str:
    return f"{value:.2f}" if value < 10 else number(value)


def is_noisy(estimate: Interval) -> bool:
    """Whether the interval of a ratio of times is missing, or too wide for its mean to be shown."""
    return not (estimate.low and estimate.high and estimate.high <= NOISY_SPAN * estimate.low)


def ratio_interval(estimate: Interval) -> str:
    if estimate.mean == estimate.low == estimate.high == 1:
        return "1.00x"
    return "too noisy" if is_noisy(estimate) else interval(estimate, ratio).replace(" (", "x (")


def time_and_ratio(seconds: float, to_max: Interval | None) -> str:
    return duration(seconds) + (f" ({ratio(to_max.mean)}x)" if to_max and to_max.mean else "")


def with_clock(title: str, clock: Clock | None) -> str:
    return f"{title}, {CLOCKS[clock]}" if clock else title


def mebibytes(size: int | None) -> str:
    return number(size and size / 2**20)


def broken_runs(counts: BrokenRuns) -> str:
    return ", ".join(f"{count(number, 'run')} {status}" for status, number in counts.items())


def marked(text: str, counts: BrokenRuns) -> str:
    return f"{text} ({broken_runs(counts)})" if counts else text


def verdict(judged: Judged) -> str:
    return marked(judged.verdict, judged.broken_runs)


def margin(contrasts: Iterable[Judged | GatedMeasure]) -> str:
    """Several baselines may have several margins."""
    ends = sorted(judged.margin for judged in contrasts)
    texts = dict.fromkeys(f"{float(f'{100 * end:.3g}'):g}" for end in ends[:1] + ends[-1:])
    return f"{' to '.join(texts)} points"


def margins_by_task(contrasts: Mapping[str, Sequence[Judged]]) -> str:
    """What `same` means, by task or by measure where that differs. Empty without contrasts."""
    groups = grouped(filter(contrasts.get, contrasts), lambda name: margin(contrasts[name]))
    if not groups:
        return ""
    usual = max(groups, key=lambda text: len(groups[text]))
    others = {text: group for text, group in groups.items() if text != usual}
    if others:
        return f"The same means within {usual}, but {for_each(others)}."
    return f"The same means within {usual}."


def quoted(name: str) -> str:
    """For a list, where a name such as regularized,window=5 would read as two."""
    return f'"{name}"' if "," in name else name


def names(listed: Iterable[str]) -> str:
    return ", ".join(map(quoted, listed))


def for_each(groups: Mapping[Any, list[str]]) -> str:
    """Such as `2 for max, avg; 4 for blur`."""
    return "; ".join(f"{value} for {names(group)}" for value, group in groups.items())


def pairs(contrasts: Iterable[Judged]) -> str:
    """Such as `avg, blur against max`."""
    return "; ".join(
        f"{', '.join(marked(quoted(c.candidate), c.broken_runs) for c in group)} against {baseline}"
        for baseline, group in grouped(contrasts, lambda judged: judged.baseline).items()
    )


def verdict_and_difference(judged: Judged) -> str:
    return f"{verdict(judged)}: {points_interval(judged.difference)}"


def verdict_counts(contrasts: Iterable[Judged]) -> str:
    counts = Counter[str](judged.verdict for judged in contrasts)
    return ", ".join(f"{counts[v]} {v}" for v in ("better", "same", "worse", "unclear"))


def corrected_p(judged: Judged) -> str:
    if judged.difference.low is None:
        return MISSING
    if judged.p_holm < ALPHA <= round(judged.p_holm, 3):  # 0.050 would contradict the verdict
        return f"under {ALPHA}"
    return "under 0.001" if judged.p_holm < 0.001 else f"{judged.p_holm:.3f}"


def needs(judged: Judged) -> str:
    """What a new study would need to settle an unclear verdict; empty for any other."""
    if not (found := judged.needs):
        return ""
    seeds = f"{found.seeds:,} seeds" if found.seeds else f"over {MAX_SEEDS:,} seeds"
    if found.limit == "seeds":
        return seeds
    if not found.images:
        return "over ten million test images"
    step = 10 ** (len(str(found.images)) - 2)  # two digits, rounded up
    return f"a larger test set ({math.ceil(found.images / step) * step:,} images, {seeds})"


def first_few(items: list[str], most: int, separator: str = ", ") -> str:
    rest = f", and {len(items) - most:,} more" if len(items) > most else ""
    return separator.join(items[:most]) + rest


def size(sides: list[int] | tuple[int, ...]) -> str:
    return "x".join(map(str, sides))


def count(amount: int, noun: str) -> str:
    plural = f"{noun}es" if noun.endswith("s") else f"{noun}s"
    return f"{amount:,} {noun if amount == 1 else plural}"


def machine(environment: Environment) -> str:
    hardware = f"{environment.cpu}, {count(environment.threads, 'thread')}"
    if environment.gpu:
        hardware = f"{environment.gpu}; {hardware}"
    versions = ((name, getattr(environment, name)) for name in Versions.model_fields)
    software = ", ".join(f"{name} {version}" for name, version in versions if version)
    return f"{hardware}; {environment.system}; {software}"


def left_out(seen: int, near_copies_checked: bool | None) -> list[str]:
    """Sentences on the images of other data that a run may have learnt from."""
    sentences = []
    if seen:
        sentences.append(
            f"Another {seen:,} images are left out, as copies or groups that were learnt."
        )
    if near_copies_checked is False:
        sentences.append(
            "The training data has moved or changed, so its images were recognised only by their "
            "exact pixels or their file names."
        )
    return sentences
