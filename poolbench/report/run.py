"""The reports of one run: of `train`, in its folder, and of `evaluate`."""

from pathlib import Path

from ..results.measures import BALANCED, MEASURE_FIGURES, MEASURE_TEXTS, PRIMARY_NAMES
from ..results.run import Run
from ..results.score import Evaluation, Score
from ..results.study import Curves
from . import formats, masks, pictures
from .classes import MOST_LISTED
from .comparison import settings_table
from .figures.canvas import assign_looks
from .figures.confusions import confusions
from .figures.curves import by_strength, convergence
from .folder import Output, figure_patterns
from .markdown import Table, write_report
from .measures import besides_primary


def run_output(folder: Path) -> Output:
    return Output(
        folder / "report.md", "run", figure_patterns("convergence", masks.FIGURE, *pictures.FIGURES)
    )


def evaluation_output(report: Path) -> Output:
    figures = [report.stem, *(f"{report.stem}-{figure}" for figure in MEASURE_FIGURES)]
    return Output(report, "evaluation", [f"{report.stem}.json", *figure_patterns(*figures)])


def headline(score: Score, data: str) -> str:
    accuracy = formats.percent_interval(score.accuracy_interval)
    name = PRIMARY_NAMES[score.primary]
    tested = f"{formats.count(score.samples, 'test image')} of {data}"
    sentences = [f"With {score.pool} and seed {score.seed}, {name} is {accuracy} on {tested}."]
    if score.at_chance:
        sentences.append(
            "That is no better than chance: always answering the commonest class scores "
            f"{formats.percent(score.chance)}."
        )
    if balanced := score.measures.get(BALANCED):
        sentences.append(f"Balanced accuracy is {formats.percent_interval(balanced)}.")
    if score.status == "diverged":
        sentences.append(f"The run diverged; these are the weights of epoch {score.kept_epoch}.")
    if score.unanswered:
        sentences.append(
            f"Scores that are not finite count as wrong: {score.unanswered:,} of them."
        )
    if score.groups:
        sentences.append(f"The interval is over their {formats.count(score.groups, 'group')}.")
    if isinstance(score, Evaluation):
        sentences += formats.left_out(score.seen_in_training, score.near_copies_checked)
    if score.passes_gradient is False:
        sentences.append("The pool passes no gradient, so the layers before it cannot learn.")
    return " ".join(sentences)


def score_table(score: Score) -> Table:
    accuracy, loss = formats.percent_interval(score.accuracy_interval), formats.number(score.loss)
    row = [score.pool, accuracy, loss, f"{score.samples:,}", str(score.kept_epoch)]
    title = MEASURE_TEXTS[score.primary].title
    return Table(["Pool", f"{title} (95% interval)", "Loss", "Images", "Epoch kept"], [row])


def write_run_report(
    folder: Path,
    run: Run,
    score: Score | None,
    command: str,
    curves: Curves | None,
    with_pictures: bool,
) -> None:
    """A failed run has no `score`. The runs of a comparison go without `curves`."""
    if not score:
        write_report(folder / "report.md", "failed_run", run=run, command=command)
        return
    looks = assign_looks([score.pool])
    if curves:
        panels = {"": {score.pool: curves}}
        convergence(
            folder / "figures/convergence.png",
            panels,
            looks,
            run.spec.train.target,
            PRIMARY_NAMES[score.primary],
        )
    pictured = {score.pool: run} if with_pictures else {}
    write_report(
        folder / "report.md",
        "run",
        run=run,
        command=command,
        **_score_sections(score, run.data.name),
        epochs=_epoch_table(run, PRIMARY_NAMES[score.primary]),
        settings=settings_table(run.spec.settings),
        with_figures=bool(curves),
        masks=masks.draw_masks(folder / "figures", pictured),
        pictures=pictures.draw_pictures(folder / "figures", pictured, looks),
    )


def write_evaluation(report: Path, score: Evaluation) -> None:
    score.write(report.with_suffix(".json"))
    classes, looks, figures = score.classes, assign_looks([score.pool]), report.parent / "figures"
    if score.confusion:
        confusions(figures / f"{report.stem}.png", {score.pool: score.confusion}, classes, looks)
    for measure, level in besides_primary(score.measures, score.primary).items():
        if measure.figure:
            points = {score.pool: [score.accuracy_interval, *level.by_strength]}
            path = figures / f"{report.stem}-{measure.figure}.png"
            by_strength(path, level.strengths, {"": points}, looks, PRIMARY_NAMES[score.primary])
    counts = ([true, *map(str, row)] for true, row in zip(classes, score.confusion, strict=False))
    write_report(
        report,
        "evaluation",
        score=score,
        **_score_sections(score, score.data),
        confusion=Table(["True", *classes], [*counts]) if len(classes) <= MOST_LISTED else None,
        figure=report.stem,
    )


def _score_sections(score: Score, data: str) -> dict[str, object]:
    """What the report of a run and that of its evaluation both show."""
    measures, levels = besides_primary(score.measures, score.primary), []
    for measure, level in measures.items():
        levels.append([measure.title, formats.percent_interval(level)])
        for strength, point in zip(level.strengths, level.by_strength, strict=True):
            levels.append([f"At strength {strength:g}", formats.percent_interval(point)])
    classes = [
        [row.name, f"{row.samples:,}", *map(formats.percent, (row.precision, row.recall, row.f1))]
        for row in score.per_class
    ]
    table = Table(["Class", "Images", "Precision", "Recall", "F1"], classes)
    return {
        "headline": headline(score, data),
        "table": score_table(score),
        "measures": measures,
        "levels": Table(["Measure", "Value (95% interval)"], levels),
        "classes": table if score.confusion else masks.class_table({score.pool: score.per_class}),
    }


def _epoch_table(run: Run, score: str) -> Table:
    parts = ["train", "validation", "test"] if run.data.validation else ["train", "test"]
    rows = []
    for epoch in run.epochs:
        row = [f"{epoch.epoch}{' (kept)' if epoch is run.kept else ''}"]
        for part in parts:
            row.append(formats.number(getattr(epoch, f"{part}_loss")))
            row.append(formats.percent(getattr(epoch, f"{part}_accuracy")))
        rows.append([*row, formats.duration(epoch.seconds)])
    header = [f"{part.capitalize()} {kind}" for part in parts for kind in ("loss", score)]
    return Table(["Epoch", *header, "Training time"], rows)
