"""`profile.json`: the timings of layers and networks."""

from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from ..config.schema import Layout
from .base import Interval, Model, StoredModel, json_key, omitted_if_none
from .environment import Environment
from .gate import Gate
from .spec import Size

if TYPE_CHECKING:
    import pandas

Kind = Literal["layer", "reference", "copy", "read", "network"]
Pass = Literal["forward", "forward+backward"]
Clock = Literal["device", "latency", "throughput"]
SpeedVerdict = Literal["slower", "faster", "same", "unclear"]
MemoryVerdict = Literal["larger", "smaller", "same"]

CLOCKS: dict[Clock, str] = {
    "device": "device time",
    "latency": "wall latency",
    "throughput": "sustained throughput",
}


class Times(Model):
    """In seconds, but for the samples. The interval is over the processes."""

    median: float
    low: float | None
    high: float | None
    p95: float
    samples: list[list[int]]  # in nanoseconds, a list for each process


class TimedCase(Times):
    """One pool on one input, in one layout and pass, and on a GPU by one clock."""

    id: str  # the same for the same work, in any profile
    group: str  # the same for the cases that share an input
    kind: Kind
    pool: str | None
    network: str | None
    shape: list[int]
    kernel: Size
    stride: Size
    padding: Size | None = omitted_if_none()
    layout: Layout
    dtype: str
    passes: Pass = json_key("pass")
    # None on a CPU, and for the GPU times of 0.1.0 and 0.2.0, which are by none of these clocks.
    clock: Clock | None = omitted_if_none()
    sweep: bool  # only a point of the throughput curve
    ratio_to_max: Interval | None  # in the same layout
    images_per_second: float
    gigabytes_per_second: float | None
    peak_gpu_bytes: int | None
    peak_cpu_bytes: int | None = omitted_if_none()
    from_plugin: bool | None = omitted_if_none()  # 0.1.0 and 0.2.0 did not record it
    # The rest is set for the cases that a gate has judged.
    verdict: SpeedVerdict | None = omitted_if_none()
    fails: bool | None = omitted_if_none()
    too_noisy: bool | None = omitted_if_none()  # a large slowdown was neither found nor ruled out
    change: Interval | None = omitted_if_none()  # the typical call's new time over its old
    total_change: Interval | None = omitted_if_none()  # the same for all calls, with --against
    p_corrected: float | None = omitted_if_none()
    baseline: Times | None = omitted_if_none()
    memory_verdict: MemoryVerdict | None = omitted_if_none()
    baseline_peak_bytes: int | None = omitted_if_none()

    @property
    def peak_bytes(self) -> int | None:
        return self.peak_cpu_bytes if self.peak_gpu_bytes is None else self.peak_gpu_bytes

    @property
    def is_tracked(self) -> bool:
        """Whether the gates' exports and the history include it."""
        return self.kind in ("layer", "network") and not self.sweep

    @property
    def is_max(self) -> bool:
        return self.kind in ("layer", "network") and self.id.split("/")[1] == "max"


class SpeedGate(Gate):
    """What a speed gate found. The verdicts themselves are in the profile's cases."""

    mode: Literal["against", "baseline"]
    threshold: float  # 0.1 is 10% slower
    memory_threshold: float | None = omitted_if_none()
    looks: list[int]  # the numbers of processes after which the cases are judged
    # A gate passes only once it has ruled out this slowdown in every case. 0.2.0 had no such rule.
    must_rule_out: float | None = omitted_if_none()
    too_noisy: bool = False  # it has not passed, although no case fails
    # With --baseline, max pooling's time now over its stored time.
    control_change: float | None = Field(
        default=None,
        validation_alias="yardstick",
        serialization_alias="yardstick",
        exclude_if=lambda value: value is None,
    )


class Profile(StoredModel):
    """The times of layers and networks, with a speed gate's verdicts if one was asked for."""

    format: str = "poolbench profile"
    format_version: int = 1
    name: str | None = omitted_if_none()  # a study's own timing has no name and no command
    command: str | None = omitted_if_none()
    gate: SpeedGate | None = omitted_if_none()
    environment: Environment
    device: str
    plugins: str | None  # a digest of the user's code
    processes: int
    rounds: int
    cases: list[TimedCase]

    @classmethod
    def migrate(cls, stored: dict[str, Any]) -> None:
        if stored["plugins"] is None:  # so no case is a plugin's, which 0.2.0 did not record
            for case in stored["cases"]:
                case.setdefault("from_plugin", False)

    @property
    def has_mixed_clocks(self) -> bool:
        """Whether it has the GPU times of 0.1.0 or 0.2.0, which include some of the host's."""
        return self.device == "cuda" and not any(case.clock for case in self.cases)

    def table(self) -> "pandas.DataFrame":
        """Tabulate the cases.

        Returns:
            A row for each case, with the keys of `profile.json` as columns, less the samples.
            Times are in seconds. An interval takes three columns, as in `ratio_to_max`,
            `ratio_to_max_low` and `ratio_to_max_high`.

        Example:
            >>> poolbench.profile(pools=["max", "blur"]).table()[["pool", "layout", "median"]]
        """
        import pandas

        left_out = {"samples": True, "baseline": {"samples"}}
        rows = [case.model_dump(exclude=left_out) for case in self.cases]  # type: ignore[arg-type]
        for row in rows:
            row["shape"] = "x".join(map(str, row["shape"]))
            row["ratio_to_max"] = row["ratio_to_max"] or Interval().model_dump()
        table = pandas.json_normalize(rows, sep="_")
        return table.rename(columns=lambda name: name.removesuffix("_mean"))
