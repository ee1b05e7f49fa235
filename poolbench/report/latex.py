"""`table.tex`: pools by tasks, narrow enough for a portrait page."""

import math
import re
import statistics
import unicodedata
from itertools import product

from ..results.measures import MEASURE_TEXTS, PRIMARY_NAMES
from ..results.suite import Cell, Column, ranked_pools
from . import formats
from .columns import texts_of

MOST_TASKS, MOST_POOLS = 3, 25  # in one tabular, so that it fits a page
_MARKS = {"better": r"$\uparrow$", "worse": r"$\downarrow$", "same": "=", "unclear": "?"}
_MISSING = "--"
_TEXT = {
    **{symbol: f"\\{symbol}" for symbol in "#$%&_{}"},
    **{symbol: f"{{{symbol}}}" for symbol in "[*"},  # which a line break before them would take
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    '"': r"\texttt{\char34}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "µ": r"\textmu{}",
}
# pdfLaTeX stops at a character that it does not know, so that one shows as its code.
_CHARACTER = r"""\providecommand{\poolbenchchar}[2]{\ifdefined\Umathcode#2\else
  \ifcsname u8:\detokenize{#2}\endcsname#2\else[U+#1]\fi\fi}%"""


def as_latex(columns: list[Column]) -> str:
    is_study = len(columns) == 1 and not any(cell.published for cell in columns[0].cells)
    pools = [cell.pool for cell in columns[0].cells] if is_study else ranked_pools(columns)
    parts = [
        _tabular(columns[left : left + MOST_TASKS], pools[top : top + MOST_POOLS], len(columns) > 1)
        for left, top in product(
            range(0, len(columns), MOST_TASKS), range(0, len(pools), MOST_POOLS)
        )
    ]
    body = "\n\\par\\medskip\n".join(parts)
    return "\n".join(
        [
            r"% It needs \usepackage{booktabs}, and with pdfLaTeX \usepackage[T1]{fontenc}.",
            "% A caption:",
            *(f"% {sentence}" for sentence in _caption(columns)),
            *([] if body.isascii() else [_CHARACTER]),
            r"\begingroup\footnotesize\setlength{\tabcolsep}{3pt}%",
            body,
            "\\endgroup%\n",
        ]
    )


def _caption(columns: list[Column]) -> list[str]:
    measures = dict.fromkeys(PRIMARY_NAMES[column.primary] for column in columns)
    sentences = [
        rf"Test {' or '.join(measures)} (\%), as the mean $\pm$ standard deviation over seeds.",
        "The best is bold.",
        r"Against the baseline, with Holm's correction: $\uparrow$ better, $\downarrow$ worse,",
        "= the same, ? unclear.",
        escape(formats.margins_by_task({c.task: c.contrasts for c in columns})),
        "Time is the network's forward time over its time with max pooling.",
    ]
    if len(columns) > 1:
        sentences.append("It is a geometric mean over the tasks; added parameters are the most.")
    else:
        sentences.append("FLOPs are for one image, and count convolutions and matrix products.")
    if any(cell.published for column in columns for cell in column.cells):
        sentences.append(r"$^\dagger$ marks what was measured elsewhere.")
    if any(cell.marked_runs for column in columns for cell in column.cells):
        sentences.append("! marks a verdict that rests on runs that diverged or failed.")
    return [*filter(None, sentences)]


def _tabular(columns: list[Column], pools: list[str], is_suite: bool) -> str:
    if is_suite:
        header = [_wrapped(column.task, 58, r"\centering", "b") for column in columns]
        header += [r"\shortstack[r]{Added\\params}", "Time"]
    else:
        header = [
            rf"{MEASURE_TEXTS[columns[0].primary].title} (\%)",
            r"\shortstack[r]{Difference\\(95\% interval)}",
        ]
        header += ["Params", "FLOPs", "Time"]
    rows = []
    for pool in pools:
        cells = [cell for column in columns if (cell := column.cell(pool))]
        row = [_wrapped(pool, 76, r"\raggedright", "t", cells)]
        row += [_accuracy(column, pool) for column in columns]
        if is_suite:
            added = [n for column in columns if (n := _added_parameters(column, pool)) is not None]
            row.append(_compact(max(added, key=abs)) if added else _MISSING)
        else:
            row.append(texts_of(cells[0])["Difference, points"])
            row += [_compact(n) if n else _MISSING for n in (cells[0].parameters, cells[0].flops)]
        row[1:] = [re.sub(r"(?<![^ (])-(?=\d)", "$-$", text) for text in row[1:]]
        ratios = [cell.time_ratio.mean for cell in cells if cell.time_ratio.mean]
        time = formats.ratio(statistics.geometric_mean(ratios)) + r"$\times$" if ratios else None
        rows.append([*row, time or _MISSING])
    first, *others = (" & ".join(cells) + r" \\" for cells in (["Pool", *header], *rows))
    rules = [r"\toprule", first, r"\midrule", *others, r"\bottomrule"]
    return "\n".join(
        [rf"\begin{{tabular}}{{@{{}}l{'r' * len(header)}@{{}}}}", *rules, r"\end{tabular}%"]
    )


def _accuracy(column: Column, pool: str) -> str:
    if not (cell := column.cell(pool)) or cell.accuracy.mean is None:
        return "failed" if cell else _MISSING
    deviations = [own.deviation or 0 for own in column.cells]
    decimals = 2 if statistics.median(deviations) < 0.005 and max(deviations) < 0.0995 else 1
    mean = f"{100 * cell.accuracy.mean:.{decimals}f}"
    if mean == f"{100 * max(own.accuracy.mean or 0 for own in column.cells):.{decimals}f}":
        mean = rf"\textbf{{{mean}}}"
    spread = "" if cell.deviation is None else rf"\,$\pm$\,{100 * cell.deviation:.{decimals}f}"
    mark = _MARKS.get(cell.verdict or "", "") + ("!" if cell.marked_runs else "")
    return rf"{mean}{spread}\makebox[{11 if cell.marked_runs else 8}pt][r]{{{mark}}}"


def _added_parameters(column: Column, pool: str) -> int | None:
    if not (cell := column.cell(pool)) or cell.parameters is None:
        return None
    baseline = column.cell(cell.contrast.baseline) if cell.contrast else cell
    return cell.parameters - baseline.parameters if baseline and baseline.parameters else None


def _compact(count: int) -> str:
    thousands = int(math.log10(max(abs(count), 1))) // 3
    return formats.number(count / 1000**thousands) + " kMG"[thousands] if thousands else str(count)


def _wrapped(name: str, points: int, align: str, edge: str, cells: list[Cell] | None = None) -> str:
    """A long name breaks after its punctuation, and in the middle of a very long word."""
    dagger = r"$^\dagger$" if any(cell.published for cell in cells or []) else ""
    if name.isascii() and len(name) * (5 if name.islower() else 7) <= points:
        return escape(name) + dagger
    words = re.findall(r"[^,=_:./-]{11}(?=[^,=_:./-]{3})|[^,=_:./-]+[,=_:./-]*|.", name)
    text = r"\allowbreak{}".join(map(escape, words))
    return rf"\parbox[{edge}]{{{points}pt}}{{{align}\strut{{}}{text}{dagger}\strut}}"


def escape(text: str) -> str:
    def character(c: str) -> str:
        return _TEXT.get(c, c if c.isascii() else rf"\poolbenchchar{{{ord(c):04X}}}{{{c}}}")

    plain = unicodedata.normalize("NFC", re.sub(r"\s+", " ", text))
    escaped = "".join(character(c) for c in plain if c.isprintable())
    return re.sub(r"([-,])(?=\1)", r"\1{}", escaped)  # two in a row would fuse into one sign
