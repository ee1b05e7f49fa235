"""From a name or a path to a data set."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from ..config.data_names import NAMED_DATA, PLUGIN_PREFIX
from ..config.schema import AUTO, FOLDER, DataConfig
from ..errors import InputError, suggest
from ..plugins.registry import Registered, find_dataset
from ..results.rendering import Rendering
from . import download
from .archives import find_archives, unpack
from .dataset import Dataset
from .decoding import tolerant_pillow
from .readers import read_files
from .readers.mnist_5k import read_mnist_5k
from .readers.torch_dataset import read_registered, unrepeatable
from .request import AUTO_PIXELS, Options, Request
from .resizing import Resizing, suitable_size
from .rows import Unusable


def load_dataset(
    config: DataConfig, expected_hash: str | None = None, rendering: Rendering | None = None
) -> Dataset:
    """Read a data set, or return the one that was read since `forget_datasets` was last called.

    Args:
        config: The source, and the size and classes to read.
        expected_hash: The hash that the plan saw. A remembered data set with another is read
            again, since a worker may outlive a command.
        rendering: A stored run's rendering, to use in place of the one that the pictures decide.

    Returns:
        The data set.

    Example:
        >>> load_dataset(DataConfig(source="mnist-5k")).images.shape
        (5000, 1, 28, 28)
    """
    source, options = _source_and_options(config)

    def load() -> Dataset:
        dataset = _load(source, options)
        if rendering and dataset.cache and dataset.rendering != rendering:
            return _load(source, replace(options, rendering=rendering))
        return dataset

    dataset = load()
    caches = dataset.cache, dataset.masks and dataset.masks.cache
    is_outdated = any(cache and not cache.is_current() for cache in caches)
    if is_outdated or (expected_hash and dataset.hash != expected_hash):
        forget_datasets()
        dataset = load()
    if isinstance(source, Registered) and expected_hash and dataset.hash != expected_hash:
        raise unrepeatable(config.source)
    return dataset


def load_at_suitable_size(config: DataConfig) -> tuple[Dataset, tuple[int, int]]:
    """The data, and the size that suits it, at which any picture files are then in the cache."""
    source, options = _source_and_options(config)
    dataset = _load(source, replace(options, chooses_size=True))
    height, width = dataset.images.shape[2:]
    size = (height, width) if dataset.cache else suitable_size([(height, width)], AUTO_PIXELS)
    return dataset, size


def _source_and_options(config: DataConfig) -> tuple[str | Registered, Options]:
    is_registered = config.source.startswith(PLUGIN_PREFIX)
    source = find_dataset(config.source) if is_registered else config.source
    resizing = Resizing(
        config.sides, config.interpolation, config.crop_pct, config.crop_mode, config.fill
    )
    columns = config.file_column, config.label_column, config.group_by
    ignore = None if config.ignore is None else tuple(config.ignore)
    return source, Options(
        resizing, tuple(config.classes or ()), None, *columns, config.masks, ignore
    )


def forget_datasets() -> None:
    """Make `load_dataset` look at the user's files again. Each command starts with this."""
    _load.cache_clear()


def needs_download(source: str) -> bool:
    return source in NAMED_DATA and source != "mnist-5k" and not download.is_fetched(source)


@lru_cache(maxsize=2)
def _load(source: str | Registered, options: Options) -> Dataset:
    try:
        with tolerant_pillow():
            dataset = _read(source, options)
    except Unusable as problem:
        name = PLUGIN_PREFIX + source.name if isinstance(source, Registered) else source
        raise InputError(f"data.source: {name}: {problem}.") from None
    _check_keys_were_used(dataset, options)
    crop_pct = None if dataset.cache else options.resizing.crop_pct  # cached images are cropped
    return replace(dataset, resizing=replace(options.resizing, size=None, crop_pct=crop_pct))


def _check_keys_were_used(dataset: Dataset, options: Options) -> None:
    if not dataset.masks and (options.masks or options.ignore is not None):
        key = "data.masks" if options.masks else "data.ignore"
        raise InputError(f"{key}: {dataset.name} has no masks. Drop it, or give a folder that has.")
    if dataset.masks and options.classes:
        raise InputError("data.classes: with masks, list the values to leave out in data.ignore.")
    named = options.file_column or options.label_column not in (None, FOLDER)
    if named and not dataset.has_columns:
        key = "data.file_column" if options.file_column else "data.label_column"
        raise InputError(f"{key}: {dataset.name} has no table that names its pictures. Drop it.")
    if options.group_by not in (None, AUTO) and not dataset.groups:
        raise InputError(
            f"data.group_by: {dataset.name} has no column {options.group_by}. Name a column. For "
            "picture files it may also be folder, or a regular expression on their names with "
            "the group in brackets, such as ^(.+)_ for anna_1.jpg."
        )


def _read(source: str | Registered, options: Options) -> Dataset:
    if isinstance(source, Registered):
        return read_registered(source, options)
    if source == "mnist-5k":
        return read_mnist_5k().with_classes(options.classes)
    path = download.fetch(source) if source in NAMED_DATA else Path(source).expanduser().resolve()
    if not path.exists():
        raise InputError(
            f"data.source: {path} does not exist. Give your copy with --data PATH, or a name. "
            + suggest(path.name, NAMED_DATA)
        )
    request = Request(path, options) if path.is_dir() else Request(path.parent, options, path)
    dataset = read_files(request)
    if dataset is None and (archives := find_archives(path)):
        request = Request(unpack(archives), options)
        dataset = read_files(request)
    if dataset is None:
        others = "" if request.file else request.listing.describe_others()
        raise InputError(
            f"data.source: {path} holds no data set that poolbench knows. Give a folder of "
            "pictures for each of two or more classes, or folders of images and masks, "
            "a CSV file of picture names and labels, "
            ".npz or Parquet files, or a folder or archive of IDX files, CIFAR (Python version), "
            "CUB-200-2011 or Kylberg."
            + (f" These files are not pictures that it reads: {others}." if others else "")
        )
    return dataset
