"""The default output folder, in which no report replaces another study's."""

from contextlib import suppress
from pathlib import Path

from ..config.data_names import is_path
from ..config.schema import Config
from ..data.sources import load_dataset
from ..errors import InputError
from ..results.run import RECORD, Run
from ..storage import digest, slug

RESULTS = Path("results")


def default_folder_name(source: str, title: str, configs: list[Config], is_own: bool) -> str:
    """`is_own` means that the data and the networks are those that the config itself names.

    Such a study gets the config's name, unless another study has taken that. Any other name ends
    in a digest of the data's content and the network, so that moved data finds its runs again.
    """
    contents = [*map(_content, configs)]
    subjects = [[data, *network_of(c)] for data, c in zip(contents, configs, strict=True)]
    key = digest([source, sorted(map(digest, subjects))])[:6]
    if earlier := sorted(RESULTS.glob(f"*-{key}")):
        return earlier[0].name
    if is_own and not _holds_another_study(RESULTS / title, configs, contents):
        return title
    return f"{slug(title)}-{key}"


def network_of(config: Config) -> list[object]:
    model = config.model
    return [
        config.data.classes,
        model.name,
        model.widths,
        model.hidden,
        model.pretrained,
        model.sites,
    ]


def _content(config: Config) -> str:
    if is_path(config.data.source):
        with suppress(InputError):  # which the plan reports
            return load_dataset(config.data).hash
    return config.data.source


def _holds_another_study(folder: Path, configs: list[Config], contents: list[str]) -> bool:
    """Data that was edited in its place, or that has moved, belongs to the same study."""
    known = {(c.data.source, c.model.name) for c in configs}
    known |= {(content, c.model.name) for content, c in zip(contents, configs, strict=True)}
    has_runs = False
    for path in folder.glob(f"**/runs/*/{RECORD}"):
        with suppress(InputError):
            spec, has_runs = Run.read(path).spec, True
            if known & {(spec.data.source, spec.model.name), (spec.data_hash, spec.model.name)}:
                return False
    return has_runs
