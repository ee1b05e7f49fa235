"""`--budget`: the time that a call may take."""

import math
import re
import time
from dataclasses import dataclass, field
from typing import Self

from ..errors import InputError

_UNITS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}
SHORT_ROUND = 60  # seconds. There is no result without a first round, so a short one always runs.


@dataclass(frozen=True)
class Budget:
    seconds: float = math.inf
    start: float = field(default_factory=time.monotonic)

    @classmethod
    def read(cls, given: str | float | None) -> Self:
        if given is None:
            return cls()
        part = r"(\d+\.?\d*|\.\d+)(min|s|m|h|$)"
        text = "".join(str(given).lower().split())
        seconds = sum(float(number) * _UNITS[unit] for number, unit in re.findall(part, text))
        if re.sub(part, "", text) or not seconds:
            raise InputError(f"--budget: {given!r} is not a time. Write 90s, 10m or 2h.")
        return cls(seconds)

    def allows(self, seconds: float) -> bool:
        return time.monotonic() + seconds < self.start + self.seconds

    def check_first_round(self, seconds: float) -> None:
        if seconds > SHORT_ROUND and not self.allows(seconds):
            minutes = math.ceil((time.monotonic() - self.start + seconds) / 60)
            raise InputError(
                f"--budget: the first round needs about {minutes}m, and there is no result without "
                "it. Allow that, or use fewer pools or --epochs."
            )
