"""The report of `profile`, and its tables."""

from pathlib import Path

from ..config.schema import LIBRARY_PREFIXES
from ..results.base import Interval
from ..results.history import History
from ..results.profile import Profile, TimedCase
from ..time_ratios import FasterLayouts, in_faster_layouts
from . import ci, formats
from .benchmarks import write_benchmarks
from .figures import history as history_figure
from .figures import throughput
from .figures.canvas import assign_looks
from .figures.throughput import Sweep
from .gate import file_table
from .grouping import grouped
from .markdown import Table, write_report
from .speed_gate import speed_findings

_ROW_ORDER = ("layer", "network", "reference", "copy", "read")


def write_profile(folder: Path, profile: Profile, history: History | None = None) -> None:
    """Write profile.json, the report, its figures and the files for CI into an empty folder.

    The profile must already have been added to `history`.
    """
    profile.write(folder / "profile.json")
    write_benchmarks(folder, profile)
    sections: dict[str, object]
    if profile.gate:
        findings = speed_findings(profile)
        ci.write_findings(folder, findings)
        sections = {"findings": findings, "files": file_table(profile.gate)}
    else:
        if sweeps := _sweeps(profile.cases):
            looks = assign_looks([case.pool for case in profile.cases if case.pool])
            sustained = _sweeps([c for c in profile.cases if c.clock in (None, "throughput")])
            throughput.draw(folder / "figures/throughput.png", sustained, looks)
        sections = {
            "headline": headline(profile),
            "main_table": main_table(profile),
            "layouts": overview_tables(profile),
            "details": {title: _detail_table(cases) for title, cases in _by_input(profile).items()},
            "sweeps": {title: _sweep_table(sweep) for title, sweep in sweeps.items()},
        }
    drawn = history and _draw_history(folder, profile, history)
    write_report(folder / "report.md", "profile", profile=profile, history=drawn, **sections)


def _draw_history(folder: Path, profile: Profile, history: History) -> dict[str, list[str]]:
    entries, problems = history
    commits = history_figure.latest_commits(entries)
    inputs = _by_input(profile)
    for number, cases in enumerate(inputs.values(), 1):
        panels = grouped([case for case in cases if case.is_tracked], _row_name)
        history_figure.draw(folder / f"figures/history-{number}.png", panels, entries, commits)
    return {"commits": commits, "inputs": list(inputs), "problems": problems}


def headline(profile: Profile) -> str:
    """Each pool's forward time in its faster layout, over max pooling's in its faster layout."""
    forward = [c for c in _main_cases(profile) if c.kind == "layer" and c.passes == "forward"]
    by_clock = grouped(forward, lambda case: formats.with_clock("Forward", case.clock))
    return " ".join(_ratios_to_max(profile, *item) for item in by_clock.items())


def _ratios_to_max(profile: Profile, title: str, forward: list[TimedCase]) -> str:
    findings = []
    for name, cases in grouped([case for case in forward if not case.is_max], _row_name).items():
        ratios = sorted(_faster(profile, case).ratio.mean or 0.0 for case in cases)
        ends = dict.fromkeys(formats.ratio(value) for value in (ratios[0], ratios[-1]))
        findings.append(f"{name} takes {' to '.join(ends)}")
    if not findings:
        case = _faster(profile, forward[0]).case
        return f"Max pooling takes {formats.duration(case.median)} on {_title(case)}."
    title += ", in multiples of max pooling's time"
    if len({case.layout for case in forward}) > 1:
        title += ", with each in its faster layout"
    return f"{title}: {'; '.join(findings)}."


def main_table(profile: Profile) -> Table:
    """A row for each input and pool, with each pass in its faster layout."""
    rows = []
    for title, cases in _by_input(profile).items():
        for number, (name, members) in enumerate(grouped(cases, _row_name).items()):
            row = {"Input": "" if number else title, "Pool": name}
            for case in members:
                faster = _faster(profile, case)
                time, layout = _time(faster.case, faster.ratio), formats.LAYOUTS[faster.case.layout]
                row[case.passes.capitalize()] = f"{time} {layout}"
            rows.append(row)
    return Table.of(rows, text_columns=2)


def _faster(profile: Profile, case: TimedCase) -> FasterLayouts:
    found = in_faster_layouts(profile, case.id, case.group)
    assert found, "only a profile of --against lacks max pooling"
    return found


def overview_tables(profile: Profile) -> dict[str, Table]:
    """For each input, a row a pool and a column for each layout and pass, with ratios in it."""
    return {title: _layout_table(cases) for title, cases in _by_input(profile).items()}


def _layout_table(cases: list[TimedCase]) -> Table:
    rows = [
        {"Pool": name} | {_column_name(case): _time(case, case.ratio_to_max) for case in row}
        for name, row in grouped(sorted(cases, key=_pass_and_layout), _row_name).items()
    ]
    return Table.of(rows)


def _detail_table(cases: list[TimedCase]) -> Table:
    has_peaks = any(case.peak_bytes is not None for case in cases)
    copies = {case.layout: case.gigabytes_per_second for case in cases if case.kind == "copy"}
    rows = []
    for case in sorted(cases, key=_pass_and_layout):
        interval = f"{formats.duration(case.low)} to {formats.duration(case.high)}"
        ratio = case.ratio_to_max or Interval()
        row = {
            "Pool": _row_name(case),
            "Pass": case.passes,
            "Layout": formats.LAYOUTS[case.layout],
            "Median": formats.duration(case.median),
            "95% interval": formats.MISSING if case.low is None else interval,
            "p95": formats.duration(case.p95),
            "Ratio to max": "1.00" if case.is_max else formats.interval(ratio, formats.ratio),
            "Images/s": formats.number(case.images_per_second),
        }
        if (rate := case.gigabytes_per_second) and (copy_rate := copies[case.layout]):
            row["GB/s (of a copy's)"] = f"{formats.number(rate)} ({rate / copy_rate:.0%})"
        if has_peaks:
            row["Peak MiB"] = formats.mebibytes(case.peak_bytes)
        rows.append(row)
    return Table.of(rows, text_columns=3)


def _sweeps(timed: list[TimedCase]) -> dict[str, Sweep]:
    """Forward layer cases by input, layout and pool, where there is more than one batch size."""
    cases = [case for case in timed if case.kind == "layer" and case.passes == "forward"]
    return {
        title: {
            layout: grouped(sorted(in_layout, key=lambda case: case.shape[0]), _row_name)
            for layout, in_layout in grouped(members, lambda case: case.layout).items()
        }
        for title, members in grouped(cases, lambda case: _title(case, any_batch=True)).items()
        if len({case.shape[0] for case in members}) > 1
    }


def _sweep_table(sweep: Sweep) -> Table:
    rows = [
        {"Pool": name, "Layout": formats.LAYOUTS[layout]}
        | {f"Batch {case.shape[0]:,}": _time(case, case.ratio_to_max) for case in row}
        for layout, pools in sweep.items()
        for name, row in pools.items()
    ]
    return Table.of(rows, text_columns=2)


def _main_cases(profile: Profile) -> list[TimedCase]:
    return [case for case in profile.cases if not case.sweep]


def _by_input(profile: Profile) -> dict[str, list[TimedCase]]:
    # The group tells inputs apart, since two networks may differ in what their title omits.
    inputs = grouped(
        _main_cases(profile), lambda c: f"{c.group.rsplit('/', 3)[0]}/{c.dtype}/{c.clock}"
    )
    titled: dict[str, list[TimedCase]] = {}
    for cases in inputs.values():
        title = _title(cases[0])
        if title in titled:
            title += f" (variant {len(titled) + 1})"
        titled[title] = sorted(cases, key=lambda case: _ROW_ORDER.index(case.kind))
    return titled


def _title(case: TimedCase, any_batch: bool = False) -> str:
    shape = f"{'N' if any_batch else case.shape[0]}x{formats.size(case.shape[1:])}"
    network = f"{case.network} network on " if case.network else ""
    if case.network and case.network.startswith(LIBRARY_PREFIXES):  # whose sites have the sizes
        return formats.with_clock(f"{network}{shape}", case.clock)
    padding = f", padding {case.padding}" if case.padding else ""
    title = f"{network}{shape}, kernel {case.kernel}, stride {case.stride}{padding}"
    return formats.with_clock(title, case.clock)


def _pass_and_layout(case: TimedCase) -> tuple[str, bool]:
    return case.passes, case.layout != "nchw"


def _column_name(case: TimedCase) -> str:
    return f"{case.passes.capitalize()}, {formats.LAYOUTS[case.layout]}"


def _row_name(case: TimedCase) -> str:
    names = {
        "reference": f"{case.pool} (reference)",
        "copy": "copy of the input",
        "read": "sum of the input",
    }
    return str(names.get(case.kind, case.pool))


def _time(case: TimedCase, to_max: Interval | None) -> str:
    return formats.time_and_ratio(case.median, None if case.is_max else to_max)
