"""The two errors that poolbench raises. A message gives the cause and how to fix it."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

MOST_LISTED = 40
_PLURAL_KEYWORDS = ("pool", "shape", "measure", "plugin", "against-plugin")
_OPTIONS = (
    *_PLURAL_KEYWORDS,
    *(
        "against",
        "baseline",
        "budget",
        "data",
        "device",
        "dry-run",
        "dtype",
        "epochs",
        "fail-on",
        "fold",
    ),
    *("history", "jobs", "kernel", "margin", "memory-threshold", "model", "out", "scheduler"),
    *("seed", "seeds", "set", "stride", "threads", "threshold", "versus"),
)
_OPTION = re.compile(
    rf"(?<![\w/-])--({'|'.join(_OPTIONS)})(?![\w-])"
    # What follows it as its value: a quoted text, a KEY=VALUE, or one of the usual examples.
    r"(?: ('[^']*'|[\w.]+=[^\s,]*[^\s,.]|[A-Z]{3,}\b|\d+\b|auto|cpu|mps|cuda[:\d]*\b|\w+:\w+))?"
)


class InputError(Exception):
    """An argument, a config or a file cannot be used. Nothing has been trained or timed."""


class RunError(Exception):
    """Training or timing failed on valid input.

    Attributes:
        result: The `Run`, `Study` or `Suite` that was stored all the same, if there is one.
    """

    def __init__(self, message: str, result: object = None) -> None:
        super().__init__(message)
        self.result = result


@contextmanager
def keywords_in_errors(singular: bool = False) -> Iterator[None]:
    """Messages name the options of the command line. For a Python caller, name the keywords."""

    def keyword(found: re.Match[str]) -> str:
        option, value = found[1], (found[2] or "").strip("'")
        if option == "set":
            return f"settings=[{value!r}]" if value else "settings"
        is_plural = option in _PLURAL_KEYWORDS and not (singular and option == "pool")
        name = option.replace("-", "_") + ("s" if is_plural else "")
        if not value:
            return name
        return f"{name}={value}" if value.isdigit() else f"{name}={value!r}"

    try:
        yield
    except (InputError, RunError) as error:
        error.args = (_OPTION.sub(keyword, str(error)),)
        raise


def suggest(word: str, choices: Iterable[str], most: int = MOST_LISTED) -> str:
    """The advice for a word that is not one of `choices`."""
    known = list(choices)
    close = get_close_matches(word, known, n=1)
    listed = ", ".join(known[:most]) + (", and so on" if len(known) > most else "")
    sentences = f"Did you mean {close[0]}? " if close else ""
    return f"{sentences}Choose from: {listed}." if most else sentences
