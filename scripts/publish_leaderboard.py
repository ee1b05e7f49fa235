"""Publish the leaderboard's tasks from an output folder, beside those that are published already.

Usage: python scripts/publish_leaderboard.py [OUT]

It rewrites results/published/leaderboard, and configs/leaderboard.json, which ships with the
package. The tasks can so be run one at a time, and Holm's correction still covers them all.
Without OUT, it judges the published tasks again.
"""

import shutil
import sys
from pathlib import Path

from judge_again import judge_studies
from publish import shrink

from poolbench.config.loading import load_config
from poolbench.config.tasks import list_tasks, task_folder
from poolbench.report.comparison import SUMMARY, write_comparison
from poolbench.report.suite import SUITE, write_suite
from poolbench.results.study import Study
from poolbench.results.suite import Column, Suite

NAME, ROOT = "leaderboard", Path(__file__).parents[1]
PUBLISHED = ROOT / "results/published" / NAME
TABLE = ROOT / "configs" / f"{NAME}.json"


def main(outs: list[str]) -> None:
    suites = [Suite.read(TABLE), *(Suite.read(Path(out, SUITE)) for out in outs)]
    published = map(Study.read, PUBLISHED.glob(f"*/{SUMMARY}"))
    studies = {study.name: study for study in [*published, *suites[-1].tasks]}
    columns = {column.task: column for suite in suites for column in suite.columns}
    configs = {t.name: load_config(NAME, [], task=t.values)[1] for t in list_tasks(NAME, [], {})}
    for name, study in studies.items():
        finished = {pool.name: len(pool.accuracies) for pool in study.pools}
        if finished != dict.fromkeys(configs[name].pools, len(configs[name].seeds)):
            sys.exit(f"{name} lacks some of the config's pools or seeds, or has others.")
    description = next(iter(configs.values())).description
    tasks = [
        studies[n].model_copy(update={"description": description}) for n in configs if n in studies
    ]
    missing = {name: "it has not been run." for name in configs if name not in studies}
    tasks = judge_studies(tasks, sum(len(configs[name].pools) - 1 for name in missing))
    suite = Suite(
        name=NAME,
        description=description,
        command="\n".join(dict.fromkeys(study.command for study in tasks)),
        margin=None,
        contrasts=sum(len(config.pools) - 1 for config in configs.values()),
        columns=[Column.of(study, columns[study.name].data_digest) for study in tasks],
        missing=missing,
        tasks=tasks,
    )
    shutil.rmtree(PUBLISHED, ignore_errors=True)
    write_suite(PUBLISHED, suite)
    for study in suite.tasks:
        write_comparison(PUBLISHED / task_folder(study.name), study, {})
    shrink(PUBLISHED)
    suite.model_copy(update={"tasks": []}).write(TABLE)


if __name__ == "__main__":
    if len(sys.argv) > 2:
        sys.exit(__doc__)
    main(sys.argv[1:])
