"""The report of a comparison, from made-up runs."""

import csv
import warnings
from pathlib import Path

import numpy as np
import pytest
from samples import made_up_run, study_of

from poolbench.report import caveats, comparison, formats, headline, measures
from poolbench.report.figures.canvas import assign_looks, canvas
from poolbench.report.markdown import Table
from poolbench.results.study import Study
from poolbench.study.variants import Variant

LABELS = np.arange(120) % 3
AWKWARD = ["a|b", "<i>$x^$", "`c`_#%&~{\\", "=1+1", "[猫] é", "--'\"*"]


def wrong_on(images):
    return np.where(np.arange(120) < images, (LABELS + 1) % 3, LABELS)


def variant(name, errors=12, steady=None, deformed=(), **fields):
    """`steady` images keep their prediction under shifts; `deformed` has errors by strength."""
    runs = [made_up_run(name, seed, LABELS, wrong_on(errors), **fields) for seed in range(3)]
    for run in runs:
        if deformed:
            run.arrays["consistency"] = (np.arange(120) < steady).astype(np.float32)
            run.arrays["deformations"] = np.float32([0.02, 0.04])
            run.arrays["deformed"] = np.array([wrong_on(n) for n in deformed], np.int32)
    return Variant(name, runs)


def report_of(*variants):
    comparison.write_comparison(Path("out"), study_of(*variants), {})
    return Path("out/report.md").read_text()


def test_robustness_is_judged_apart_from_accuracy_and_only_where_it_was_stored():
    variants = variant("max", 12, 60, (24, 48)), variant("up", 12, 90, (48, 72)), variant("old")
    summary = study_of(*variants)
    shifted, deformed = summary.measures["consistency"], summary.measures["deformed_accuracy"]
    assert deformed.strengths == [0.02, 0.04]
    assert [(c.candidate, c.verdict) for c in shifted.contrasts] == [("up", "better")]
    assert [(c.difference.mean, c.verdict) for c in deformed.contrasts] == [(-0.2, "worse")]
    assert summary.contrasts[0].verdict == "unclear"
    accuracies = {pool.name: pool.accuracy for pool in summary.pools}
    _, up, old = measures.level_table(
        accuracies, measures.further_measures(summary), "accuracy"
    ).rows
    assert [cell[:5] for cell in up] == ["up", "90.0%", "75.0%", "50.0%", "60.0%", "40.0%"]
    assert old[2] == "not measured"
    assert {
        "Consistency under shifts: better for up against max.",
        "Accuracy when deformed: worse for up against max.",
    } <= {*caveats.qualifications(summary)}


def test_leaks_and_a_missing_gradient_come_before_the_table():
    leaks = [[f"train/{n}|", f"test/{n}"] for n in range(50)]
    variants = variant("max", data={"leaks": leaks}), variant("stuck", passes_gradient=False)
    report = report_of(*variants)
    top = report.partition("| Pool |")[0]
    assert r"share 50 images, as identical or nearly identical copies (train/0\| = test/0;" in top
    assert "and 47 more" in top and "test/49" not in report
    assert "No gradient passes through stuck," in top
    assert Study.read(Path("out/summary.json")).data.leaks == leaks
    assert "were not measured" in report and "deformation.png" not in report


def test_an_unclear_verdict_says_what_would_settle_it():
    summary = study_of(variant("max"), variant("near", 11), variant("far", 60))
    near, far = summary.contrasts
    assert near.needs.limit == "test set" and far.needs is None
    assert "near, for which the test set is too small" in caveats.qualifications(summary)[-1]


@pytest.mark.parametrize(
    ("p", "shown"),
    [(0.0009, "under 0.001"), (0.0494, "0.049"), (0.0496, "under 0.05"), (0.05, "0.050")],
)
def test_rounding_never_moves_p_up_to_the_level_that_it_is_under(p, shown):
    [contrast] = study_of(variant("max"), variant("far", 60)).contrasts
    assert formats.corrected_p(contrast.model_copy(update={"p_holm": p})) == shown


def test_many_pools_get_a_short_headline_few_caveats_and_their_own_colours():
    errors = [0, 60, 72, *[20] * 11]
    crowd = [variant(f"p{n}", wrong, parameters=101 + n) for n, wrong in enumerate(errors)]
    summary = study_of(variant("max", 20), *crowd)
    assert headline.headline(summary) == (
        "Against max (83.3% on made up), in points, of 14 pools, 1 is better: p0 at +16.7 (+9.7 to "
        "+23.6); 2 are worse: p2 at -43.3 (-52.5 to -34.2), p1 at -33.3 (-42.0 to -24.6); 11 are "
        "unclear, at +0.0 (-1.7 to +1.7). The same means within 0.5 points."
    )
    assert len(caveats.qualifications(summary)) == 3  # sizes, timing, needs
    panels = comparison._panels(summary.pools).values()
    assert [len(panel) for panel in panels] == [6, 6, 5]
    assert {pool.name for panel in panels for pool in panel[1:]} == {a.name for a in crowd}
    names = ["max", "avg", "strided", "regularized", "seam", *"abcdefghijk"]
    assert len({look.colour for look in assign_looks(names).values()}) == len(names)


def test_a_wide_table_is_cut_into_parts_that_lose_nothing():
    parts = Table(list("tabcde"), [list("r12345")]).in_parts(4)
    assert [["".join(row) for row in (p.header, *p.rows)] for p in parts] == [
        ["tabc", "r123"],
        ["tde", "r45"],
    ]


def test_awkward_names_stay_text_everywhere(caplog):
    data = {"classes": ["犬|$\\frac$", "<b>`", "a very long name " * 9]}
    variants = [
        variant(name, 12 + 24 * n, 60, (24, 48), data=data) for n, name in enumerate(AWKWARD[:5])
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        report_of(*variants, variant("1e5", status="failed"))
    assert not caplog.records
    assert Path("out/table.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with Path("out/table.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["pool"] for row in rows] == [*AWKWARD[:3], "'=1+1", "[猫] é", "'1e5"]
    second = [float(rows[1][key]) for key in ("accuracy", "difference", "consistency")]
    assert second == pytest.approx([0.7, -0.2, 0.5])
    assert rows[1]["baseline"] == "a|b" and rows[5]["accuracy"] == ""


def test_a_pdf_embeds_truetype_and_is_the_same_each_time():
    for name in "ab":
        with canvas(Path(f"{name}.png"), 1, 1, (2, 2)) as (_, grid):
            grid[0, 0].set_title("max")
    content = Path("a.pdf").read_bytes()
    assert content == Path("b.pdf").read_bytes()
    assert b"/FontFile2" in content and b"/Type3" not in content and b"Date" not in content


@pytest.mark.parametrize(("answers", "alarmed"), [([0] * 12, True), ([0, 1, 0] * 4, False)])
def test_a_study_in_which_nothing_learnt_says_so(answers, alarmed):
    variants = [Variant("max", [made_up_run("max", 0, [0, 1, 2] * 4, answers)])]
    assert ("chance" in report_of(*variants).splitlines()[2]) == alarmed


@pytest.mark.parametrize(("kept", "noted"), [(2, True), (1, False)])
def test_a_study_that_was_still_learning_says_so(kept, noted):
    variants = [Variant("max", [made_up_run("max", 0, LABELS, [LABELS, LABELS], kept)])]
    summary = study_of(*variants)
    assert any("still be learning" in note for note in caveats.qualifications(summary)) == noted
