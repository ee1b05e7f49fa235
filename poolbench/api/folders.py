"""The default output folder, in which no report replaces another study's."""

from contextlib import suppress
from pathlib import Path

from ..config.data_names import is_path
from ..config.schema import Config
from ..data.sources import load_dataset
from ..errors import InputError
from ..report.comparison import SUMMARY
from ..results.run import RECORD, Run
from ..results.spec import RunSpec
from ..results.study import Study
from ..storage import digest, slug

RESULTS = Path("results")
RUNS_COMPARED = "runs-compared"


def default_folder_name(
    source: str, title: str, configs: list[Config], is_own: bool, is_suite: bool = False
) -> str:
    """`is_own` means that the data and the networks are those that the config itself names.

    Such a study gets the config's name, unless another study has taken that. Any other name ends
    in a digest of the data's content and the network, so that moved data finds its runs again.
    """
    tasks = [(_content(config), config) for config in configs]
    subjects = [digest([content, *labels_and_network(config)]) for content, config in tasks]
    key = digest([source, sorted(subjects)])[:6]
    if earlier := sorted(RESULTS.glob(f"*-{key}")):
        return earlier[0].name
    if is_own and not _holds_another_study(RESULTS / title, tasks, is_suite):
        return title
    return f"{slug(title)}-{key}"


def runs_folder_name(run: Path) -> str:
    """For a comparison of finished runs, of which `run` is one."""
    with suppress(InputError):  # there is no earlier comparison, or the plan reports it
        test_hash = Run.open(run).data.test_hash
        if Study.read(RESULTS / RUNS_COMPARED / SUMMARY).data.test_hash != test_hash:
            return f"{RUNS_COMPARED}-{test_hash[:6]}"
    return RUNS_COMPARED


def labels_and_network(settings: Config | RunSpec) -> list[object]:
    data, model = settings.data, settings.model
    network = [model.name, model.widths, model.hidden, model.pretrained, model.sites]
    return [data.classes, data.label_column, *network]


def _content(config: Config) -> str:
    if is_path(config.data.source):
        with suppress(InputError):  # which the plan reports
            return load_dataset(config.data).hash
    return config.data.source


def _holds_another_study(folder: Path, tasks: list[tuple[str, Config]], is_suite: bool) -> bool:
    """Data that was edited or moved is the same study's. So is a suite with more or fewer tasks."""
    if any(folder.glob(f"runs/*/{RECORD}" if is_suite else f"*/runs/*/{RECORD}")):
        return True
    matches: dict[Path, set[int]] = {}  # by the folder of a stored task's runs
    for path in folder.glob(f"**/runs/*/{RECORD}"):
        with suppress(InputError):
            spec = Run.read(path).spec
            matches.setdefault(path.parents[1], set()).update(
                number
                for number, (content, config) in enumerate(tasks)
                if (config.data.source == spec.data.source or content == spec.data_hash)
                and labels_and_network(config) == labels_and_network(spec)
            )
    drops_a_task = not all(matches.values())
    adds_a_task = len(set().union(*matches.values())) < len(tasks)
    return drops_a_task and adds_a_task
