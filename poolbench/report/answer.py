"""The top of a comparison's report: the answer in a sentence, what qualifies it, and one table."""

import math

from ..statistics import MIN_IMAGES, MIN_SEEDS
from ..storage import Document
from . import formats
from .markdown import Table


def headline(summary: Document) -> str:
    pools = {pool["name"]: pool for pool in summary["pools"]}
    data = summary["data"]["name"]
    if not summary["contrasts"]:
        [pool] = pools.values()
        score = formats.percent_interval(pool["accuracy"])
        return f"On {data}, {pool['name']} scores {score}; no other pool is there to judge it by."
    sentences = []
    for baseline in dict.fromkeys(contrast["baseline"] for contrast in summary["contrasts"]):
        findings = [_finding(c) for c in summary["contrasts"] if c["baseline"] == baseline]
        accuracy = pools[baseline]["accuracy"]["mean"]
        score = "no run finished" if accuracy is None else f"{formats.percent(accuracy)} on {data}"
        sentences.append(f"Against {baseline} ({score}), {'; '.join(findings)}.")
    return " ".join(sentences)


def _finding(contrast: Document) -> str:
    name, difference = contrast["candidate"], contrast["difference"]
    if contrast["verdict"] != "unclear":
        return (
            f"{name} is {contrast['verdict']} by {formats.points(abs(difference['mean']))} points"
        )
    if difference["mean"] is None:
        return f"{name} cannot be judged (no seed finished for both)"
    if difference["low"] is None:
        few_seeds = len(contrast["seeds"]) < MIN_SEEDS
        need = f"{MIN_SEEDS} paired seeds" if few_seeds else f"{MIN_IMAGES} test images"
        return f"{name} is unclear (a verdict needs at least {need})"
    # Rounded up, so that it is never understated.
    bound = math.ceil(1000 * max(-difference["low"], difference["high"])) / 1000
    return f"{name} is unclear (within {formats.points(bound)} points)"


def covers_seeds(summary: Document) -> bool:
    """Whether every pool's interval covers its seeds, beside the test set."""
    seeds = (sum("accuracy" in trial for trial in pool["seeds"]) for pool in summary["pools"])
    return summary["data"]["test"] >= MIN_IMAGES and 1 not in seeds


def data_used(summary: Document) -> str:
    data = summary["data"]
    used = data["test"] + (0 if data["folds"] else data["train"] + data["validation"])
    if data["whole"] and used < data["whole"]:
        return f"It used {used:,} of the {data['whole']:,} images of {data['name']}."
    return f"It used {formats.count(used, 'image')} of {data['name']}."


def tally(summary: Document) -> str:
    """What became of the runs."""
    pools, target = summary["pools"], formats.percent(summary["target"]).replace(".0%", "%")

    def of_status(status: str) -> list[int]:
        return [sum(run["status"] == status for run in pool["seeds"]) for pool in pools]

    outcomes = {
        "failed": of_status("failed"),
        "diverged": of_status("diverged"),
        f"never reached {target}": [pool["to_target"]["missed"] for pool in pools],
    }
    troubles = []
    for outcome, counts in outcomes.items():
        if by_pool := [f"{p['name']}: {n}" for p, n in zip(pools, counts, strict=True) if n]:
            troubles.append(f"{sum(counts)} {outcome} ({', '.join(by_pool)})")
    noun = "cross-validation" if summary["data"]["folds"] else "run"
    runs = formats.count(sum(len(pool["seeds"]) for pool in pools), noun)
    if troubles:
        return f"Of {runs}, {'; '.join(troubles)}."
    return f"Of {runs}, none failed or diverged, and each reached {target}."


def caveats(summary: Document) -> list[str]:
    notes = []
    if folds := summary["data"]["folds"]:
        notes.append(
            f"Each seed's score is over {folds} folds. Their training sets overlap, so intervals "
            "are approximate: expect false verdicts in 7 to 13% of cases rather than 5%."
        )
    for contrast in summary["contrasts"]:
        pair = f"{contrast['candidate']} and {contrast['baseline']}"
        ours, theirs = contrast["parameters"]
        if ours and theirs and ours != theirs:
            notes.append(
                f"The models of {pair} differ in size: {ours:,} and {theirs:,} parameters."
            )
        if differing := contrast["other_differences"]:
            listed = "; ".join(f"{key} ({a} and {b})" for key, (a, b) in differing.items())
            notes.append(f"The runs of {pair} differ in {listed}.")
        if unpaired := contrast["unpaired_seeds"]:
            seeds = ", ".join(map(str, unpaired))
            notes.append(
                f"The contrast of {pair} leaves out seeds that they did not both finish: {seeds}."
            )
        if contrast["verdict"] == "unclear" and contrast["p"] < summary["alpha"]:
            notes.append(
                f"The interval of {pair} excludes zero, but does not survive the correction for "
                f"judging {len(summary['contrasts'])} contrasts at once."
            )
    for pool in summary["pools"]:
        notes += [
            f"A run of {pool['name']} failed: {run['error']} (see runs/{run['folder']}/report.md)."
            for trial in pool["seeds"]
            for run in trial["runs"]
            if run["error"]
        ]
        if not pool["cost"]["layer"]:
            notes.append(
                f"There is no timing of {pool['name']}: {summary['untimed'][pool['name']]}"
            )
    if len(summary["environments"]) > 1:
        notes.append("The runs were made with different software or hardware, listed at the end.")
    return list(dict.fromkeys(notes))


def main_table(summary: Document) -> Table:
    baselines = {pool["name"] for pool in summary["pools"] if pool["verdict"] == "baseline"}
    contrasts = {
        contrast["candidate"]: contrast
        for contrast in reversed(summary["contrasts"])
        if contrast["candidate"] not in baselines
    }
    several_baselines = len({contrast["baseline"] for contrast in contrasts.values()}) > 1
    rows = []
    for pool in summary["pools"]:
        contrast, to_target = contrasts.get(pool["name"]), pool["to_target"]
        verdict = pool["verdict"] or "not judged"
        if contrast and several_baselines:
            verdict += f" against {contrast['baseline']}"
        epochs = "never" if to_target["epochs"] is None else f"{to_target['epochs']:g}"
        rows.append(
            [
                pool["name"],
                verdict,
                formats.percent_interval(pool["accuracy"]),
                formats.points_interval(contrast["difference"]) if contrast else "",
                formats.MISSING if pool["accuracy"]["mean"] is None else epochs,
                *(formats.time_and_ratio(pool["cost"][part]) for part in ("layer", "network")),
            ]
        )
    target = f"Epochs to {100 * summary['target']:g}%"
    header = [
        "Pool",
        "Verdict",
        "Test accuracy",
        "Difference, points",
        target,
        "Layer time",
        "Network time",
    ]
    return Table(header, rows, text_columns=2)
