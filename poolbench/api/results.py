"""The results as users get them: the stored models, with their tables, text and trained model."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, get_args

import torch
from torch import Tensor, nn

from ..config.tasks import task_folder
from ..data.inputs import read_pictures
from ..errors import InputError, keywords_in_errors
from ..models.source import check_same_code
from ..plugins import load_plugins
from ..report import caveats, columns, formats, headline, run, study_evaluation, suite, timing
from ..report.accuracy_gate import accuracy_findings
from ..report.comparison import SUMMARY
from ..report.gate import Findings
from ..report.markdown import Table, escape
from ..report.recommendation import recommendation
from ..report.speed_gate import speed_findings
from ..results import profile as stored_profile
from ..results import run as stored_run
from ..results import score as stored_score
from ..results import study as stored_study
from ..results import suite as stored_suite
from ..results.base import StoredModel, read_stored
from ..study.best_run import best_run
from ..training import evaluation
from .arguments import PathLike, Paths, as_list, as_path
from .command import isolated

if TYPE_CHECKING:
    from pandas import DataFrame


class Result(StoredModel):
    """What all results have: a report on disk, and a short text with a table."""

    @classmethod
    def of(cls, stored: StoredModel, **changes: Any) -> Self:
        fields = {name: getattr(stored, name) for name in type(stored).model_fields}
        return cls.model_construct(**fields | changes)

    @property
    def report(self) -> Path:
        """The Markdown report."""
        assert self.path
        is_evaluation = isinstance(self, Evaluation | StudyEvaluation)  # a folder may have several
        return self.path.with_suffix(".md") if is_evaluation else self.path.with_name("report.md")

    @property
    def findings(self) -> Findings | None:
        """What the gate found, if there was one."""
        return None

    def overview(self) -> tuple[list[str], Table | None]:
        """The lines and the table that a terminal or a notebook shows."""
        raise NotImplementedError

    def _repr_markdown_(self) -> str:
        (first, *others), table = self.overview()
        notes = "\n".join(f"- {escape(line)}" for line in others)
        return "\n\n".join([f"**{escape(first)}**", table.markdown() if table else "", notes])

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.path)!r})"

    def __str__(self) -> str:
        return "\n".join(self.overview()[0])


class Run(stored_run.Run, Result):
    """One trained model. Its fields are the keys of `run.json`."""

    # Not a field, so that no run folder can name code to load.
    _plugin_files: tuple[str, ...] = ()

    @property
    def plugin_files(self) -> tuple[str, ...]:
        """Those that the caller gave when this run was trained or loaded."""
        return self._plugin_files

    def with_plugins(self, plugins: Paths) -> Self:
        self._plugin_files = tuple(str(Path(file).resolve()) for file in as_list(plugins))
        return self

    @cached_property
    def score(self) -> stored_score.Score:
        """The kept weights' score on the test set."""
        return evaluation.stored_score(self)

    @property
    def accuracy(self) -> float:
        """Test accuracy, from 0 to 1."""
        return self.kept.test_accuracy

    def model(self, plugins: Paths = None) -> nn.Module:
        """Build the trained network.

        Args:
            plugins: The plugin files of its pool or network, if this run was loaded without them.

        Returns:
            The module on the CPU, in eval mode. It takes (N, C, H, W) floats from 0 to 1, in the
            shape `data.image_shape`, and returns a score for each of `data.classes`.

        Example:
            >>> model = poolbench.load("my-run").model()
            >>> model(torch.rand(1, 1, 30, 30)).argmax(1)
        """
        with keywords_in_errors(), isolated():
            check_same_code(self, load_plugins(map(Path, as_list(plugins) or self.plugin_files)))
            return evaluation.trained_network(self, torch.device("cpu")).unwrap()

    def read_pictures(self, files: Paths) -> Tensor:
        """The input of `model()` for these picture files, prepared as the run's own were."""
        paths = [as_path(file, "files") for file in as_list(files)]
        return read_pictures(paths, self.spec.data, self.data.image_shape, self.spec.rendering)

    def export(self, path: PathLike, **options: Any) -> "Export":
        """Write the network as a `.onnx` or `.pt2` file, with the options of `poolbench.export`."""
        from .exporting import export

        return export(self, path, **options)

    def overview(self) -> tuple[list[str], Table | None]:
        if not self.finished:
            return [f"The run {self.spec.title} has the status {self.status}."], None
        return [run.headline(self.score, self.data.name)], run.score_table(self.score)


class Evaluation(stored_score.Evaluation, Result):
    """A run's score on a test set. Its fields are the keys of `evaluation.json`."""

    def overview(self) -> tuple[list[str], Table | None]:
        return [run.headline(self, self.data)], run.score_table(self)


class Study(stored_study.Study, Result):
    """A comparison of pools. Its fields are the keys of `summary.json`."""

    def table(self) -> "DataFrame":
        """A pandas DataFrame with a row for each pool, and the columns of `table.csv`."""
        from pandas import DataFrame

        return DataFrame(columns.csv_rows(self))

    def best_run(
        self, pool: str | None = None, seed: int | None = None, fold: int | None = None
    ) -> Run:
        """The run that scored best on validation data, or the first where there is none.

        Args:
            pool: Its name or label. The default is the `recommended` pool.
            seed, fold: Choose only among the runs of this seed, or of this fold.
        """
        return Run.of(best_run(self, pool, seed, fold))

    @property
    def findings(self) -> Findings | None:
        return accuracy_findings(self) if self.gate else None

    def overview(self) -> tuple[list[str], Table | None]:
        if findings := self.findings:
            return [findings.headline, *findings.notes], findings.table
        lines = [recommendation(self), headline.at_chance(self)]
        lines.append(f"{headline.margins(self)} {headline.tally(self)}".strip())
        lines += [*caveats.warnings(self), *caveats.qualifications(self)]
        return [*filter(None, lines)], columns.terminal_table(self)


class Suite(stored_suite.Suite, Result):
    """A comparison of pools on several tasks. Its fields are the keys of `suite.json`."""

    tasks: list[Study]  # type: ignore[assignment]

    def with_task_paths(self) -> Self:
        folder = self.report.parent.absolute()
        tasks = [Study.of(s, path=folder / task_folder(s.name) / SUMMARY) for s in self.tasks]
        return self.model_copy(update={"tasks": tasks})

    def table(self) -> "DataFrame":
        """A pandas DataFrame with a row for each task and pool, and the columns of `table.csv`."""
        from pandas import DataFrame

        return DataFrame(suite.csv_rows(self))

    def overview(self) -> tuple[list[str], Table | None]:
        return [suite.headline(self), *suite.warnings(self), *suite.notes(self)], suite.table(self)


class StudyEvaluation(stored_study.StudyEvaluation, Result):
    """A study's runs, judged on more measures or other data. Its fields are its JSON's keys."""

    def table(self) -> "DataFrame":
        """A pandas DataFrame with a row for each measure and pool."""
        from pandas import DataFrame

        return DataFrame(study_evaluation.rows(self))

    def overview(self) -> tuple[list[str], Table | None]:
        return study_evaluation.headline(self), study_evaluation.table(self)


class Profile(stored_profile.Profile, Result):
    """Timings of layers and networks. Its fields are the keys of `profile.json`."""

    @property
    def findings(self) -> Findings | None:
        return speed_findings(self) if self.gate else None

    def overview(self) -> tuple[list[str], Table | None]:
        if findings := self.findings:
            return [findings.headline, *findings.notes], findings.table
        return [timing.headline(self)], timing.main_table(self)


class Export(Result):
    """An exported file: its metadata, and what its check found."""

    format: str = "poolbench export"
    format_version: int = 1
    file: str
    run: str  # the folder
    about_run: str
    pool: str
    seed: int
    classes: list[str]
    image_shape: tuple[int, ...]
    imports: list[str]  # the modules to import before loading it
    checked: int  # images
    changed: int  # predictions
    own_test_set: bool
    objective: str

    @property
    def report(self) -> Path:
        return Path(self.run, "report.md")

    def overview(self) -> tuple[list[str], Table | None]:
        shape, equal = formats.size(self.image_shape), self.checked - self.changed
        expected = "the run's stored predictions" if self.own_test_set else "PyTorch's predictions"
        lines = [
            f"Wrote {self.path}. It takes Nx{shape} floats from 0 to 1, not normalised.",
            f"It gives {expected} on {equal:,} of {self.checked:,} images"
            + (", to within 1% of a mask's pixels" if self.objective == "segmentation" else "")
            + (", and rounding or random draws explain the rest." if self.changed else "."),
            self.about_run,
        ]
        return lines + [f"Before loading it, import {name}." for name in self.imports], None


Stored = Run | Study | Suite | Profile | Evaluation | StudyEvaluation


def load(path: PathLike, plugins: Paths = None) -> Stored:
    """Open a stored result of any version of poolbench. This runs no code from the folder.

    Args:
        path: An output folder or a run folder, or the JSON file in it.
        plugins: For a run, the plugin files that `model()` needs.

    Returns:
        The `Run`, `Study`, `Suite`, `Profile` or evaluation that is stored there.

    Example:
        >>> poolbench.load("results/quickstart").table()
    """
    path = as_path(path, "load").absolute()
    if path.suffix == ".md":  # a report stands for its result
        path = path.parent if path.name == "report.md" else path.with_suffix(".json")
    names = ("run", "summary", "suite", "profile", "evaluation")
    if path.is_dir():
        if not (found := [file for name in names if (file := path / f"{name}.json").exists()]):
            raise InputError(
                f"{path} holds no result of poolbench: it has none of "
                f"{', '.join(f'{name}.json' for name in names)}. Give a command's output folder."
            )
        path = found[0]
    result: Stored = read_stored(path, list(get_args(Stored)))
    if isinstance(result, Suite):
        return result.with_task_paths()
    return result.with_plugins(plugins) if isinstance(result, Run) else result
