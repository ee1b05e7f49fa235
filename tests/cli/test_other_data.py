"""Data in another form than a run learnt from, and splits that do not fit together."""

from pathlib import Path

import pytest
from PIL import Image
from samples import bars, blobs, save

MYPOOL = Path(__file__).parents[2] / "docs/examples/mypool.py"
DATASET = """
import poolbench, samples
poolbench.register_dataset("bars")(lambda: list(zip(*samples.bars(100))))
"""


def write_bars(folder, count, names="012", seed=0):
    for number, (image, label) in enumerate(zip(*bars(count, seed), strict=True)):
        Path(folder, names[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(Path(folder, names[label], f"{number}.png"))


@pytest.mark.parametrize(("learnt_from", "seen"), [("bars", 90), ("files", 72)])
def test_learnt_images_are_left_out_in_any_form(cli, learnt_from, seen):
    write_bars("files", 90)
    write_bars("more", 100)
    Path("data.py").write_text(DATASET)
    cli(f"train tiny.yaml --data {learnt_from} --plugin {MYPOOL} --pool mine --out run")
    for data in ("more", "plugin:bars --plugin data.py"):
        score = cli(f"evaluate run --plugin {MYPOOL} --data {data} --json").json
        assert (score["seen_in_training"], score["samples"]) == (seen, 100 - seen)


def test_the_users_splits_are_described_and_a_misspelt_class_is_called_out(cli):
    write_bars("photos/train", 30, "abc")
    write_bars("photos/test", 12, "Abx", seed=1)
    result = cli("compare tiny.yaml --data photos --pool max --seeds 1 --out out")
    assert "no training image is of x" in result.stderr
    report = Path("out/report.md").read_text()
    assert "> **No training image is of x" in report and "The test set is the data's own" in report
    assert "validation set is the data's own" not in report
    [run] = Path("out/runs").glob("max-*")
    assert cli(f"evaluate {run} --data photos/test --json").json["samples"] == 12


@pytest.mark.parametrize("how", ["renamed", "converted in place"])
def test_a_jpeg_copy_of_the_runs_own_data_is_scored_on_its_test_images_alone(cli, how):
    for seed in range(40):
        save(blobs(seed), f"photos/{seed % 2}/{seed}.png")
    own = cli("train tiny.yaml --data photos --set data.size=12 --out run --json").json
    for file in list(Path("photos").rglob("*.png")):
        name = f"copy/{file.parent.name}/x{file.stem}.jpg"
        save(Image.open(file), name if how == "renamed" else file.with_suffix(".jpg"), quality=70)
        if how != "renamed":
            file.unlink()
    score = cli(f"evaluate run --data {'copy' if how == 'renamed' else 'photos'} --json").json
    assert (score["samples"], score["seen_in_training"]) == (own["samples"], 32)
    assert score["near_copies_checked"] == (how == "renamed")


def test_other_data_with_train_and_val_is_scored_on_val(cli):
    cli("train tiny.yaml --out run")
    write_bars("photos/train", 9, seed=5)
    write_bars("photos/val", 6, seed=6)
    assert cli("evaluate run --data photos --json").json["samples"] == 6
