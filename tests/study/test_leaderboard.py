"""The packaged leaderboard, its table and the published report agree."""

from pathlib import Path

from samples import write_cifar

from poolbench.config.loading import load_config
from poolbench.config.tasks import list_tasks
from poolbench.pooling.registry import POOLS
from poolbench.results.spec import flatten
from poolbench.results.study import Study
from poolbench.results.suite import Column
from poolbench.study.published import published_table

PUBLISHED = Path(__file__).parents[2] / "results/published/leaderboard"


def configs(name):
    return {t.name: load_config(name, [], task=t.values)[1] for t in list_tasks(name, [], {})}


def test_the_packaged_table_is_the_published_one_and_has_the_configs_recipes():
    columns, by_task = published_table("leaderboard").columns, configs("leaderboard")
    assert [column.task for column in columns] == list(by_task)
    for column, config in zip(columns, by_task.values(), strict=True):
        study = Study.read(PUBLISHED / column.task / "summary.json")
        assert Column.of(study, column.data_digest) == column
        recipe = flatten(config.model_dump(include={"data", "model", "train"}))
        del recipe["train.layout"]
        assert [pool.name for pool in study.pools] == config.pools
        for pool in study.pools:
            assert all(pool.settings.get(key, value) == value for key, value in recipe.items())
            assert [seed.seed for seed in pool.seeds] == config.seeds


def test_both_leaderboards_have_every_built_in_pool():
    built_in = {name for name, entry in POOLS.items() if entry.is_built_in}
    assert all(set(config.pools) == built_in for config in configs("leaderboard").values())
    for config in configs("leaderboard-gpu").values():
        assert set(config.pools) == built_in - {"max"} | {"original"}


def test_a_miniature_of_the_gpu_leaderboard_runs(cli, tmp_path):
    kept, *others = configs("leaderboard-gpu")
    settings = [f"tasks.{task}=null" for task in others]
    settings += [f"tasks.{kept}.data.source={write_cifar(tmp_path)}", "max_seeds=2"]
    settings += ["train.precision=fp32", "train.robustness=false"]
    options = "--pool original,regularized --epochs 1 --no-timing --jobs 1 --json"
    suite = cli(f"compare leaderboard-gpu {options} --set {' --set '.join(settings)}").json
    [study] = suite["tasks"]
    assert study["max_seeds"] == 2
    assert [seed["status"] for pool in study["pools"] for seed in pool["seeds"]] == ["done"] * 4
