from collections import Counter
from pathlib import Path

import pytest
import torch

from poolbench.config.schema import ProfileConfig
from poolbench.models.pools import resolve_pools
from poolbench.plugins import Plugins
from poolbench.report.timing import headline, main_table
from poolbench.results.profile import Profile
from poolbench.time_ratios import in_faster_layouts, paired_ratio
from poolbench.timing.bursts import make_input
from poolbench.timing.cases import list_cases
from poolbench.timing.process import Samples
from poolbench.timing.profile import assemble, measure, summarise_case
from poolbench.timing.turns import TURNS, alternate, take_rounds


def cases(*labels, shape=(20, 4, 12, 12), layouts=("nchw",), **settings):
    inputs = [(pool, shape) for pool in resolve_pools(list(labels), 3, None)]
    return list_cases(ProfileConfig(layouts=list(layouts), **settings), inputs, [], "cpu")


def test_ids_name_the_work_and_max_pooling_is_always_there():
    group = "x4x12x12/k3s3/nchw/float32/forward"
    ids = {case.id for case in cases("regularized")}
    assert ids == {case.id for case in cases("regularized,window=3")}
    assert ids == {
        *(f"layer/{p}/{n}{group}" for p in ("max", "regularized,window=3") for n in (1, 4, 16, 20)),
        *(f"layer/{p}/20{group}+backward" for p in ("max", "regularized,window=3")),
        *(f"{kind}/20{group}" for kind in ("copy", "read", "reference/regularized,window=3")),
    }


def test_the_process_is_the_unit_and_ratios_are_paired_within_it():
    case = next(case for case in cases("seam") if case.pool.name == "seam")
    processes = [
        {
            case.id: Samples([[2000 * load, 2000 * load], [10**6]]),
            case.control.id: Samples([[1000 * load] * 3]),
        }
        for load in (1, 2, 4)
    ]
    found = summarise_case(case, processes, "cpu")
    assert found.median == pytest.approx(4e-6) and found.low < 2e-6 and found.high > 8e-6
    assert dict(found.ratio_to_max) == pytest.approx({"mean": 2, "low": 2, "high": 2})
    assert found.images_per_second == pytest.approx(5e6)
    assert found.gigabytes_per_second == pytest.approx(20 * 4 * (144 + 16) * 4 / 4000)


def test_each_pool_is_headlined_in_its_faster_layout_against_max_poolings():
    listed = cases("seam", layouts=("nchw", "channels_last"), batch_sizes=[], reference=False)
    cost = {"max": {"nchw": 12, "channels_last": 2}, "seam": {"nchw": 3, "channels_last": 4}}
    processes = [
        {case.id: Samples([[1000 * load * cost[case.pool.name][case.layout]]]) for case in listed}
        for load in (1, 2)
    ]
    profile = assemble(
        [summarise_case(case, processes, "cpu") for case in listed], 1, "cpu", Plugins()
    )
    for case in (case for case in listed if case.pool.name == "seam"):
        found = in_faster_layouts(profile, case.id, case.group)
        assert (found.case.layout, found.max_case.layout) == ("nchw", "channels_last")
        assert found.case.passes == found.max_case.passes == case.passes
        assert dict(found.ratio) == pytest.approx({"mean": 1.5, "low": 1.5, "high": 1.5})
    untimed = cases("avg", shape=(1, 1, 9, 9))[1]
    assert in_faster_layouts(profile, untimed.id, untimed.group) is None
    assert headline(profile).endswith("in its faster layout: seam takes 1.50.")
    assert main_table(profile).rows[1][1:3] == ["seam", "4.24 µs (1.50x) NCHW"]


def test_fresh_processes_give_grouped_samples():
    config, progress = ProfileConfig(processes=2, rounds=2), []
    listed = cases("avg", batch_sizes=[])
    profile = measure(listed, config, "cpu", Plugins(), lambda *told: progress.append(told))
    assert [case.id for case in profile.cases] == [case.id for case in listed]
    assert all(len(c.samples) == 2 and min(map(len, c.samples)) >= 2 for c in profile.cases)
    peaks = {c.id.split("/")[1]: c.peak_cpu_bytes for c in profile.cases if c.passes == "forward"}
    assert peaks["avg"] == 20 * 4 * 4 * 4 * 4  # its output
    assert progress == [(done, 4) for done in range(5)]


class Side:
    def __init__(self, listed, turns):
        self.samples, self.turns = {case.id: Samples() for case in listed}, turns

    def try_out(self, case):
        return [500_000]

    def time(self, case, count=None):
        self.turns.append((self, case.id, count))
        self.samples[case.id].bursts.append([500_000])


def test_every_round_visits_every_case_in_another_order():
    turns, listed = [], cases("avg", batch_sizes=[1])
    take_rounds(Side(listed, turns), listed, 2, lambda: None)
    first, second = turns[: len(listed)], turns[len(listed) :]
    assert {*first} == {*second} and len({*first}) == len(listed) and first != second


def test_the_sides_alternate_with_equal_calls_and_only_noisy_cases_get_more(monkeypatch):
    monkeypatch.setattr("poolbench.timing.turns.PAIR_SECONDS", 0)
    turns, listed = [], cases("avg", batch_sizes=[])[:2]
    old, new = Side(listed, turns), Side(listed, turns)
    alternate([old, new], listed, 2, [lambda case: case is listed[0]], lambda: None)
    quiet = [(side, count) for side, name, count in turns if name == listed[1].id]
    assert quiet == [(old, 3), (new, 3)] * TURNS + [(new, 3), (old, 3)] * TURNS
    assert len(turns) > 2 * len(quiet)


def test_extra_rounds_go_to_the_first_reason_before_the_second(monkeypatch):
    monkeypatch.setattr("poolbench.timing.turns.PAIR_SECONDS", 0)
    turns, listed = [], cases("avg", batch_sizes=[])[:3]
    reasons = [lambda case: case is listed[2], lambda case: case is listed[0]]
    monkeypatch.setattr("poolbench.timing.turns.EXTRA_SECONDS", 100)
    alternate([Side(listed, turns)], listed, 1, reasons, lambda: None)
    extra = [name for _, name, _ in turns[3 * TURNS :: TURNS]]
    assert extra == [listed[2].id] * 19 + [listed[0].id] * 19


def test_one_case_of_a_slow_pool_keeps_all_its_rounds(monkeypatch):
    for name in ("CASE_SECONDS", "PAIR_SECONDS"):
        monkeypatch.setattr(f"poolbench.timing.turns.{name}", 0)
    listed = cases("avg", batch_sizes=[], layouts=("nchw", "channels_last"))
    turns, listed = [], [case for case in listed if case.pool.name == "avg"]
    alternate([Side(listed, turns)], listed, 6, [lambda case: False], lambda: None)
    (name, most), *others = Counter(name for _, name, _ in turns).most_common()
    assert name.endswith("+backward") and most >= 40 and {n for _, n in others} == {TURNS}


@pytest.mark.parametrize("shape", [(2, 3, 9, 9), (3, 8, 150, 150)])
def test_the_input_is_like_a_relus_output(shape):
    x = make_input(shape, "bfloat16", "channels_last", torch.device("cpu"))
    assert x.is_contiguous(memory_format=torch.channels_last) and x.dtype == torch.bfloat16
    assert 0.4 < (x == 0).float().mean() < 0.6 and x.min() == 0 and x.max() < 6


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("layout", ["nchw", "channels_last"])
def test_every_input_starts_at_the_same_place_in_its_page(dtype, layout):
    inputs = [make_input((n, 3, 7, 5), dtype, layout, torch.device("cpu")) for n in range(1, 9)]
    assert {x.data_ptr() % 4096 for x in inputs} == {64}


def test_a_stored_profile_gives_a_table():
    profile = Profile.read(Path(__file__).parents[1] / "stored/profile-v1.json")
    table = profile.table()
    assert table["id"].tolist() == [case.id for case in profile.cases]
    assert table["ratio_to_max"].tolist() == [case.ratio_to_max.mean for case in profile.cases]
    assert {"pass", "median", "ratio_to_max_low"} <= {*table} and "samples" not in table


def test_no_case_of_an_old_profile_without_plugins_is_a_plugins():
    profile = Profile.read(Path(__file__).parents[1] / "stored/profile-v1.json")
    assert {case.from_plugin for case in profile.cases} == {False}


def test_a_networks_ratio_is_not_decided_by_which_calls_met_other_load():
    slower, plain = [[12, 12, 18], [18, 18, 12], [12, 18]], [[10, 15, 15], [10, 10, 15], [10]]
    assert dict(paired_ratio(slower, plain, "network")) == pytest.approx(
        {"mean": 1.2, "low": 1.2, "high": 1.2}
    )
    assert paired_ratio(slower, plain, "layer").high > 2
