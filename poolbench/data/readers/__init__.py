"""One reader for each format.

A reader of files takes a `Request`, and returns None if the source is not in its format.
"""

from collections.abc import Callable

from ..dataset import Dataset
from ..request import Request
from .cifar import read_cifar
from .class_folders import read_class_folders
from .cub import read_cub
from .idx import read_idx
from .kylberg import read_kylberg
from .label_table import read_label_table, read_label_tables_in_folder
from .mask_folders import read_mask_folders
from .npz import read_npz
from .parquet import read_parquet

Reader = Callable[[Request], Dataset | None]

FILE_READERS: list[Reader] = [read_label_table, read_npz, read_parquet]
FOLDER_READERS: list[Reader] = [  # the first that knows the folder reads it
    read_cifar,
    read_idx,
    read_cub,
    read_kylberg,
    read_parquet,
    read_mask_folders,
    read_label_tables_in_folder,
    read_class_folders,
    read_npz,
]


def read_files(request: Request) -> Dataset | None:
    readers = FILE_READERS if request.file else FOLDER_READERS
    return next(filter(None, (read(request) for read in readers)), None)
