"""The table for a paper."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from samples import made_up_run, study_of

from poolbench.report.latex import as_latex, escape
from poolbench.results.base import Interval
from poolbench.results.suite import Column
from poolbench.study.variants import Variant

LABELS = np.arange(1000) % 3
AWKWARD = ["a|b", "<i>$x^$", "`c`_#%&~{\\", "=1+1", "[猫] é", "--'\"*", "x" * 60]
PAGE = r"""\documentclass{article}\usepackage{booktabs}\usepackage[T1]{fontenc}
\begin{document}\noindent\input{table}\end{document}"""


def sizes(parameters):
    return {"parameters": parameters, "flops": 3_640_000_000}


def column(task, errors, parameters=11_700_000):
    """`errors` has, by pool, each seed's."""
    variants = [
        Variant(
            name,
            [
                made_up_run(name, seed, LABELS, LABELS + (np.arange(1000) < n), **sizes(size))
                for seed, n in enumerate(own)
            ],
        )
        for size, (name, own) in enumerate(errors.items(), parameters)
    ]
    for run in (run for variant in variants for run in variant.runs):
        run.arrays["predictions"] %= 3
    made = Column.of(study_of(*variants))
    cells = [cell.model_copy(update={"time_ratio": Interval(mean=12.5)}) for cell in made.cells]
    return made.model_copy(update={"task": task, "cells": cells})


def test_rows_in_the_configs_order_have_mean_deviation_bold_mark_sizes_and_cost():
    errors = {"max": [99, 100, 101], "down": [299, 300, 301], "up": [8, 10, 12]}
    base, down, up = re.findall(r"(?m)^(?:max|up|down) &.*", as_latex([column("one", errors)]))
    assert r"& 90.00\,$\pm$\,0.10\makebox[8pt][r]{} &  & 11.7M & 3.64G & 12.5$\times$" in base
    assert r"\textbf{99.00}\,$\pm$\,0.20\makebox[8pt][r]{$\uparrow$} & +9.0 (+7.2 to" in up
    assert r"{$\downarrow$} & $-$20.0 ($-$22.5 to $-$17.5)" in down
    suite = as_latex([column("one", errors), column("two", errors)])
    assert suite.index("\nup &") < suite.index("\ndown &")
    assert r"{$\uparrow$} & 2 & 12.5$\times$" in suite and "within 0.5 points" in suite


def test_text_is_escaped():
    assert escape("a|b_$1--2 µs") == r"a\textbar{}b\_\$1-{}-2 \textmu{}s"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("tasks", [1, 3, 7])
def test_it_compiles_and_fits_a_portrait_page(tasks):
    names = ["max", "regularized-adaptive,kernel=3,window=15", *AWKWARD, *"abcdefghijk"]
    errors = {name: [40 * place, 40 * place + 1] for place, name in enumerate(names)}
    columns = [column(f"cifar100, timm:resnet18.a1_in1k {n}", errors) for n in range(tasks)]
    Path("table.tex").write_text(as_latex(columns))
    Path("paper.tex").write_text(PAGE)
    line = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(line, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0 and "Overfull" not in done.stdout, done.stdout
