"""Related pictures stay on one side of every split, and count as one sample."""

import io
import re
from pathlib import Path

import numpy as np
import pytest
from samples import blobs, load, save

import poolbench
from poolbench.config.schema import DataConfig
from poolbench.data.splits import split
from poolbench.errors import InputError
from poolbench.statistics import Estimate, wilson_interval

PATIENTS, VIEWS = 20, 3
ROWS = [(patient, view) for patient in range(PATIENTS) for view in range(VIEWS)]


def write(path="{label}/p{patient}_{view}.png", table=None, row=None):
    lines = [table]
    for patient, view in ROWS:
        values = {"label": "ab"[patient % 2], "patient": patient, "view": view}
        file = path.format(**values)
        save(blobs(patient * VIEWS + view, side=12), Path("d", file))
        lines.append(row and row.format(file=file, **values))
    if table:
        Path("d/info.csv").write_text("\n".join(lines))
    return "d"


def assert_patients_are_apart(dataset, patients):
    for config in DataConfig(), DataConfig(folds=3), DataConfig(test_last=4, train_limit=20):
        parts = split(dataset, config, seed=0, fold=1)
        sides = [set(patients[rows]) for rows in (parts.train, parts.validation, parts.test)]
        assert all(sides) and sum(map(len, sides)) == len(set().union(*sides))
    assert f"There are {PATIENTS} groups" in " ".join(dataset.notes)


FLAT = "images/p{patient}_{view}.png"
FORMS = {
    "a usual heading": ((FLAT, "file,label,Patient ID", "{file},{label},{patient}"), "auto"),
    "a named column": ((FLAT, "file,label,farm", "{file},{label},f{patient}"), "farm"),
    "a table beside class folders": (
        ("all/{label}/p{patient}_{view}.png", "file,video", "p{patient}_{view},{patient}"),
        "auto",
    ),
    "a table that repeats the folders": (
        ("{label}/p{patient}_{view}.png", "file,label,subject", "{file},{label},{patient}"),
        "auto",
    ),
    "a pattern": ((), r"^(p\d+)_"),
    "folders": (("{label}/{patient}/p{patient}_{view}.png",), "folder"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_group_stays_on_one_side(form):
    arguments, group_by = FORMS[form]
    dataset = load(write(*arguments), group_by=group_by)
    patients = np.array([Path(file).name.partition("_")[0] for file in dataset.ids])
    assert dataset.classes == ["a", "b"] and dataset.copies_hash
    assert_patients_are_apart(dataset, patients)
    assert load("d", group_by=None).copies_hash is None


def test_the_columns_of_parquet_files_and_datasets():
    parquet, pyarrow = pytest.importorskip("pyarrow.parquet"), pytest.importorskip("pyarrow")

    def png(seed):
        blobs(seed).save(content := io.BytesIO(), "PNG")
        return content.getvalue()

    rows = [{"kind": "ab"[p % 2], "label": view, "patient": p} for p, view in ROWS]
    stored = [row | {"image": png(seed)} for seed, row in enumerate(rows)]
    parquet.write_table(pyarrow.Table.from_pylist(stored), "d.parquet")
    poolbench.register_dataset("mine")(
        lambda: [r | {"image": blobs(n)} for n, r in enumerate(rows)]
    )
    for source in ("d.parquet", "plugin:mine"):
        dataset = load(source, label_column="kind")
        assert dataset.classes == ["a", "b"]
        assert_patients_are_apart(dataset, np.arange(len(ROWS)) // VIEWS)


def test_a_group_that_the_users_splits_share_is_not_trained_on():
    write(FLAT, "file,label,patient,split", "{file},{label},{patient},train")
    table = Path("d/info.csv")
    table.write_text(table.read_text().replace("p0_0.png,a,0,train", "p0_0.png,a,0,test"))
    dataset = load("d")
    parts = split(dataset, DataConfig(validation=0.0), seed=0)
    assert (len(parts.train), len(parts.test)) == (len(ROWS) - VIEWS, 1)
    assert "own splits share 1 group(s)" in " ".join(dataset.notes)


def test_a_column_that_gives_the_labels_gives_no_groups():
    dataset = load(write(FLAT, "file,subject", "{file},s{patient}"))
    assert len(dataset.classes) == PATIENTS and dataset.groups is None


@pytest.mark.parametrize(
    ("group_by", "message"),
    [
        ("folder", "each class of d is in one group"),
        ("patient", "has no column patient"),
        ("^(q.)", r"does not match a/p0_0\.png"),
        ("(p", "no regular expression"),
    ],
)
def test_groups_that_cannot_work_are_refused(group_by, message):
    with pytest.raises(InputError, match=rf"data\.group_by: .*{message}"):
        split(load(write(), group_by=group_by), DataConfig(), seed=0)


def test_every_interval_of_a_study_is_over_its_groups(tiny):
    write(*FORMS["a usual heading"][0])
    settings = {"data.folds": 2, "train.robustness": False, "report.pairs": [["a", "b"]]}
    options = {"data": "d", "pools": ["max", "avg"], "settings": settings}
    study = poolbench.compare("tiny.yaml", out="out", **options)
    runs = {
        name: [[poolbench.load(f"out/runs/{run.folder}") for run in s.runs] for s in pool.seeds]
        for name, pool in zip(options["pools"], study.pools, strict=True)
    }
    right = {
        name: np.array(
            [np.concatenate([r.predictions() == r.labels for r in own]) for own in seeds]
        )
        for name, seeds in runs.items()
    }
    by_patient = (right["avg"] * 1.0 - right["max"]).reshape(2, PATIENTS, VIEWS).mean(axis=2)
    expected = dict(Estimate.of(by_patient, folds=2).interval())
    assert dict(study.contrasts[0].difference) == pytest.approx(expected)
    assert "intervals are over the 20 test groups" in study.report.read_text()

    again = poolbench.evaluate(study, measures="consistency", margin=1).measures["accuracy"]
    assert dict(again.contrasts[0].difference) == pytest.approx(expected)
    gate = poolbench.compare("tiny.yaml", out="gate", baseline=study, **options).gate
    assert gate.pools[0].verdict == "same"
    with pytest.raises(InputError, match="under 10 test groups"):
        few = poolbench.compare("tiny.yaml", data="d", pools="max", out="few")
        poolbench.compare("tiny.yaml", data="d", pools="max", baseline=few)
    run = runs["max"][0][0]
    assert run.score.interval.low == wilson_interval(run.accuracy, PATIENTS // 2).low


def test_a_lesion_joins_its_patient_where_a_row_names_none():
    write(FLAT, "file,label,patient_id,lesion_id", "{file},{label},p{patient}v{view},l{patient}")
    table = Path("d/info.csv")
    table.write_text(re.sub(r"p\d+v[12],", ",", table.read_text()))
    assert load("d").count_groups(slice(None)) == PATIENTS


@pytest.mark.parametrize("source", ["d", "d/truth.csv"])
def test_the_groups_may_be_in_a_second_table(source):
    write(FLAT, "image,lesion_id,sex", "{file},{patient},s{view}")
    labels = [f"p{patient}_{view},{'ab'[patient % 2]}" for patient, view in ROWS]
    Path("d/truth.csv").write_text("\n".join(["image,finding", *labels]))
    dataset = load(source)
    assert (dataset.classes, dataset.count_groups(slice(None))) == (["a", "b"], PATIENTS)


def test_one_very_large_group_is_trained_on():
    write(FLAT, "file,label,patient", "{file},{label},{patient}")
    table = Path("d/info.csv")
    table.write_text(re.sub(r"(?m),(1\d|[6-9])$", ",unknown", table.read_text()))
    for seed in range(10):
        assert len(split(load("d"), DataConfig(split_seed=seed), seed=0).test) == 12


def test_new_pictures_of_patients_that_were_learnt_are_left_out(tiny):
    run = poolbench.train("tiny.yaml", data=write(*FORMS["a usual heading"][0]))
    for patient in range(PATIENTS):
        save(blobs(1000 + patient, side=12), f"later/{patient}.png")
    rows = [f"{patient}.png,{'ab'[patient % 2]},{patient}" for patient in range(PATIENTS)]
    Path("later/info.csv").write_text("\n".join(["file,label,patient_id", *rows]))
    score = poolbench.evaluate(run, data="later", measures="consistency")
    assert (score.samples, score.seen_in_training) == (4, 16)


def test_other_data_is_never_scored_against_another_column(tiny):
    write(FLAT, "file,smiling,male", "{file},{label},{view}")
    run = poolbench.train("tiny.yaml", data="d", settings={"data.label_column": "smiling"})
    for number in range(8):
        save(blobs(1000 + number, side=12), f"other/{number}.png")
    rows = "".join(f"{number}.png,{'ab'[number % 2]}\n" for number in range(8))
    Path("other/info.csv").write_text(f"file,male\n{rows}")
    with pytest.raises(InputError, match="no column smiling"):
        poolbench.evaluate(run, data="other")
    Path("other/info.csv").write_text(f"file,label\n{rows}")
    assert poolbench.evaluate(run, data="other", measures="consistency").samples == 8
