"""How runs of formats 1 to 3 recorded the user's code."""

from collections.abc import Callable, Iterable
from itertools import combinations
from pathlib import Path

from ..storage import checksum, digest
from .run import SOURCE, Run


def matches_old_source(
    run: Run, stored: str, plugins: list[Path], imports: Callable[[Path], Iterable[str]]
) -> bool:
    """Whether an old run's digest may be of some of `plugins`. `imports` gives a file's modules."""
    if run.format_version >= 3:
        # Format 3's digest cannot be made again, so only its copy of the source can refuse code.
        return run.format_version == 3 and not any((run.folder / SOURCE).rglob("*.py"))

    def with_neighbours(plugin: Path) -> set[Path]:
        found, pending = {plugin}, [plugin]
        while pending:
            for name in {name.partition(".")[0] for name in imports(pending.pop())} - {"poolbench"}:
                home = plugin.parent / name
                files = {home.with_suffix(".py"), *home.glob("**/*.py")} - found
                pending += filter(Path.is_file, files)
                found.update(pending)
        return found

    for count in range(len(plugins), 0, -1):
        for subset in combinations(plugins, count):
            files = set().union(*map(with_neighbours, subset))
            if stored == digest(sorted(checksum(file.read_bytes()) for file in files)):
                return True
    return False
