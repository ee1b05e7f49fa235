"""The report of `compare`."""

from pathlib import Path

import numpy as np

from ..storage import Document
from ..study.arms import Arm
from ..study.summary import SUMMARY_FORMAT
from . import answer, figures, formats, timing
from .markdown import Table, claim, write_report

FIGURES = ("convergence", "accuracy-latency", "confusions", "feature-maps")


def _figure(out: Path, name: str) -> Path:
    return out / "figures" / f"{name}.png"


def claim_folder(out: Path) -> None:
    claim(
        out / "report.md",
        out / "summary.json",
        SUMMARY_FORMAT,
        [_figure(out, name) for name in FIGURES],
    )


def write_comparison(out: Path, summary: Document, arms: list[Arm]) -> None:
    SUMMARY_FORMAT.write(out / "summary.json", summary)
    scored = [pool for pool in summary["pools"] if pool["confusion"]]
    timed = [pool for pool in scored if pool["cost"]["layer"]]
    map_seed, maps = _same_feature_maps(arms)
    write_report(
        out / "report.md",
        "comparison",
        summary=summary,
        headline=answer.headline(summary),
        tally=answer.tally(summary),
        caveats=answer.caveats(summary),
        main_table=answer.main_table(summary),
        contrasts=_contrast_table(summary),
        convergence=_convergence_table(summary),
        costs=timing.overview_tables(summary["profile"]) if summary["profile"] else {},
        confused=_confused_table(scored, summary["data"]["classes"]),
        seeds=_seed_table(summary),
        settings=settings_table(summary["pools"][0]["settings"]),
        failures=[
            (p["name"], run) for p in summary["pools"] for run in p["runs"] if "error" in run
        ],
        scored=bool(scored),
        timed=bool(timed),
        map_seed=map_seed,
        unmapped=[arm.name for arm in arms if arm.name not in maps],
    )

    for name in FIGURES:  # no figure of an earlier command may outlive its report
        _figure(out, name).unlink(missing_ok=True)
    if not scored:
        return
    looks = figures.assign_looks([pool["name"] for pool in summary["pools"]])
    curves = {pool["name"]: pool["curves"] for pool in scored}
    figures.convergence(_figure(out, "convergence"), curves, looks, summary["target"])
    if timed:
        figures.accuracy_against_latency(_figure(out, "accuracy-latency"), timed, looks)
    matrices = {pool["name"]: pool["confusion"] for pool in scored}
    figures.confusions(_figure(out, "confusions"), matrices, summary["data"]["classes"], looks)
    figures.feature_maps(_figure(out, "feature-maps"), maps, "initial", looks)


def _same_feature_maps(arms: list[Arm]) -> tuple[int | None, dict[str, dict[str, np.ndarray]]]:
    """The seed that most arms finished, and the arrays of those whose pool saw the same maps."""
    seeds = sorted(seed for arm in arms for seed in arm.finished)
    if not seeds:
        return None, {}
    seed = max(seeds, key=seeds.count)
    stored = {arm.name: arm.finished[seed].arrays for arm in arms if seed in arm.finished}
    first = next(iter(stored.values()))["initial_before"]
    return seed, {
        name: arrays
        for name, arrays in stored.items()
        if arrays["initial_before"].shape == first.shape
        and np.allclose(arrays["initial_before"], first, atol=1e-3)
    }


def _contrast_table(summary: Document) -> Table:
    header = [
        "Candidate",
        "Baseline",
        "Verdict",
        "Seeds",
        "Difference, points",
        "p",
        "p after Holm",
    ]
    rows = [
        [
            contrast["candidate"],
            contrast["baseline"],
            contrast["verdict"],
            str(len(contrast["seeds"])),
            formats.points_interval(contrast["difference"]),
            *(
                formats.MISSING
                if contrast["difference"]["low"] is None
                else formats.p_value(contrast[key])
                for key in ("p", "p_holm")
            ),
        ]
        for contrast in summary["contrasts"]
    ]
    return Table(header, rows, text_columns=3)


def _convergence_table(summary: Document) -> Table:
    judged = {
        contrast["candidate"]: contrast["convergence"]
        for contrast in reversed(summary["contrasts"])
    }
    rows = []
    for pool in summary["pools"]:
        speed, to_target = judged.get(pool["name"]), pool["to_target"]
        finished = sum("accuracy" in run for run in pool["runs"])
        rows.append(
            [
                pool["name"],
                speed["verdict"] if speed else pool["verdict"] or "not judged",
                formats.percent_interval(pool["area_under_curve"]),
                formats.points_interval(speed["difference"]) if speed else "",
                f"{finished - to_target['missed']} of {len(pool['runs'])}",
                "never" if to_target["seconds"] is None else formats.duration(to_target["seconds"]),
                formats.duration(pool["seconds_per_epoch"]),
            ]
        )
    header = [
        "Pool",
        "Verdict",
        "Area under the curve",
        "Difference, points",
        "Reached the target",
        "Time to it",
        "Time an epoch",
    ]
    return Table(header, rows, text_columns=2)


def _confused_table(pools: list[Document], classes: list[str]) -> Table:
    rows = []
    for pool in pools:
        errors = np.array(pool["confusion"])
        np.fill_diagonal(errors, 0)
        worst = zip(
            *np.unravel_index(np.argsort(-errors, axis=None, kind="stable")[:3], errors.shape),
            strict=True,
        )
        pairs = [f"{classes[i]} as {classes[j]} ({errors[i, j]})" for i, j in worst if errors[i, j]]
        rows.append([pool["name"], ", ".join(pairs) or "none"])
    return Table(["Pool", "Commonest errors, over all seeds"], rows, text_columns=2)


def _seed_table(summary: Document) -> Table:
    def cell(run: Document | None) -> str:
        if run is None or run["status"] == "failed":
            return "failed" if run else ""
        diverged = ", diverged" if run["status"] == "diverged" else ""
        return f"{formats.percent(run['accuracy'])} (epoch {run['kept_epoch']}{diverged})"

    by_seed = [{run["seed"]: run for run in pool["runs"]} for pool in summary["pools"]]
    seeds = sorted({seed for runs in by_seed for seed in runs})
    rows = [[str(seed), *(cell(runs.get(seed)) for runs in by_seed)] for seed in seeds]
    return Table(["Seed", *(pool["name"] for pool in summary["pools"])], rows)


def settings_table(settings: Document) -> Table:
    rows = []
    for section in ("data", "model", "pool", "train"):
        own = {
            key.partition(".")[2]: value
            for key, value in settings.items()
            if key.startswith(f"{section}.")
        }
        rows.append(
            [
                section,
                ", ".join(f"{key} {value}" for key, value in own.items() if value is not None),
            ]
        )
    return Table(["Section", "Settings"], rows, text_columns=2)
