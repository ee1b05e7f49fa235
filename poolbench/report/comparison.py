"""The report of `compare`."""

import re
from pathlib import Path

from ..storage import Document
from ..study.arms import Arm
from ..study.summary import SUMMARY_FORMAT
from ..training.folder import Run
from . import answer, classes, formats, pictures, timing
from .figures import confusions, cost, curves
from .figures.canvas import Look, assign_looks
from .markdown import Table, claim, write_report

FIGURES = (
    "convergence",
    "accuracy-latency",
    "pairs",
    r"confusions(-epoch-\d+)?",
    *pictures.FIGURES,
)


def _figures_in(out: Path) -> list[Path]:
    return [
        path for path in out.glob("figures/*.png") if re.fullmatch("|".join(FIGURES), path.stem)
    ]


def claim_folder(out: Path) -> None:
    claim(out / "report.md", "comparison", out / "summary.json", SUMMARY_FORMAT, _figures_in(out))


def write_comparison(out: Path, summary: Document, arms: list[Arm], with_pictures: bool) -> None:
    SUMMARY_FORMAT.write(out / "summary.json", summary)
    for figure in _figures_in(out):  # no figure of an earlier command may outlive its report
        figure.unlink()
    looks = assign_looks([pool["name"] for pool in summary["pools"]])
    scored = [pool for pool in summary["pools"] if pool["per_class"]]
    shown = None
    if scored:
        _draw(out / "figures", summary, scored, looks)
    if scored and with_pictures:
        shown = pictures.draw_pictures(out / "figures", _runs_of_one_seed(arms), "initial", looks)

    snapshots = summary["snapshots"]
    write_report(
        out / "report.md",
        "comparison",
        summary=summary,
        headline=answer.headline(summary),
        tally=answer.tally(summary),
        data_used=answer.data_used(summary),
        covers_seeds=answer.covers_seeds(summary),
        caveats=answer.caveats(summary),
        main_table=answer.main_table(summary),
        contrasts=_contrast_table(summary),
        seeds=_seed_table(summary),
        convergence=_convergence_table(summary),
        areas=_area_table(summary),
        costs=timing.overview_tables(summary["profile"]) if summary["profile"] else {},
        measures=classes.measure_table(scored),
        errors=classes.commonest_errors(snapshots[0]["confusions"], summary["data"]["classes"]),
        snapshots=[(s, classes.change_table(s), classes.group_table(s)) for s in snapshots],
        pairs=classes.pair_table(summary["pairs"]),
        settings=settings_table(summary["pools"][0]["settings"]),
        scored=bool(scored),
        timed=any(pool["cost"]["layer"] for pool in scored),
        pictures=shown,
    )


def _draw(folder: Path, summary: Document, scored: list[Document], looks: dict[str, Look]) -> None:
    curves.convergence(folder / "convergence.png", _by_geometry(scored), looks, summary["target"])
    if timed := [pool for pool in scored if pool["cost"]["layer"]]:
        cost.accuracy_against_latency(folder / "accuracy-latency.png", timed, looks)
    if summary["pairs"]:
        curves.pair_confusions(folder / "pairs.png", summary["pairs"], looks)
    for snapshot in summary["snapshots"]:
        path = folder / f"confusions{f'-epoch-{epoch}' if (epoch := snapshot['epoch']) else ''}.png"
        confusions.confusions(path, snapshot["confusions"], summary["data"]["classes"], looks)


def _by_geometry(pools: list[Document]) -> dict[str, dict[str, Document]]:
    """A grid's curves get a row for each kernel and stride, where each then has company."""
    rows: dict[str, dict[str, Document]] = {}
    for pool in pools:
        title = "kernel {}, stride {}".format(
            *map(pool["settings"].get, ("pool.kernel", "pool.stride"))
        )
        rows.setdefault(title, {})[pool["name"]] = pool["curves"]
    if len(rows) > 1 and all(len(row) > 1 for row in rows.values()):
        return rows
    return {"": {pool["name"]: pool["curves"] for pool in pools}}


def _runs_of_one_seed(arms: list[Arm]) -> dict[str, Run]:
    """Of the first seed that most arms finished, and its first fold."""
    seeds = sorted(seed for arm in arms for seed in arm.finished)
    seed = max(seeds, key=seeds.count)
    return {arm.name: arm.finished[seed].runs[0] for arm in arms if seed in arm.finished}


def _contrast_table(summary: Document) -> Table:
    losses = {pool["name"]: formats.number(pool["loss"]["mean"]) for pool in summary["pools"]}
    rows = [
        [
            *formats.verdict_cells(contrast),
            f"{losses[contrast['candidate']]} and {losses[contrast['baseline']]}",
            formats.signed_interval(contrast["loss_difference"], decimals=3),
        ]
        for contrast in summary["contrasts"]
    ]
    header = ["Candidate", "Baseline", "Verdict", "Difference, points", "p after Holm"]
    return Table([*header, "Test losses", "Their difference"], rows, text_columns=3)


def _area_table(summary: Document) -> Table:
    rows = [formats.verdict_cells(contrast["convergence"]) for contrast in summary["contrasts"]]
    header = ["Candidate", "Baseline", "Verdict", "Difference in area, points", "p after Holm"]
    return Table(header, rows, text_columns=3)


def _convergence_table(summary: Document) -> Table:
    rows = []
    for pool in summary["pools"]:
        to_target, finished = pool["to_target"], sum("accuracy" in t for t in pool["seeds"])
        rows.append(
            [
                pool["name"],
                formats.percent_interval(pool["area_under_curve"]),
                f"{finished - to_target['missed']} of {len(pool['seeds'])}",
                "never" if to_target["seconds"] is None else formats.duration(to_target["seconds"]),
                formats.duration(pool["seconds_per_epoch"]),
            ]
        )
    header = ["Pool", "Area under the curve", "Reached the target", "Time to it", "Time an epoch"]
    return Table(header, rows)


def _seed_table(summary: Document) -> Table:
    def cell(trial: Document | None) -> str:
        if trial is None or trial["status"] == "failed":
            return "failed" if trial else ""
        kept = sorted(run["kept_epoch"] for run in trial["runs"])
        epochs = f"epoch {kept[0]}" if kept[0] == kept[-1] else f"epochs {kept[0]} to {kept[-1]}"
        diverged = ", diverged" if trial["status"] == "diverged" else ""
        return f"{formats.percent(trial['accuracy'])} ({epochs}{diverged})"

    by_seed = [{trial["seed"]: trial for trial in pool["seeds"]} for pool in summary["pools"]]
    seeds = sorted({seed for trials in by_seed for seed in trials})
    rows = [[str(seed), *(cell(trials.get(seed)) for trials in by_seed)] for seed in seeds]
    return Table(["Seed", *(pool["name"] for pool in summary["pools"])], rows)


def settings_table(settings: Document) -> Table:
    # The share for testing is not always what decides, and the report gives the counts.
    idle = (
        "data.test",
        "train.betas" if settings["train.optimizer"] == "sgd" else "train.momentum",
    )
    shown = {key: value for key, value in settings.items() if key not in idle and value is not None}
    rows = []
    for section in ("data", "model", "pool", "train"):
        own = (f"{key} {value}" for key, value in shown.items() if key.startswith(f"{section}."))
        rows.append([section, ", ".join(text.partition(".")[2] for text in own)])
    return Table(["Section", "Settings"], rows, text_columns=2)
