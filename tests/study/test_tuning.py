import numpy as np
import pytest
from samples import made_up_run

from poolbench.config.loading import load_config, parse_assignment
from poolbench.errors import InputError
from poolbench.executors import Executor
from poolbench.plugins import Plugins
from poolbench.study.comparison import Comparison
from poolbench.study.grid import Setting, grid_settings
from poolbench.study.placement import Placement
from poolbench.study.tuning import Attempt, choose, describe_tuning


def config_of(*changes):
    return load_config(None, [parse_assignment(text) for text in changes])[1]


def grid(*changes):
    return [(s.name, s.pool.label, s.lr) for s in grid_settings(config_of(*changes))]


def test_every_pool_tries_every_rate_with_each_of_its_options():
    tune = "tune={lr: [0.1, 0.2], options: {regularized: {window: [3, 5]}}}"
    assert grid("pools=max,regularized", tune) == [
        ("max", "max", 0.1),
        ("max", "max", 0.2),
        *[("regularized", f"regularized,window={w}", lr) for w in (3, 5) for lr in (0.1, 0.2)],
    ]


def test_a_name_stands_for_its_variants_and_a_label_for_itself():
    pools = "pools=max,kernel=2,max,kernel=3"
    assert len(grid(pools, "tune.options={max: {stride: [1, 2]}}")) == 4
    found = grid(pools, "tune.options={'max, kernel=3': {stride: [1, 2]}}")
    assert [label for _, label, _ in found] == [
        "max,kernel=2",
        "max,kernel=3,stride=1",
        "max,kernel=3,stride=2",
    ]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (["tune.lr=[0.1]", "data.validation=0"], "there is none"),
        (["tune.lr=[0.1]", "data.folds=3"], "another's test images"),
        (["tune.lr=[0.1, 1e-1]"], "repeated"),
        (["tune.options={regularised: {window: [3]}}"], "Did you mean regularized"),
        (["tune.options={regularized: {windows: [3]}}"], "has no option windows"),
        (["tune.options={regularized: {window: []}}"], "no values"),
        (["tune.options={regularized: {window: [3, 5, 3]}}"], "tried twice"),
        (["tune.options={max: {stride: [null, 3]}}"], "tried twice"),
        (["tune.options={max: {kernel: [3, 5]}}", "pools=max,max,kernel=5"], "tried twice"),
        (["tune.options={max: {kernel: [2]}}", "pools=max,kernel=5"], "here and in pools"),
        ([f"tune.options.max={ {f'o{n}': [1, 2, 3] for n in range(30)} }"], "limit is 5,000"),
    ],
)
def test_a_bad_grid_is_refused_before_any_data_is_read(changes, message, tmp_path):
    config = config_of(*changes, "data.source=nowhere")
    with pytest.raises(InputError, match=f"^tune.*{message}"):
        Comparison.of_config(
            config, None, Placement(Executor(), "cpu", "cpu", 1), Plugins(), tmp_path
        )


def attempt(lr, accuracies, loss=1.0, statuses=("done", "done"), right_on_test=True):
    runs = []
    for seed, (accuracy, status) in enumerate(zip(accuracies, statuses, strict=True)):
        answers = np.full((2, 12), 0 if right_on_test else 1)
        epoch = {"validation_accuracy": accuracy, "validation_loss": loss}
        runs.append(made_up_run("max", seed, [0] * 12, answers, 1, epoch=epoch, status=status))
    return Attempt(Setting("max", runs[0].spec.pool, lr, {}, "max"), runs)


def test_the_mean_on_validation_data_decides_whatever_the_test_set_says():
    steady = attempt(0.2, [0.8, 0.8], right_on_test=False)
    attempts = [attempt(0.1, [0.9, 0.6]), steady, attempt(0.3, [0.7, 0.7])]
    assert choose(attempts) is steady
    assert describe_tuning(attempts).lr_edge is None
    assert describe_tuning(attempts[:2]).lr_edge == "highest"
    assert describe_tuning(attempts[1:]).lr_edge == "lowest"
    assert describe_tuning([steady]).lr_edge is None


def test_the_loss_breaks_a_tie():
    attempts = [attempt(0.1, [0.1, 0.2]), attempt(0.2, [0.3, 0.0], loss=0.5)]
    assert choose(attempts) is attempts[1]


@pytest.mark.parametrize("status", ["failed", "diverged"])
def test_a_broken_setting_cannot_win_by_its_survivors(status):
    attempts = [attempt(0.1, [1, 1], statuses=("done", status)), attempt(0.2, [0.5, 0.5])]
    assert choose(attempts) is attempts[1]
    score = describe_tuning(attempts).tried[0].validation_accuracy
    assert score == (None if status == "failed" else 1)
