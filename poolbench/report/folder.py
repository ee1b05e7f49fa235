"""An output folder. Its files are replaced together or not at all, and no user's file is lost."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import matplotlib

from ..errors import InputError
from ..results.manifest import MANIFEST, Manifest, WrittenFile, files_before_manifests
from ..results.run import is_run_folder
from ..storage import check_writable, checksum, digest, partial_path
from ..version import our_code
from .benchmarks import BENCHER_V0, BENCHER_V1, BENCHMARK_ACTION
from .ci import JUNIT, SUMMARY

CI_FILES = (SUMMARY, JUNIT, BENCHMARK_ACTION, BENCHER_V0, BENCHER_V1)

Move = tuple[Path, Path]  # from, to


def figure_patterns(*names: str) -> list[str]:
    return [f"figures/{name}.{extension}" for name in names for extension in ("png", "pdf")]


def report_inputs(*results: object) -> str:
    """A digest of these JSON values, and of the code and the style that turn them into files."""
    # `dict.items` does not resolve the backend, which would import pyplot.
    style = {key: value for key, value in dict.items(matplotlib.rcParams) if key != "backend"}
    return digest([results, our_code(), matplotlib.__version__, repr(style)])


@dataclass(frozen=True)
class Output:
    """The files that one kind of command writes. Hold the folder's lock while changing them."""

    report: Path
    kind: str
    patterns: list[str]  # the globs of the other files that it may write
    outdated: Path | None = None  # where the folder's evaluations go, if they are of other runs
    inputs: str | None = None  # from `report_inputs`, if the files depend on nothing else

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

    def is_current(self) -> bool:
        """Whether all its files are there, unedited, and were made from the same inputs."""
        listed = [file for file in self._manifest().files if file.owner == self.owner]
        return bool(self.inputs and listed) and listed == self._entries(
            self._unchanged(), self.inputs
        )

    @contextmanager
    def replacing(self) -> Iterator[Path]:
        with replacing([self]) as [draft]:
            yield draft

    def remove_ci_files(self) -> None:
        """After a failure, so that CI does not upload an earlier result as today's."""
        for path in self._unchanged():
            if path.parent == self.folder / "ci":
                path.unlink()

    def _prepare(self, draft: Path) -> tuple[list[Move], list[Move]]:
        """The moves that take the old files out, and those that bring the new ones in."""
        drafted = (path for path in (draft / "new").rglob("*") if path.is_file())
        new = {self.folder / path.relative_to(draft / "new"): path for path in drafted}
        self._check_replaceable(list(new))  # again, since hours may have passed
        old = self._unchanged()
        others = [file for file in self._manifest().files if file.owner != self.owner]
        written = self._entries(
            {path: checksum(new[path].read_bytes()) for path in new}, self.inputs
        )
        retired = [f for f in others if self.outdated and f.owner.startswith("evaluation ")]
        Manifest(files=[f for f in others if f not in retired] + written).write(draft / MANIFEST)
        # The manifest lists both sets meanwhile, so that the next command goes on after a kill.
        Manifest(files=others + self._entries(old) + written).write(self.folder / MANIFEST)
        leaving = [(path, draft / str(number)) for number, path in enumerate(old)]
        # Only the names that an evaluation writes, whatever a copied manifest may list.
        listed = {file.name for file in retired}
        for path in [*self.folder.glob("evaluation*"), *self.folder.glob("figures/evaluation*")]:
            if self.outdated and self._name(path) in listed:
                leaving.append((path, self.outdated / self._name(path)))
        return leaving, [(source, target) for target, source in new.items()]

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

    def _entries(self, checksums: dict[Path, str], inputs: str | None = None) -> list[WrittenFile]:
        return [
            WrittenFile(name=self._name(path), sha256=sha256, owner=self.owner, inputs=inputs)
            for path, sha256 in sorted(checksums.items())
        ]

    def _name(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()


@contextmanager
def replacing(outputs: list[Output]) -> Iterator[list[Path]]:
    """For each output, an empty folder to write in. At the end all replace their old files."""
    drafts = {partial_path(output.report): output for output in outputs}
    reports = [output.report for output in outputs]
    try:
        yield [draft / "new" for draft in drafts]
        prepared = [output._prepare(draft) for draft, output in drafts.items()]
        leaving, arriving = ([*chain(*moves)] for moves in zip(*prepared, strict=True))
        # The reports go first and come back last, and old and new files are never mixed.
        moves = sorted(leaving, key=lambda move: move[0] not in reports)
        moves += sorted(arriving, key=lambda move: move[1] in reports)
        with ExitStack() as undo:
            for source, target in moves:
                target.parent.mkdir(parents=True, exist_ok=True)
                undo.callback(_move_back, source, target)
                source.replace(target)
            undo.pop_all()
        for draft, output in drafts.items():
            (draft / MANIFEST).replace(output.folder / MANIFEST)
    except OSError as error:
        for draft, output in drafts.items() if error.filename else ():
            error.filename = str(error.filename).replace(str(draft / "new"), str(output.folder))
        raise
    finally:
        for draft in drafts:
            shutil.rmtree(draft, ignore_errors=True)


def _move_back(source: Path, target: Path) -> None:
    if not source.exists():
        target.replace(source)
