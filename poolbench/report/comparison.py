"""The report of `compare`."""

import math
from contextlib import suppress
from pathlib import Path

from ..errors import InputError
from ..results.base import Interval
from ..results.measures import BALANCED, MEASURE_FIGURES, MEASURE_TEXTS, PRIMARY_NAMES
from ..results.run import Run
from ..results.spec import Settings
from ..results.study import PoolResult, SeedResult, Study
from ..results.suite import Column
from ..storage import digest
from . import (
    caveats,
    ci,
    classes,
    columns,
    exports,
    formats,
    headline,
    masks,
    pictures,
    recommendation,
    timing,
    tuning,
)
from .accuracy_gate import accuracy_findings
from .figures import cost, curves, forest
from .figures.canvas import Look, assign_looks
from .folder import CI_FILES, Output, figure_patterns
from .grouping import grouped
from .markdown import MOST_COLUMNS, Table, write_report
from .measures import further_measures, level_table, verdict_row, verdict_table

SUMMARY = "summary.json"
MOST_LINES = 6  # in one panel of a figure
MOST_EPOCHS = 10  # in one table
SECTIONS = {"classification": classes.section, "segmentation": masks.section}  # by objective


def comparison_output(folder: Path, study: Study | None = None) -> Output:
    """With the `study` to write, it sets aside the evaluations of other runs."""
    by_epoch = [f"confusions-epoch-{'[0-9]' * digits}" for digits in range(1, 7)]
    figures = ["convergence", "forest", "accuracy-latency", "pairs", "confusions", *by_epoch]
    figures.append(masks.FIGURE)
    figures += [*pictures.FIGURES, *MEASURE_FIGURES]
    files = [SUMMARY, exports.CSV, exports.LATEX, *CI_FILES, *figure_patterns(*figures)]
    outdated = _outdated_folder(folder, study) if study else None
    return Output(folder / "report.md", "comparison", files, outdated)


def _outdated_folder(folder: Path, study: Study) -> Path | None:
    def runs(study: Study) -> list[tuple[str, bool]]:
        seeds = (seed for pool in study.pools for seed in pool.seeds)
        return sorted((run.folder, seed.status == "failed") for seed in seeds for run in seed.runs)

    earlier = []
    if any(folder.glob("evaluation*.json")):
        with suppress(InputError):
            earlier = runs(Study.read(folder / SUMMARY))
    return None if earlier == runs(study) else folder / "outdated" / digest(earlier)[:6]


def write_comparison(folder: Path, study: Study, pictured: dict[str, Run]) -> None:
    """`pictured` has, by pool, the run whose feature maps are shown."""
    study.write(folder / SUMMARY)
    exports.write_tables(folder, columns.csv_rows(study), [Column.of(study)])
    findings = accuracy_findings(study) if study.gate else None
    if findings:
        ci.write_findings(folder, findings)
    figures, looks = folder / "figures", assign_looks([pool.name for pool in study.pools])
    scored = [pool for pool in study.pools if pool.per_class]
    if scored:
        _draw(figures, study, scored, looks)

    balanced, further = study.measures.get(BALANCED), further_measures(study)
    write_report(
        folder / "report.md",
        "comparison",
        study=study,
        findings=findings,
        score=PRIMARY_NAMES[study.primary],
        primary=MEASURE_TEXTS[study.primary],
        title=recommendation.title(study),
        recommendation=recommendation.recommendation(study),
        at_chance=headline.at_chance(study),
        headline=headline.headline(study),
        tally=headline.tally(study),
        data_used=headline.data_used(study),
        covers_seeds=headline.covers_seeds(study),
        warnings=caveats.warnings(study),
        caveats=caveats.qualifications(study),
        main_table=columns.main_table(study),
        contrasts=_contrast_table(study),
        balanced=balanced and verdict_table(balanced.contrasts, MEASURE_TEXTS[BALANCED].title),
        about_balanced=MEASURE_TEXTS[BALANCED].description,
        seeds=_seed_table(study).in_parts(MOST_COLUMNS),
        tuning=tuning.table(study),
        levels=level_table(
            {pool.name: pool.accuracy for pool in study.pools}, further, study.primary
        ),
        measures={m: verdict_table(result.contrasts, m.title) for m, result in further.items()},
        convergence=_convergence_table(study),
        areas=verdict_table([c.convergence for c in study.contrasts], "area"),
        costs=timing.overview_tables(study.profile) if study.profile else {},
        sizes=_size_table(study),
        recovery=_recovery_table(study) if study.pretrained else None,
        objective_section=SECTIONS[study.objective](figures, study, looks, pictured)
        if scored
        else "",
        settings=settings_table(study.pools[0].settings),
        scored=bool(scored),
        clocks=study.profile and any(case.clock for case in study.profile.cases),
        timed=any(pool.cost.layer or pool.cost.network for pool in scored),
        pictures=pictures.draw_pictures(figures, pictured, looks),
    )


def _draw(folder: Path, study: Study, scored: list[PoolResult], looks: dict[str, Look]) -> None:
    score = PRIMARY_NAMES[study.primary]
    rows = {
        title: {p.name: p.curves for p in members} for title, members in _panels(scored).items()
    }
    curves.convergence(folder / "convergence.png", rows, looks, study.target, score)
    for measure, result in further_measures(study).items():
        if result.strengths:
            measured = [pool for pool in scored if pool.name in result.pools]
            groups = {
                title: {p.name: [p.accuracy, *result.pools[p.name].by_strength] for p in members}
                for title, members in _panels(measured).items()
            }
            curves.by_strength(
                folder / f"{measure.figure}.png", result.strengths, groups, looks, score
            )
    if study.contrasts:
        forest.forest(folder / "forest.png", {f"Test {score}": [*study.contrasts]})
    if panels := _cost_panels(scored):
        label = "forward time of a batch, in the faster layout (ms)"
        cost.accuracy_against_cost(folder / "accuracy-latency.png", panels, label, looks, score)


def _cost_panels(pools: list[PoolResult]) -> dict[str, list[cost.Point]]:
    panels: dict[str, list[cost.Point]] = {}
    for pool in pools:
        times = {"The pooling layer alone": pool.cost.layer, "The whole network": pool.cost.network}
        for title, time in times.items():
            if time:
                low, high = (end and 1000 * end for end in (time.low, time.high))
                taken = Interval(mean=1000 * time.median, low=low, high=high)
                points = panels.setdefault(formats.with_clock(title, time.clock), [])
                points.append(cost.Point(pool.name, taken, pool.accuracy))
    return panels


def _panels(pools: list[PoolResult]) -> dict[str, list[PoolResult]]:
    """By title, the pools whose lines are drawn together.

    A grid gets a panel for each kernel and stride, if each then has several pools. Otherwise many
    pools are split over several panels, each with the baseline.
    """
    panels = grouped(
        pools, lambda p: f"kernel {p.settings['pool.kernel']}, stride {p.settings['pool.stride']}"
    )
    if len(panels) > 1 and all(1 < len(own) <= MOST_LINES for own in panels.values()):
        return panels
    if len(pools) <= MOST_LINES:
        return {"": pools}
    baseline = next((pool for pool in pools if pool.verdict == "baseline"), pools[0])
    others = [pool for pool in pools if pool is not baseline]
    parts = math.ceil(len(others) / (MOST_LINES - 1))
    step = math.ceil(len(others) / parts)
    return {
        f"part {part + 1} of {parts}": [baseline, *others[part * step : (part + 1) * step]]
        for part in range(parts)
    }


def _contrast_table(study: Study) -> Table:
    losses = {pool.name: formats.number(pool.loss.mean) for pool in study.pools}
    rows = [verdict_row(contrast) for contrast in study.contrasts]
    for row, contrast in zip(rows, study.contrasts, strict=True):
        row["Test losses"] = f"{losses[contrast.candidate]} and {losses[contrast.baseline]}"
        row["Their difference"] = formats.signed_interval(contrast.loss_difference, decimals=3)
    return Table.of(rows, text_columns=3)


def _convergence_table(study: Study) -> Table:
    rows = [
        [
            pool.name,
            formats.percent_interval(pool.area_under_curve),
            f"{len(pool.accuracies) - pool.to_target.missed} of {len(pool.seeds)}",
            "never" if pool.to_target.seconds is None else formats.duration(pool.to_target.seconds),
            formats.duration(pool.seconds_per_epoch),
        ]
        for pool in study.pools
    ]
    header = ["Pool", "Area under the curve", "Reached the target", "Time to it", "Time an epoch"]
    return Table(header, rows)


def _recovery_table(study: Study) -> Table:
    step = math.ceil(study.epochs / MOST_EPOCHS)
    epochs = sorted({1, *range(study.epochs, 0, -step)})
    rows = [
        [pool.name, *(formats.percent(pool.curves.test_accuracy.mean[e - 1]) for e in epochs)]
        for pool in study.pools
    ]
    return Table([f"Test {PRIMARY_NAMES[study.primary]} after epoch", *map(str, epochs)], rows)


def _size_table(study: Study) -> Table:
    rows = [
        [
            pool.name,
            f"{pool.parameters:,}" if pool.parameters else formats.MISSING,
            formats.number(pool.flops and pool.flops / 1e6),
            formats.mebibytes(pool.peak_bytes),
            {True: "yes", False: "no", None: formats.MISSING}[pool.fused],
        ]
        for pool in study.pools
    ]
    return Table(["Pool", "Parameters", "MFLOPs an image", "Peak memory, MiB", "Fused"], rows)


def _seed_table(study: Study) -> Table:
    def cell(seed: SeedResult | None) -> str:
        if seed is None or seed.status == "failed":
            return "failed" if seed else ""
        kept = sorted(run.kept_epoch or 0 for run in seed.runs)
        epochs = f"epoch {kept[0]}" if kept[0] == kept[-1] else f"epochs {kept[0]} to {kept[-1]}"
        diverged = ", diverged" if seed.status == "diverged" else ""
        return f"{formats.percent(seed.accuracy)} ({epochs}{diverged})"

    by_pool = [{seed.seed: seed for seed in pool.seeds} for pool in study.pools]
    numbers = sorted({number for seeds in by_pool for number in seeds})
    rows = [[str(number), *(cell(seeds.get(number)) for seeds in by_pool)] for number in numbers]
    return Table(["Seed", *(pool.name for pool in study.pools)], rows)


def settings_table(settings: Settings) -> Table:
    # The share for testing is not always what decides, and the report gives the counts.
    unused = "train.betas" if settings["train.optimizer"] == "sgd" else "train.momentum"
    hidden = {"data.test", "pool.code", unused}
    hidden |= set() if settings.get("train.schedule") == "step" else {"train.gamma"}
    hidden |= {"pool.kernel", "pool.stride"} if settings.get("library") else {"model.sites"}
    sections: dict[str, list[str]] = {"data": [], "model": [], "pool": [], "train": []}
    for key, value in settings.items():
        section, _, name = key.partition(".")
        if section in sections and key not in hidden and value not in (None, []):
            sections[section].append(f"{name} {value}")
    rows = [[section, ", ".join(texts)] for section, texts in sections.items()]
    rows += [["library", str(settings["library"])]] if settings.get("library") else []
    return Table(["Section", "Settings"], rows, text_columns=2)
