"""The two ways a command ends badly. Their messages are for users: what, why, and the mend."""

from collections.abc import Iterable
from difflib import get_close_matches

MOST_LISTED = 40


class InputError(Exception):
    """Something the user gave cannot be used."""


class RunError(Exception):
    """Work that was rightly asked for could not be done."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """The mend for a word that is not one of `choices`."""
    known = list(choices)
    close = get_close_matches(word, known, n=1)
    listed = ", ".join(known[:MOST_LISTED]) + (", and so on" if len(known) > MOST_LISTED else "")
    return (f"Did you mean {close[0]}? " if close else "") + f"Choose from: {listed}."
