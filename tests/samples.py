"""Small data sets in each layout, and runs made up from their answers."""

import gzip
import io
import pickle
import struct
from pathlib import Path

import numpy as np
from PIL import Image

from poolbench.config.schema import Config, DataConfig
from poolbench.data import sources
from poolbench.results.environment import Environment
from poolbench.results.run import DataRecord, Epoch, Run
from poolbench.results.spec import Pool, RunSpec
from poolbench.study.suite import PublishedRows, judge_tasks
from poolbench.study.summary import ScoredTask, Timing

SHARED = Path(__file__).parents[2] / "shared" / "data"


def bars(count, seed=0, side=12):
    """Noise, with a bright bar whose place tells which of three classes it is."""
    labels = np.arange(count) % 3
    images = np.random.default_rng(seed).integers(0, 150, (count, side, side), dtype=np.uint8)
    for image, label in zip(images, labels, strict=True):
        image[4 * label : 4 * label + 2] += 60
    return images, labels


def idx(array):
    shape = struct.pack(f">{array.ndim}I", *array.shape)
    return bytes([0, 0, 8, array.ndim]) + shape + array.astype(np.uint8).tobytes()


def write_idx(folder, train, test=None, family="", zipped=False):
    folder.mkdir(parents=True, exist_ok=True)
    for split, arrays in {"train": train, "t10k": test}.items():
        for kind, array in zip(("images-idx3", "labels-idx1"), arrays or (), strict=False):
            content = gzip.compress(idx(array), mtime=0) if zipped else idx(array)
            (folder / f"{family}{split}-{kind}-ubyte{'.gz' * zipped}").write_bytes(content)
    return folder


def write_picture(path, shade, size=(8, 8), mode="RGB"):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", size, shade).convert(mode).save(path)
    return path


def write_pictures(folder, files):
    """Each of another shade, counting up from 0."""
    for shade, file in enumerate(files):
        write_picture(folder / file, shade)
    return folder


def load(source, size=8, classes=None, **settings):
    """As a fresh process would."""
    sources.forget_datasets()
    return sources.load_dataset(
        DataConfig(source=str(source), size=size, classes=classes, **settings)
    )


def write_cub(folder):
    """Three species of eight photographs, listed against the order of their names."""
    root, species = folder / "CUB_200_2011", ["001.Auk", "013.Bobolink", "014.Indigo_Bunting"]
    files = [f"{name}/bird_{n}.jpg" for name in species for n in reversed(range(8))]
    for number, file in enumerate(files):
        write_picture(
            root / "images" / file, 10 * number, (9 + number, 11), "RGB" if number else "L"
        )
    tables = {
        "images": enumerate(files, 1),
        "classes": [(int(name[:3]), name) for name in species],
        "image_class_labels": [(n, int(file[:3])) for n, file in enumerate(files, 1)],
        "train_test_split": [(n, n % 2) for n in range(1, len(files) + 1)],
    }
    for name, rows in tables.items():
        (root / f"{name}.txt").write_text("".join(f"{key} {value}\n" for key, value in rows))
    return root


def python2_pickle(content):
    """With the opcodes of the published CIFAR files, where text and bytes are one type."""

    class Pickler(pickle._Pickler):
        def save_string(self, value):
            raw = value.encode("latin1") if isinstance(value, str) else value
            self.write(pickle.BINSTRING + struct.pack("<i", len(raw)) + raw)

        dispatch = pickle._Pickler.dispatch | {str: save_string, bytes: save_string}

    stream = io.BytesIO()
    Pickler(stream, protocol=2).dump(content)
    return stream.getvalue().replace(b"numpy._core", b"numpy.core")


def write_cifar(folder, hundred=False):
    """Two images a file. Each has a red, a green and a blue plane of 200, 100 and 0."""
    root = folder / ("cifar-100-python" if hundred else "cifar-10-batches-py")
    root.mkdir(parents=True)
    key = "fine_label" if hundred else "label"
    batch = {"data": np.repeat([[200, 100, 0]] * 2, 1024, 1).astype(np.uint8), f"{key}s": [1, 0]}
    names = ["train", "test"] if hundred else [*(f"data_batch_{n}" for n in "12345"), "test_batch"]
    for name in names:
        (root / name).write_bytes(python2_pickle(batch))
    meta = python2_pickle({f"{key}_names": ["cat", "dog"]})
    (root / ("meta" if hundred else "batches.meta")).write_bytes(meta)
    return root


def made_up_run(
    name, seed, labels, predictions, kept=None, fold=None, epoch=None, data=None, **run
):
    """A finished run whose answers, (epochs, images), are `predictions`.

    `epoch`, `data` and `run` change fields of each epoch, of the data and of the run.
    """
    config, labels, predictions = Config(), np.array(labels), np.atleast_2d(predictions)
    folded = config.data.model_copy(update={"folds": None if fold is None else 2})
    sections = {"data": folded, "model": config.model, "train": config.train}
    pool = Pool(label=name, name=name, kernel=3, stride=3)
    spec = RunSpec(**sections, pool=pool, seed=seed, fold=fold, device="cpu", data_hash="made up")
    about = {"name": "made up", "credit": None, "whole": None, "classes": list("abc")}
    sizes = {"image_shape": (1, 30, 30), "train": 50, "validation": 5, "test": len(labels)}
    fields = dict.fromkeys(["train_loss", "validation_loss", "test_loss"], 1.0)
    fields |= {"lr": 0.1, "seconds": 2, "train_accuracy": 1, "validation_accuracy": 1}
    epochs = [
        Epoch(epoch=number, test_accuracy=(row == labels).mean(), **fields | (epoch or {}))
        for number, row in enumerate(predictions, 1)
    ]
    made = Run(
        path=Path(spec.folder_name, "run.json"),
        spec=spec,
        data=DataRecord(test_hash=str(fold), **about | sizes | (data or {})),
        environment=Environment.current("cpu"),
        epochs=epochs,
        kept_epoch=kept or len(epochs),
        **{"status": "done", "parameters": 100} | run,
    )
    wrong = (predictions[made.kept_epoch - 1] != labels).astype(np.float32)
    made.__dict__["arrays"] = {"labels": labels, "predictions": predictions, "losses": wrong}
    return made


def study_of(*variants, margin=0.005, **config):
    """Each variant judged against the first, with no timing."""
    pairs = [(other.name, variants[0].name) for other in variants[1:]]
    timing = Timing(untimed={variant.name: "none was made." for variant in variants})
    task = ScoredTask("study", Config(**config), list(variants), pairs, timing)
    suite = judge_tasks("", "poolbench compare", {"study": task}, margin, PublishedRows(), {}, 0)
    return suite.tasks[0]


def blobs(seed, side=32):
    """A smooth random RGB picture, which no other seed's is close to."""
    coarse = np.random.default_rng(seed).integers(0, 256, (6, 6, 3), np.uint8)
    return Image.fromarray(coarse).resize((side, side), Image.Resampling.BICUBIC)


def save(picture, path, **options):
    """Writes a PIL image or an array, and its folders."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    (picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).save(
        path, **options
    )
