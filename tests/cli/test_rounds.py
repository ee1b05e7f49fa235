"""--seeds auto and --budget."""

from pathlib import Path

import pytest

from poolbench.errors import InputError
from poolbench.study.budget import Budget

ROUNDS = "compare tiny.yaml --seeds auto --set max_seeds=3 --epochs 1 --no-timing --threads 1"


def seeds(summary):
    return [len(pool["seeds"]) for pool in summary["pools"]]


def test_a_budget_ends_the_rounds_and_more_goes_on_to_the_same_result(cli):
    short = cli(f"{ROUNDS} --budget 0.001s --out parts --json").json
    assert seeds(short) == [2, 2] and short["out_of_budget"] and short["profile"] is None
    assert "more --budget" in Path("parts/report.md").read_text()

    rest = cli(f"{ROUNDS} --budget 1h --out parts --json")
    assert "0 to train, 0 to resume, 4 to reuse" in rest.stderr
    assert seeds(rest.json) == [3, 3] and not rest.json["out_of_budget"]

    # Three workers train ahead, which must not count.
    whole = cli(f"{ROUNDS} --jobs 3 --out whole --json").json
    assert whole["contrasts"] == rest.json["contrasts"] != short["contrasts"]

    evaluated = cli("evaluate whole --measure noise --json").json["measures"]["accuracy"]
    assert evaluated["contrasts"][0]["difference"] == whole["contrasts"][0]["difference"]
    runs = " ".join(map(str, sorted(Path("parts/runs").iterdir())))
    again = cli(f"compare {runs} --no-timing --json").json
    assert again["contrasts"][0]["difference"] == whole["contrasts"][0]["difference"]

    gate = cli(f"{ROUNDS} --baseline whole --dry-run --json").json["config"]
    assert (gate["seeds"], gate["max_seeds"]) == ([0, 1, 2], None)


def test_a_budget_needs_rounds(cli):
    assert "--seeds auto" in cli("compare tiny.yaml --budget 5m", status=2).stderr
    assert "--seeds auto" in cli("compare tiny.yaml --set max_seeds=4", status=2).stderr


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("10m", 600), ("2H", 7200), ("1h 30min", 5400), (45, 45)]
)
def test_times_as_people_write_them(text, seconds):
    assert Budget.read(text).seconds == seconds


@pytest.mark.parametrize("text", ["", "0", "soon", "5d", "-5m", "5ms"])
def test_what_is_no_time(text):
    with pytest.raises(InputError, match="is not a time"):
        Budget.read(text)


def test_a_long_first_round_that_does_not_fit_is_refused():
    Budget.read("1h").check_first_round(600)
    with pytest.raises(InputError, match="needs about 11m"):
        Budget.read("5m").check_first_round(630)
