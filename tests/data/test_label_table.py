"""Labels in a CSV or TSV file, as spreadsheets and data set authors save them."""

import shutil
from pathlib import Path

import pytest
from samples import blobs, load, save, write_pictures

from poolbench.errors import InputError

LABELS = ["café", "café", "dog", "dog", "café", "dog"]
FILES = [f"images/batch{n % 2}/{n:03}.png" for n in range(6)]


def table(header="file,label", row="{file},{label}", rows=range(6)):
    lines = [row.format(file=FILES[n], label=LABELS[n], n=n, odd=n % 2) for n in rows]
    return "\n".join([header, *lines]).lstrip("\n") + "\n"


def folder(files=FILES, **tables):
    root = write_pictures(Path("d"), files)
    for name, content in tables.items():
        (root / f"{name}.csv").write_bytes(content if type(content) is bytes else content.encode())
    return root


def labels_by_shade(dataset):
    shades = dataset.images[:, 0, 0, 0]
    return [dataset.classes[label] for label in dataset.labels[shades.argsort()]]


SAVED = {
    "plain": table(),
    "BOM and CRLF": table().replace("\n", "\r\n").encode("utf-8-sig"),
    "Unicode text": table().replace(",", "\t").encode("utf-16"),
    "Windows": table().replace(",", ";").replace("/", "\\").encode("cp1252"),
    "no header": table(header=""),
    "label first": table("", "{label},{file}"),
    "other headings": table("Bild,Tier"),
    "extra columns": table(",Class Name,batch,path", '{n},{label},batch{odd},"{file}"'),
    "ids": table("id,label", "00{n},{label}"),
    "ids without zeros": table(",id,label", "{odd},{n},{label}"),
    "another machine": table(row=r"C:\Users\me\Images\batch{odd}\00{n}.PNG,{label}"),
    "title and blanks": "sep=,\nMy pets,\n,\n" + table(row=" {file} , {label}\n,") + "Total,\n",
    "notes above": "Made on,2026-01-02\nBy,me\n" + table(),
    "typing slips": table().replace("dog", "Dog\xa0\u200b", 1).replace("é", "e\u0301", 1),
    "two columns of one meaning": table("file,class_id,class_name", "{file},x{label},{label}"),
    "path and name": table("name,path,label", "00{n}.png,{file},{label}"),
    "coordinates": table("file,x,y,animal", "{file},1{n},2{n},{label}"),
    "one-hot": "filename, café, dog, Unlabeled\n"
    + "".join(
        f"{f}, {int(x != 'dog')}, {int(x == 'dog')}, 0\n"
        for f, x in zip(FILES, LABELS, strict=True)
    ),
    "repeated rows": table() + table(),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_form_gives_the_same_labels(form):
    root = folder(labels=SAVED[form])
    assert labels_by_shade(load(root)) == labels_by_shade(load(root / "labels.csv")) == LABELS


def test_a_table_may_lie_beside_the_folder_of_pictures():
    (folder() / "meta").mkdir()
    Path("d/meta/labels.tsv").write_text(table("", "../{file}\t{label}"), "utf-8")
    assert labels_by_shade(load("d/meta/labels.tsv")) == labels_by_shade(load("d")) == LABELS


def test_unlabelled_pictures_are_left_out_and_counted():
    dataset = load(folder(labels=table(rows=range(4)) + f"{FILES[4]},\n"))
    assert labels_by_shade(dataset) == LABELS[:4] and "Left out 2 picture" in dataset.notes[1]


def test_a_split_column_and_a_table_for_each_split():
    rows = {"train": range(4), "val": [4], "test": [5]}
    text = "".join(table("", f"{{file}},{{label}},{p.title()}", own) for p, own in rows.items())
    joined = load(folder(labels=text))
    assert [*joined.ids[joined.is_validation], *joined.ids[joined.is_test]] == FILES[4:]
    Path("d/labels.csv").unlink()
    assert load(folder(**{part: table(rows=own) for part, own in rows.items()})).hash == joined.hash


def test_a_competitions_unlabelled_test_pictures_are_not_data():
    files = [f"{part}/{n}.png" for part in ("train", "test") for n in range(6)]
    tables = {
        "train": table("id,camera,label", "{n},{odd},{label}"),
        "test": table("id,camera", "{n},{odd}"),
        "sample_submission": table("id,label", "{n},dog"),
    }
    dataset = load(folder(files, **tables))
    assert labels_by_shade(dataset) == LABELS and dataset.images.max() == 5


@pytest.mark.parametrize(
    "text",
    [
        table(row="{file},batch{odd}"),
        table(row="{file},{odd}"),
        table("file,width,source", "{file},{n},web"),
        table(rows=[0, 2]),
        table("path,noisy_0,noisy_50", "{file},batch{odd},batch1").replace("1\n", "0\n", 2),
        "epoch,loss\n1,0.5\n2,0.4\n",
    ],
)
def test_class_folders_stay_beside_a_table_that_gives_no_other_labels(text):
    assert load(folder(info=text)).classes == ["batch0", "batch1"]


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"labels": table("id,label\n77,dog", "00{n},{label}")}, "line 2 names 77"),
        ({"labels": table() + "gone.png,dog"}, "line 8 names gone.png"),
        ({"labels": table() + f"{FILES[0]},dog"}, "different labels.*line 2.*line 8"),
        ({"labels": table("file,a,b", "{file},{label},{odd}x")}, r"several columns.*\(a, b\)"),
        ({"labels": table("file,label,split", "{file},{label},{n}")}, "line 2 has the split '0'"),
        ({"labels": table(), "old_labels": table()}, "several tables"),
        ({"info": table("file,photographer")}, "both info.csv and the folders"),
        (
            {"info": table("id,finding,site", "00{n},{label},s{odd}")},
            r"data.label_column to one of its columns \(finding, site\), or to folder",
        ),
        (
            {"labels": table("file,class,target", "{file},{label},{odd}")},
            r"\(class, target\). Name one in data.label_column",
        ),
        (
            {
                "labels": "id,label,order\n"
                + "".join(f"00{n},{LABELS[n]},{5 - n}\n" for n in range(6))
            },
            r"\(id, order\). Name one in data.file_column",
        ),
        ({"labels": table("file,a,b", "{file},{odd},0") + f"{FILES[1]},1,1"}, "Multi-label"),
        ({"labels": table(row="{file},{odd}", rows=range(5)) + f"{FILES[5]},-1"}, "-1 could be"),
    ],
)
def test_what_is_unclear_is_refused(tables, message):
    with pytest.raises(InputError, match=message):
        load(folder(**tables))


@pytest.mark.parametrize("name", ["val_predictions", "mislabeled"])
def test_a_list_of_a_few_pictures_is_not_the_data(name):
    assert len(load(folder(**{name: table(rows=[0, 3])}))) == 6


def test_a_name_that_fits_two_pictures_is_refused():
    root = folder([*FILES, "copy/000.png"], labels=table(row="00{n}.png,{label}"))
    with pytest.raises(InputError, match=r"could be copy/000\.png or images/batch0/000\.png"):
        load(root)


def test_the_columns_can_be_named_and_the_plan_names_them():
    rows = "".join(f"00{n},{LABELS[n]},s{n // 3},{5 - n}\n" for n in range(6))
    root = folder(info="Image ID,finding,site,order\n" + rows)
    for file_column in ("image_id", "1"):
        dataset = load(root, file_column=file_column, label_column="Finding")
        assert labels_by_shade(dataset) == LABELS
        assert "column Image ID of info.csv, and the labels from finding." in dataset.notes[0]
    assert labels_by_shade(load(root, file_column="order", label_column="2")) == LABELS[::-1]
    assert load(root, label_column="folder").classes == ["batch0", "batch1"]
    with pytest.raises(InputError, match=r"no column kind\. Choose from: Image ID, finding"):
        load(root, label_column="kind")


def test_a_named_column_is_never_ignored():
    with pytest.raises(InputError, match=r"data\.label_column: images has no table"):
        load(folder(), label_column="finding")


def test_one_hot_columns_may_be_called_x_y_and_z():
    rows = [
        f"{file}, {int(n % 3 == 0)}, {int(n % 3 == 1)}, {int(n % 3 == 2)}"
        for n, file in enumerate(FILES)
    ]
    assert labels_by_shade(load(folder(_classes="\n".join(["file, X, Y, Z", *rows])))) == [
        *"XYZXYZ"
    ]


@pytest.mark.parametrize("missing", ["#N/A", "NA", "nan", "NULL", "#VALUE!", "\\N", "-1"])
def test_a_missing_label_is_no_class(missing):
    dataset = load(folder(labels=table(rows=range(5)) + f"{FILES[5]},{missing}"))
    assert labels_by_shade(dataset) == LABELS[:5] and "Left out 1 picture" in dataset.notes[1]


@pytest.mark.parametrize("label", ["None", "?", "hot dog", "dog, hound"])
def test_an_unusual_class_is_a_class(label):
    dataset = load(folder(labels=table(rows=range(5)) + f'{FILES[5]},"{label}"'))
    assert labels_by_shade(dataset) == [*LABELS[:5], label]


@pytest.mark.parametrize("both", ["café|fox", "dog;café", "café dog", "['café', 'dog']"])
def test_several_labels_in_a_cell_are_refused_unless_the_classes_are_listed(both):
    root = folder(labels=table(rows=range(5)) + f'{FILES[5]},"{both}"')
    with pytest.raises(InputError, match="multi-label"):
        load(root)
    assert labels_by_shade(load(root, classes=["café", "dog"])) == LABELS[:5]


@pytest.mark.parametrize("placeholder", ["-1", "unknown"])
def test_test_rows_without_labels_are_no_test_set(placeholder):
    text = table("file,label,split", "{file},{odd},train", range(4))
    dataset = load(folder(labels=text + table("", f"{{file}},{placeholder},test", [4, 5])))
    assert (dataset.classes, len(dataset), dataset.own_test) == (["0", "1"], 4, None)


def test_minus_one_and_one_are_two_classes():
    rows = "".join(f"{file},{2 * (n % 2) - 1}\n" for n, file in enumerate(FILES))
    assert load(folder(labels="file,label\n" + rows)).classes == ["-1", "1"]


def test_a_table_without_labels_is_named_where_there_are_no_class_folders():
    files = [f"{n}.png" for n in range(6)]
    with pytest.raises(InputError, match=r"Name one of file, width in data\.label_column"):
        load(folder(files, info=table("file,width", "{n}.png,1{n}")))


def test_a_test_table_may_spell_its_heading_otherwise():
    dataset = load(folder(train=table(rows=range(4)), test=table("file,Label", rows=[4, 5])))
    assert sorted(dataset.ids[dataset.is_test]) == FILES[4:]


def test_a_name_may_fit_two_identical_files():
    root = folder(labels=table(row="00{n}.png,{label}"))
    shutil.copytree(root / "images/batch0", root / "images/Batch_0")
    assert labels_by_shade(load(root)) == LABELS


def test_a_short_one_hot_table_is_read_beside_other_columns():
    rows = [f"{file},{n}0,{['1,0,0', '0,1,0', '0,0,1'][n % 3]}" for n, file in enumerate(FILES)]
    train, val = ("\n".join(["file,width,a,b,c", *half]) for half in (rows[:3], rows[3:]))
    dataset = load(folder(train=train, val=val))
    assert labels_by_shade(dataset) == [*"abcabc"] and dataset.is_validation.sum() == 3


def test_a_validation_table_whose_labels_are_unclear_is_refused():
    for number in range(15):
        save(blobs(number, side=12), Path(f"d/img/{number}.png"))
    rows = [f"img/{number}.png,{'abc'[number % 3]}" for number in range(15)]
    Path("d/train.csv").write_text("\n".join(["file,label", *rows[:12]]))
    with_bytes = [f"{row},{700 + place}" for place, row in enumerate(rows[12:])]
    Path("d/val.csv").write_text("\n".join(["file,kind,bytes", *with_bytes]))
    with pytest.raises(InputError, match=r"val\.csv has no column that looks like labels"):
        load("d")
