"""Numbers as reports show them."""

from ..storage import Document

MISSING = "n/a"
LAYOUTS = {"nchw": "NCHW", "channels_last": "channels_last"}


def percent(share: float | None) -> str:
    return MISSING if share is None else f"{100 * share:.1f}%"


def points(share: float, signed: bool = False) -> str:
    """A difference of accuracies; with two decimals where one would show a small one as zero."""
    decimals = 2 if 0 < abs(share) < 0.001 else 1
    return f"{100 * share:{'+' if signed else ''}z.{decimals}f}"


def percent_interval(estimate: Document) -> str:
    if estimate["low"] is None:
        return percent(estimate["mean"])
    return (
        f"{percent(estimate['mean'])} ({100 * estimate['low']:.1f} to {100 * estimate['high']:.1f})"
    )


def points_interval(estimate: Document) -> str:
    if estimate["mean"] is None:
        return MISSING
    mean = points(estimate["mean"], signed=True)
    if estimate["low"] is None:
        return mean
    low, high = (points(estimate[end], signed=True) for end in ("low", "high"))
    return f"{mean} ({low} to {high})"


def signed_interval(estimate: Document, decimals: int) -> str:
    if estimate["mean"] is None:
        return MISSING
    mean, low, high = (f"{estimate[key] or 0:+z.{decimals}f}" for key in ("mean", "low", "high"))
    return mean if estimate["low"] is None else f"{mean} ({low} to {high})"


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


def ratio_interval(estimate: Document) -> str:
    if estimate["low"] in (None, estimate["high"]):
        return ratio(estimate["mean"])
    return f"{ratio(estimate['mean'])} ({ratio(estimate['low'])} to {ratio(estimate['high'])})"


def corrected_p(judged: Document) -> str:
    if judged["difference"]["low"] is None:
        return MISSING
    return "under 0.001" if judged["p_holm"] < 0.001 else f"{judged['p_holm']:.3f}"


def size(sides: list[int] | tuple[int, ...]) -> str:
    return "x".join(map(str, sides))


def count(amount: int, noun: str) -> str:
    plural = f"{noun}es" if noun.endswith("s") else f"{noun}s"
    return f"{amount:,} {noun if amount == 1 else plural}"


def machine(environment: Document) -> str:
    hardware = f"{environment['cpu']}, {count(environment['threads'], 'thread')}"
    if environment["gpu"]:
        hardware = f"{environment['gpu']}; {hardware}"
    packages = ("poolbench", "python", "torch", "numba", "triton")
    versions = ", ".join(f"{name} {environment[name]}" for name in packages if environment[name])
    return f"{hardware}; {environment['system']}; {versions}"
