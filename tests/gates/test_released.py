"""What 0.1.0 stored serves as a baseline."""

from pathlib import Path

from poolbench.results.environment import Environment
from poolbench.results.profile import Profile

STORED = Path(__file__).parents[1] / "stored"


def test_a_profile(cli, clock, monkeypatch):
    path = STORED / "profile-v1.json"
    monkeypatch.setattr(Environment, "current", lambda _: Profile.read(path).environment)
    clock[0]["avg"] = 1e9
    found = cli(f"profile --shape 1x2x8x8 --kernel 2 --pool avg --baseline {path} --json", status=1)
    assert [case["verdict"] for case in found.json["cases"] if "verdict" in case] == ["slower"] * 2
    assert found.json["gate"]["vanished"] == []


def test_a_summary(cli):
    path = STORED / "summary-v1.json"
    options = "--pool max --set train.schedule=constant"
    [pool] = cli(f"compare tiny.yaml {options} --baseline {path} --json").json["gate"]["pools"]
    assert abs(pool["difference"]["mean"]) < 0.05  # another CPU may round an image the other way
    assert pool["other_differences"] == {"train.layout": ["nchw", "channels_last"]}
