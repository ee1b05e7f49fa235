"""A folder of results by commit. Each is a file of its own, so jobs can add to it at once."""

import subprocess
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from ..results.history import History, HistoryEntry, HistoryTimes
from ..results.profile import Profile
from ..storage import check_writable, slug

SUFFIX = ".history.json"


@dataclass(frozen=True)
class HistoryFolder:
    folder: Path
    commit: str
    committed: int | None  # seconds since 1970, where git knows the commit

    @classmethod
    def of(cls, folder: Path, commit: str | None) -> "HistoryFolder":
        check_writable(folder, "--history")
        found = _git("log", "-1", "--format=%H %ct", "--end-of-options", commit or "HEAD", "--")
        if not found and not commit:
            raise InputError("--history: git finds no commit here. Name one with --commit.")
        if not found:
            return cls(folder, str(commit), None)
        name, seconds = found.split()[-2:]
        edited = not commit and _git("status", "--porcelain", "--untracked-files=no")
        return cls(folder, f"{name}+edits" if edited else name, int(seconds))

    def add(self, profile: Profile) -> Path:
        entry = HistoryEntry(
            commit=self.commit,
            committed=self.committed,
            recorded=time.time(),
            environment=profile.environment,
            cases={
                case.id: HistoryTimes(median=case.median, low=case.low, high=case.high)
                for case in profile.cases
                if case.is_tracked
            },
        )
        name = f"{slug(self.commit)[:12]}-{uuid.uuid4().hex[:12]}{SUFFIX}"
        entry.write(self.folder / name)
        return self.folder / name

    def read(self) -> History:
        entries, problems = [], []
        for path in sorted(self.folder.glob(f"[!.]*{SUFFIX}")):
            try:
                entries.append(HistoryEntry.read(path))
            except InputError as error:  # one bad file must not switch the gate off
                problems.append(str(error))
        entries.sort(key=lambda entry: (entry.committed or entry.recorded, entry.recorded))
        return History(entries, problems)


def _git(*arguments: str) -> str:
    try:
        done = subprocess.run(["git", *arguments], capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        return ""
    return done.stdout.strip() if done.returncode == 0 else ""
