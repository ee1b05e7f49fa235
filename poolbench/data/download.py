"""The named data sets' files, downloaded into the cache and checked against their MD5 sums."""

import sys
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from ..terminal import plain_progress
from .cache import cache_folder, staging_folder

CUB_URL = "https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz?download=1"
KYLBERG_PAGE = "https://kylberg.org/kylberg-texture-dataset-v-1-0/"
TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Resource:
    file: str
    md5: str
    urls: list[str]


def resources(name: str) -> list[Resource]:
    from torchvision import datasets

    if name == "cub":
        return [Resource("CUB_200_2011.tgz", "97eceeb196236b17998738112f37df78", [CUB_URL])]
    if name == "emnist":
        return [Resource("gzip.zip", datasets.EMNIST.md5, [datasets.EMNIST.url])]
    if name == "oxford-pets":
        files = datasets.OxfordIIITPet._RESOURCES
        return [Resource(url.rpartition("/")[2], md5, [url]) for url, md5 in files]
    if name.startswith("cifar"):
        cifar = getattr(datasets, name.upper())
        return [Resource(cifar.filename, cifar.tgz_md5, [cifar.url])]
    mnist = {"mnist": datasets.MNIST, "fashion-mnist": datasets.FashionMNIST}[name]
    return [Resource(f, md5, [url + f for url in mnist.mirrors]) for f, md5 in mnist.resources]


def is_fetched(name: str) -> bool:
    folder = cache_folder() / name
    if name == "kylberg":
        return folder.is_dir() and any(folder.iterdir())
    return all((folder / resource.file).is_file() for resource in resources(name))


def fetch(name: str) -> Path:
    """The folder with the data set's files as they are distributed."""
    folder = cache_folder() / name
    if name == "kylberg":
        if not is_fetched(name):
            raise InputError(
                f"data.source: Kylberg has to be fetched by hand. Get the 28 zip files without "
                f"rotations from {KYLBERG_PAGE} and put them in {folder}, or give --data FOLDER."
            )
        return folder

    from torchvision.datasets.utils import check_integrity

    def lacking() -> list[Resource]:
        return [r for r in resources(name) if not check_integrity(folder / r.file, r.md5)]

    if lacking():
        with staging_folder(folder) as partial:
            needed = lacking()  # another command may have held the lock
            for number, resource in enumerate(needed):
                if cause := _download(resource, partial):
                    urls = "".join(f"\n  {r.urls[0]} (md5 {r.md5})" for r in needed[number:])
                    raise InputError(
                        f"data.source: {resource.file} could not be downloaded: {cause}. Fetch"
                        f"{urls}\ninto {folder}, or give a copy that you have with --data PATH."
                    )
                folder.mkdir(exist_ok=True)
                (partial / resource.file).replace(folder / resource.file)
    return folder


class _ProgressLines:
    """Takes the place of pooch's bar off a terminal."""

    total = done = 0  # in bytes

    def __init__(self, file: str) -> None:
        self.task = f"Downloading {file}"
        self.show = plain_progress(self.task, lambda line: print(line, file=sys.stderr))

    def update(self, size: int) -> None:
        self.done += size
        self.show(self.done, self.total)

    def reset(self) -> None:
        self.done = 0

    def close(self) -> None:
        print(f"{self.task}: 100%", file=sys.stderr)


def _download(resource: Resource, folder: Path) -> str | None:
    """Why every mirror failed, or None."""
    import pooch
    from requests.exceptions import ChunkedEncodingError

    causes = []
    for url in resource.urls:
        progress = sys.stderr.isatty() or _ProgressLines(resource.file)
        downloader = pooch.HTTPDownloader(progress, chunk_size=2**16, timeout=TIMEOUT_SECONDS)
        try:
            pooch.retrieve(url, f"md5:{resource.md5}", resource.file, folder, downloader=downloader)
            return None
        except (ChunkedEncodingError, ValueError):  # the second is for a wrong MD5 sum
            causes.append("what came was cut off, or was another file, such as a web page")
        except OSError as error:
            causes.append(str(error))
    return causes[0]
