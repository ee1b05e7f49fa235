"""A run and its folder. Every file is written atomically, checked when read, and runs no code.

`run.json` is written last and has the checksums of the others, so a run is finished or it is not.
"""

import io
import pickle
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from ..config.yaml_text import dump_yaml
from ..errors import InputError
from ..storage import checksum, write_atomically
from .base import Model, StoredModel
from .environment import Environment
from .spec import RunSpec

if TYPE_CHECKING:
    from torch import Tensor

RECORD, CONFIG, WEIGHTS, ARRAYS = "run.json", "config.yaml", "weights.pt", "arrays.npz"
CHECKPOINT, SOURCE = "checkpoint.bin", "source"
NO_ANSWER = -1  # the prediction where the scores are not finite, which is wrong for every label
IGNORED = 255  # in a mask, a pixel that does not count

Arrays = dict[str, np.ndarray]
Status = Literal["running", "done", "diverged", "failed"]


class Epoch(Model):
    """A loss is None where it is not finite, and validation figures where there is no such data."""

    epoch: int
    lr: float
    seconds: float  # of training alone
    train_loss: float | None
    train_accuracy: float
    validation_loss: float | None
    validation_accuracy: float | None
    test_loss: float | None
    test_accuracy: float


class DataRecord(Model):
    name: str
    credit: str | None
    whole: int | None  # the number of images in the published set
    classes: list[str]
    image_shape: tuple[int, ...]
    train: int
    validation: int
    test: int
    test_hash: str
    own_splits: list[str] = []  # of validation and test, those that came with the data
    untrained: list[str] = []  # classes with test images, and none to train on
    leaks: list[list[str]] = []  # the ids of copies that the data's own splits share
    grouped_by: str | None = None  # where related images stay in one split, such as "column video"
    test_groups: int | None = None
    objective: str = "classification"


class Run(StoredModel):
    format: str = "poolbench run"
    format_version: int = 4
    status: Status
    spec: RunSpec
    data: DataRecord
    environment: Environment
    parameters: int | None = None
    flops: int | None = None  # of the forward pass for one image
    peak_bytes: int | None = None  # of the tensors that a training step allocates
    sites: list[str] = []  # for timm or torchvision, a line for each place that a pool replaces
    left_alone: list[str] = []  # and for the other downsampling
    passes_gradient: bool | None = None  # from the pool's output to its input
    kept_epoch: int | None = None
    epochs: list[Epoch] = []
    error: str | None = None
    checksums: dict[str, str] = {}

    @classmethod
    def migrate(cls, stored: dict[str, Any]) -> None:
        if stored["format_version"] < 4:  # whose splits knew no groups
            stored["spec"]["data"]["group_by"] = None

    @property
    def given_target(self) -> float | None:
        """Before format 3, a run whose user set no target stored 0.95."""
        is_default = self.format_version < 3 and self.spec.train.target == 0.95
        return None if is_default else self.spec.train.target

    @property
    def has_wrapper_keys(self) -> bool:
        """Whether the keys of its weights are those of the network as poolbench wraps it."""
        return self.format_version < 3

    @property
    def lacks_transform_input(self) -> bool:
        """Before format 4, GoogLeNet and Inception did without it if their weights were a file."""
        return self.format_version < 4 and isinstance(self.spec.model.pretrained, str)

    @property
    def guessed_labels(self) -> bool:
        """Before format 4, of several readings the first usual heading or the folders won."""
        return self.format_version < 4

    @classmethod
    def open(cls, folder: Path) -> Self:
        if not is_run_folder(folder):
            raise InputError(
                f"{folder} is not a run folder: it has no {RECORD}. "
                "Give one that `poolbench train` made, or one under a comparison's runs/."
            )
        return cls.read(folder / RECORD)

    @property
    def folder(self) -> Path:
        assert self.path
        return self.path.parent

    @property
    def finished(self) -> bool:
        return self.status in ("done", "diverged")

    @property
    def cause(self) -> str | None:
        """The exception's first line: the first one after the last traceback's indented frames."""
        lines = (self.error or "").rpartition("Traceback (most recent call last):")[2].splitlines()
        return next((line for line in lines if line[:1].strip()), None)

    @property
    def kept(self) -> Epoch:
        """The epoch whose weights the run kept."""
        self.require_finished()
        assert self.kept_epoch
        return self.epochs[self.kept_epoch - 1]

    @cached_property
    def arrays(self) -> Arrays:
        content = self.verified(ARRAYS)
        try:
            with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
                # Formats 1 and 2 also stored what `confusion` derives, which can take gigabytes.
                return {name: arrays[name] for name in arrays if name != "confusions"}
        except ValueError:
            raise damaged_run(self.folder / ARRAYS, "it holds more than arrays") from None

    @property
    def labels(self) -> np.ndarray:
        """(images,): each test image's class."""
        return self.arrays["labels"]

    def predictions(self, epoch: int | None = None) -> np.ndarray:
        """(images,): of the kept weights, or after `epoch`. An early stop keeps its last ones.

        With masks it is (images, 3, classes): the pixels that were found, predicted, and true.
        """
        return self.arrays["predictions"][min(epoch or self.kept.epoch, len(self.epochs)) - 1]

    def confusion(self, epoch: int | None = None) -> np.ndarray:
        """Counts by [true, predicted] class, of the kept weights or after `epoch`."""
        if self.data.objective != "classification":
            raise InputError("A run on masks stores no confusion matrix. See score.per_class.")
        return confusion(self.labels, self.predictions(epoch), len(self.data.classes))

    def weights(self) -> dict[str, "Tensor"]:
        """The kept epoch's state dict, as it is stored."""
        return load_tensors(self.folder / WEIGHTS, self.verified(WEIGHTS))

    def require_finished(self) -> Self:
        if not self.finished:
            state = "failed" if self.status == "failed" else "is unfinished"
            raise InputError(f"{self.folder}: this run {state}. Repeat the command that made it.")
        return self

    def verified(self, name: str) -> bytes:
        path = self.require_finished().folder / name
        if not path.is_file():
            raise damaged_run(path, "it is missing")
        content = path.read_bytes()
        if checksum(content) != self.checksums.get(name):
            raise damaged_run(path, f"its content does not match the checksum in {RECORD}")
        return content

    def save(self) -> None:
        self.write(self.folder / RECORD)

    def save_inputs(self, user_source: Mapping[str, bytes]) -> None:
        """The config, and a copy of the user's code for the record. It is never loaded."""
        spec = self.spec
        values = spec.config.model_dump(include={"data", "model", "train", "pools", "seeds"})
        fold = "" if spec.fold is None else f"# Train it with --fold {spec.fold}\n"
        write_atomically(self.folder / CONFIG, (fold + dump_yaml(values)).encode())
        for name, content in user_source.items():
            write_atomically(self.folder / SOURCE / name, content)

    def save_finished(self, weights: Mapping[str, "Tensor"], arrays: Mapping[str, Any]) -> None:
        packed = io.BytesIO()
        np.savez_compressed(packed, **arrays)
        contents = {WEIGHTS: save_tensors(weights), ARRAYS: packed.getvalue()}
        for name, content in contents.items():
            write_atomically(self.folder / name, content)
        checksums = {name: checksum(content) for name, content in contents.items()}
        self.model_copy(update={"checksums": checksums}).save()
        (self.folder / CHECKPOINT).unlink(missing_ok=True)


def count_broken(statuses: Iterable[str]) -> dict[str, int]:
    return dict(Counter(status for status in statuses if status in ("diverged", "failed")))


def is_run_folder(folder: Path) -> bool:
    return (folder / RECORD).exists()


def confusion(labels: np.ndarray, predictions: np.ndarray, classes: int) -> np.ndarray:
    """Counts by [true, predicted] class. An image with no answer is in no cell."""
    answered = predictions != NO_ANSWER
    cells = labels[answered] * classes + predictions[answered].astype(np.int64)
    return np.bincount(cells, minlength=classes * classes).reshape(classes, classes)


def save_tensors(state: object) -> bytes:
    import torch

    buffer = io.BytesIO()
    torch.save(state, buffer)
    return buffer.getvalue()


def load_tensors(path: Path, content: bytes) -> Any:
    import torch

    try:
        return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError):
        raise damaged_run(path, "it holds something other than tensors") from None


def damaged_run(file: Path, cause: str) -> InputError:
    return InputError(
        f"{file} is damaged: {cause}. "
        f"Restore it from a copy, or delete {file.parent} to train that run again."
    )
