"""The decision rule, on simulated timings."""

import math
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from poolbench.errors import InputError
from poolbench.gates.rule import BestTime, Change, PairChange, SpeedRule
from poolbench.gates.speed import parse_threshold

CASES = [f"case {number}" for number in range(12)]
CONTROLS = [f"max {number}" for number in range(4)]


def outcome(judged):
    if any(found.verdict == "slower" for found in judged.values()):
        return "failed"
    return "passed" if all(found.ruled_out for found in judged.values()) else "too noisy"


def over(pairs, error=0.0):
    return Change.paired([PairChange(value, error) for value in pairs])


def paired(draw, error, threshold=0.1, fail_on_unclear=False):
    """`draw(name)` is the change in one more pair of processes, and `error` what its turns show."""
    drawn = defaultdict(list)

    def sample(names, count):
        for name in names:
            drawn[name] += [draw(name) for _ in range(count)]
        return {name: over(drawn[name], error) for name in names}

    return SpeedRule(threshold, [1, 2, 4, 6, 8, 12], fail_on_unclear).judge(CASES, sample), drawn


def paired_outcomes(spread, slowdown=1.0, threshold=0.1, runs=100):
    random = np.random.default_rng(0)

    def draw(name):
        return random.normal(math.log(slowdown) * (name == CASES[0]), math.hypot(spread, 0.015))

    return Counter(outcome(paired(draw, spread, threshold)[0]) for _ in range(runs))


def test_false_alarms_stay_rare_however_low_the_threshold():
    runs = 500
    most = stats.binom.ppf(0.99, runs, 0.01)  # what a true rate of 1% can give
    assert paired_outcomes(0.1, threshold=0.001, runs=runs)["failed"] <= most


@pytest.mark.parametrize("spread", [0.02, 0.1, 0.2, 0.5])
def test_a_large_slowdown_hardly_ever_passes_however_noisy(spread):
    assert paired_outcomes(spread, slowdown=1.5)["passed"] <= 1


def test_unchanged_code_passes_unless_the_noise_hides_a_large_slowdown():
    assert paired_outcomes(0.1)["passed"] >= 98
    assert paired_outcomes(0.5)["too noisy"] >= 95


def test_one_case_in_many_is_caught_at_a_fifth_slower():
    assert paired_outcomes(0.03, slowdown=1.2)["failed"] >= 95


def test_one_case_in_many_is_caught_at_a_twentieth_slower():
    assert paired_outcomes(0.005, slowdown=1.05, threshold=0.02)["failed"] >= 90


@pytest.mark.parametrize("threshold", [0.02, 0.1])
def test_processes_that_are_slow_all_their_life_seldom_raise_a_false_alarm(threshold):
    random = np.random.default_rng(0)

    def draw(name):
        old, new = 0.14 * (random.random(2) < 0.2) * (name in CASES[:4])
        return new - old + random.normal(0, 0.02)

    outcomes = Counter(outcome(paired(draw, 0.015, threshold)[0]) for _ in range(300))
    assert outcomes["failed"] <= 300 / 60


@pytest.mark.parametrize(
    ("change", "threshold", "fail_on_unclear", "pairs", "verdict"),
    [
        (1.0, 0.1, False, 1, "same"),
        (1.08, 0.1, False, 1, "unclear"),
        (1.08, 0.1, True, 4, "same"),
        (2.0, 0.1, False, 4, "slower"),
        (0.5, 0.1, False, 4, "faster"),
        (1.3, 0.5, False, 1, "same"),
    ],
)
def test_only_undecided_cases_get_more_pairs(change, threshold, fail_on_unclear, pairs, verdict):
    judged, drawn = paired(
        lambda name: math.log(change) * (name == CASES[0]), 0.008, threshold, fail_on_unclear
    )
    assert Counter(map(len, drawn.values())) == Counter([pairs] + [1] * 11)
    assert judged[CASES[0]].verdict == verdict


@pytest.mark.parametrize(
    ("typical", "total", "error", "verdict", "ruled_out"),
    [
        (1.0, 1.5, 0.01, "slower", False),
        (0.5, 1.5, 0.01, "slower", False),
        (1.5, 1.0, 0.01, "slower", False),
        (1.0, 1.0, 0.3, "unclear", False),
        (1.0, 1.13, 0.08, "unclear", True),
        (1.0, 1.03, 0.1, "same", True),
    ],
)
def test_the_total_time_counts_beside_the_typical_call(typical, total, error, verdict, ruled_out):
    change = replace(over([math.log(typical)] * 4), total=over([math.log(total)] * 4, error))
    found = SpeedRule(0.1, [4]).decide(change, cases=10)
    assert (found.verdict, found.ruled_out) == (verdict, ruled_out)


@pytest.mark.parametrize(
    ("ratio", "spread", "verdict", "ruled_out"),
    [
        (1.2, 0.001, "slower", True),
        (1 / 1.2, 0.001, "faster", True),
        (1.07, 0.001, "same", True),  # significant, but under the threshold
        (1.2, 0.1, "unclear", False),  # over the threshold, but not significant
        (1.0, 0.1, "unclear", True),
        (1.0, 0.0, "same", True),
    ],
)
def test_verdicts(ratio, spread, verdict, ruled_out):
    change = over(math.log(ratio) + spread * np.array([-1, 1, -1, 1]))
    found = SpeedRule(0.1, [4, 6, 8]).decide(change, cases=10)
    assert (found.verdict, found.ruled_out) == (verdict, ruled_out)


def test_p_is_the_t_tests_times_the_cases_and_looks_where_pairs_differ_widely():
    pairs = [2, 2.2, 1.7, 2.5, 2.1]
    found = SpeedRule(0.1, [4, 6, 8]).decide(over(pairs), cases=10)
    assert found.p_corrected == pytest.approx(30 * stats.ttest_1samp(pairs, 0).pvalue, rel=0.1)
    low, high = stats.ttest_1samp(pairs, 0).confidence_interval()
    assert np.log([found.change.low, found.change.high]) == pytest.approx([low, high], rel=0.01)


def test_pairs_that_agree_by_chance_keep_the_error_of_their_turns_and_processes():
    assert over([0.1] * 4, error=0.02).error == pytest.approx(0.025 / 2)


def stored(random, old_spread=0.03, spread=0.03, slowdown=1, machine=1, followed=1, busy=0):
    """Today the machine is `machine` times slower, of which the layers feel the share `followed`.

    With the chance `busy`, load doubles even the fastest call of a case in a process.
    """
    old = {name: BestTime.of(random.lognormal(0, old_spread, (5, 1))) for name in CASES + CONTROLS}
    drawn = defaultdict(list)

    def sample(names, count):
        for name in names + CONTROLS:
            time = machine if name in CONTROLS else machine**followed
            time *= slowdown if name == CASES[0] else 1
            load = 1 + (random.random((count, 1)) < busy)
            drawn[name] += list(time * load * random.lognormal(0, spread, (count, 1)))
        new = {name: BestTime.of(drawn[name]) for name in names + CONTROLS}
        controls = [(old[name], new[name]) for name in CONTROLS]
        every = [old[name] for name in CASES]
        return {name: Change.between(old[name], new[name], controls, every) for name in names}

    return SpeedRule(0.1, [5, 8, 10, 15], confirm_slower=True).judge(CASES, sample)


def stored_outcomes(**world):
    random = np.random.default_rng(2)
    return Counter(outcome(stored(random, **world)) for _ in range(50))


@pytest.mark.parametrize(
    "world",
    [
        {"old_spread": 0.1, "spread": 0.1},
        {"old_spread": 0.2, "spread": 0.02},
        {"old_spread": 0.02, "spread": 0.2},
        {"machine": 2},
        {"machine": 2, "followed": 1.4},
        {"machine": 0.5, "followed": 0.6},
        {"machine": 1.4, "followed": 0.6},
        {"busy": 0.3},
    ],
    ids=str,
)
def test_a_stored_baseline_seldom_raises_a_false_alarm_and_passes_no_large_slowdown(world):
    assert stored_outcomes(**world)["failed"] <= 1
    assert stored_outcomes(**world, slowdown=1.5)["passed"] == 0


def test_a_stored_baseline_decides_under_spells_of_load():
    assert stored_outcomes(busy=0.15)["passed"] >= 48
    assert stored_outcomes(busy=0.15, slowdown=1.5)["failed"] >= 48


def test_one_undisturbed_process_rules_out_a_slowdown_and_none_does_not():
    old = BestTime.of([[100], [101], [102], [104], [110]])

    def ruled_out(*times):
        new = BestTime.of([[time] for time in times])
        return (
            SpeedRule(0.1, [5])
            .decide(Change.between(old, new, [(old, old)], [old] * 9), 9)
            .ruled_out
        )

    assert ruled_out(103, 165, 170, 175, 180)
    assert not ruled_out(130, 165, 170, 175, 180)


def test_a_rare_fast_period_in_the_baseline_neither_blocks_the_gate_nor_hides_a_slowdown():
    usual = [[100 + process + call for call in range(8)] for process in range(5)]
    old, steady = (
        BestTime.of([[60, *usual[0]], [75, 78, *usual[1]], *usual[2:]]),
        BestTime.of(usual),
    )

    def ruled_out(slowdown):
        under_load = [[slowdown * t for t in (*calls, *[250] * 6)] for calls in usual]
        change = Change.between(
            old, BestTime.of(under_load), [(steady, steady)], [old, *[steady] * 8]
        )
        return SpeedRule(0.1, [5]).decide(change, 9).ruled_out

    assert ruled_out(1) and not ruled_out(1.25)


def test_the_control_takes_out_the_machines_change_and_leaves_the_slowdown():
    judged = stored(np.random.default_rng(3), 0.001, 0.001, slowdown=1.3, machine=1.11)
    assert judged.pop(CASES[0]).change.mean == pytest.approx(1.3, rel=0.01)
    assert {found.verdict for found in judged.values()} == {"same"}


@pytest.mark.parametrize(
    ("given", "share"), [("10%", 0.1), (" 2.5 % ", 0.025), (".5%", 0.005), (0.2, 0.2), (None, 0.1)]
)
def test_threshold(given, share):
    assert parse_threshold(given) == share


@pytest.mark.parametrize(
    "given", ["10", "0.1", "0%", "-5%", "nan%", "%", "", "1.1x", 10, 0, math.nan, True]
)
def test_a_threshold_needs_its_unit(given):
    with pytest.raises(InputError, match="with its unit"):
        parse_threshold(given)
