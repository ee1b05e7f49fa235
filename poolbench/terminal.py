"""Text for a terminal, or for the log that takes its place."""

import shutil
import textwrap
import time
from collections.abc import Callable
from datetime import timedelta
from typing import TextIO

QUIET_SECONDS = 10  # between plain lines of progress


def plain_progress(task: str, say: Callable[[str], None]) -> Callable[[int, int], None]:
    """For a log, in which a bar that redraws itself would not show, or would fill it."""
    started = shown = time.monotonic()

    def update(done: int, total: int) -> None:
        nonlocal shown
        if (now := time.monotonic()) - shown >= QUIET_SECONDS and 0 < done < total:
            left = timedelta(seconds=round((now - started) * (total - done) / done))
            say(f"{task}: {done / total:.0%}, about {left} left")
            shown = now

    return update


def wrap(text: str, stream: TextIO, indent: int = 0) -> str:
    """Broken between words to fit a terminal. Text for a file or a pipe is left as it is."""
    if not stream.isatty():
        return text
    wrapper = textwrap.TextWrapper(
        width=max(shutil.get_terminal_size().columns, indent + 10),
        subsequent_indent=" " * indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return "\n".join(map(wrapper.fill, text.split("\n")))
