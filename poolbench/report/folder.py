"""An output folder. Its files are replaced together or not at all, and no user's file is lost."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from ..results.manifest import MANIFEST, Manifest, WrittenFile, files_before_manifests
from ..results.run import is_run_folder
from ..storage import check_writable, checksum, partial_path
from .benchmarks import BENCHER_V0, BENCHER_V1, BENCHMARK_ACTION
from .ci import JUNIT, SUMMARY

CI_FILES = (SUMMARY, JUNIT, BENCHMARK_ACTION, BENCHER_V0, BENCHER_V1)


def figure_patterns(*names: str) -> list[str]:
    return [f"figures/{name}.{extension}" for name in names for extension in ("png", "pdf")]


@dataclass(frozen=True)
class Output:
    """The files that one kind of command writes. Hold the folder's lock while changing them."""

    report: Path
    kind: str
    patterns: list[str]  # the globs of the other files that it may write

    @property
    def folder(self) -> Path:
        return self.report.parent

    @property
    def owner(self) -> str:
        return f"{self.kind} {self.report.name}"

    def check(self) -> None:
        """Refuse, before any work, a folder where the output would overwrite another file."""
        check_writable(self.folder)
        if self.kind != "run" and self.report.name == "report.md" and is_run_folder(self.folder):
            raise InputError(
                f"--out: {self.folder} is a run folder, with a report of its own. Choose another."
            )
        self._check_replaceable(self._present())

    @contextmanager
    def replacing(self) -> Iterator[Path]:
        """An empty folder to write the new files in. They replace the old ones at the end."""
        draft = partial_path(self.report)
        try:
            yield draft / "new"
            new = [path for path in (draft / "new").rglob("*") if path.is_file()]
            self._replace(
                {self.folder / path.relative_to(draft / "new"): path for path in new}, draft
            )
        except OSError as error:
            if error.filename:
                error.filename = str(error.filename).replace(str(draft / "new"), str(self.folder))
            raise
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def remove_ci_files(self) -> None:
        """After a failure, so that CI does not upload an earlier result as today's."""
        for path in self._unchanged():
            if path.parent == self.folder / "ci":
                path.unlink()

    def _replace(self, new: dict[Path, Path], draft: Path) -> None:
        self._check_replaceable(list(new))  # again, since hours may have passed
        old = self._unchanged()
        others = [file for file in self._manifest().files if file.owner != self.owner]
        written = self._entries({path: checksum(new[path].read_bytes()) for path in new})
        # The manifest lists both sets meanwhile, so that the next command goes on after a kill.
        Manifest(files=others + written).write(draft / "new" / MANIFEST)
        Manifest(files=others + self._entries(old) + written).write(self.folder / MANIFEST)
        # The report goes first and comes back last, and old and new files are never mixed.
        leaving = sorted(old, key=lambda path: path != self.report)
        moves = [(path, draft / str(number)) for number, path in enumerate(leaving)]
        moves += [(new[path], path) for path in sorted(new, key=lambda path: path == self.report)]
        with ExitStack() as undo:
            for source, target in moves:
                target.parent.mkdir(exist_ok=True)
                undo.callback(_move_back, source, target)
                source.replace(target)
            undo.pop_all()
        (draft / "new" / MANIFEST).replace(self.folder / MANIFEST)

    def _check_replaceable(self, paths: list[Path]) -> None:
        unchanged = self._unchanged()
        for path in paths:
            if path.exists() and path not in unchanged:
                raise InputError(
                    f"--out: {path} is not from this command, or was edited since, and would be "
                    "lost. Move it, or choose another folder."
                )

    def _present(self) -> list[Path]:
        return [self.report, *(path for glob in self.patterns for path in self.folder.glob(glob))]

    def _manifest(self) -> Manifest:
        path = self.folder / MANIFEST
        return Manifest.read(path) if path.exists() else Manifest()

    def _unchanged(self) -> dict[Path, str]:
        """With their checksums, the files that are still as this kind of command wrote them."""
        listed = {(f.name, f.sha256) for f in self._manifest().files if f.owner == self.owner}
        if not listed:
            return files_before_manifests(self.report, self.kind, self._present())
        # Only files that match the patterns count, whatever a copied manifest may list.
        found = {path: checksum(path.read_bytes()) for path in self._present() if path.is_file()}
        return {path: found[path] for path in found if (self._name(path), found[path]) in listed}

    def _entries(self, checksums: dict[Path, str]) -> list[WrittenFile]:
        return [
            WrittenFile(name=self._name(path), sha256=sha256, owner=self.owner)
            for path, sha256 in sorted(checksums.items())
        ]

    def _name(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()


def _move_back(source: Path, target: Path) -> None:
    if not source.exists():
        target.replace(source)
