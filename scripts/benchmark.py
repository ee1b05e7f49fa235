"""The speed ratios of docs/performance.md, each measured beside what it is compared with.

Usage: python scripts/benchmark.py OUT [PART...] [--cifar PATH]

It prints a Markdown table for each part, and keeps it as OUT/PART.md.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import benchmark_layers as layers
import benchmark_studies as studies

from poolbench.report.markdown import Table


def main() -> None:
    parts: dict[str, Callable[[], Table]] = {
        "layers": layers.own_layers,
        "pools": layers.over_drawn_sites,
        "sites": layers.at_fixed_sites,
        "commands": studies.short_commands,
        "studies": lambda: studies.whole_commands(options.cifar),
        "busy": studies.beside_a_busy_process,
    }
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default all")
    parser.add_argument("--cifar", default="cifar10", help="a copy of CIFAR-10")
    options = parser.parse_args()
    chosen = options.parts or list(parts)
    if unknown := {*chosen} - parts.keys():
        parser.error(f"there is no part {unknown.pop()}")
    options.out.mkdir(parents=True, exist_ok=True)
    for part in chosen:
        table = parts[part]().markdown()
        (options.out / f"{part}.md").write_text(f"{table}\n")
        print(f"## {part}\n\n{table}\n", flush=True)


if __name__ == "__main__":
    main()
