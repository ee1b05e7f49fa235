"""Images are decoded once, and what is read back is never stale or damaged."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from samples import bars, load, write_idx, write_picture, write_pictures

from poolbench.config.schema import DataConfig
from poolbench.data import cache, decoding, sources, tensors
from poolbench.data.tensors import Batches, MappedImages
from poolbench.errors import InputError, RunError

CPU = torch.device("cpu")
# Says so for each image that it decodes, and may be killed at the third.
LOADER = """
import os, sys
from poolbench.config.schema import DataConfig
from poolbench.data import decoding, sources

def noting(picture, rendering, real=decoding.render):
    os.write(1, b"decoded ")
    if sys.argv[1:] and picture.getpixel((0, 0))[0] == 2:
        os.kill(os.getpid(), 9)
    return real(picture, rendering)

decoding.render = noting
print(sources.load_dataset(DataConfig(source="d", size=8)).images[:, 0, 0, 0].tolist())
"""


@pytest.fixture
def folder():
    return write_pictures(Path("d"), ["a/0.bmp", "a/1.bmp", "b/2.bmp", "b/3.bmp"])


def shades(dataset):
    return dataset.images[:, 0, 0, 0].tolist()


def cached():
    return list(Path("cache").rglob("*.images"))


def flip(path, place=0):
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(place % before.st_size)
        byte = file.read(1)[0]
        file.seek(-1, os.SEEK_CUR)
        file.write(bytes([byte ^ 1]))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns + 1))  # whatever the clock's grain


def test_a_second_load_opens_no_picture(folder, monkeypatch):
    first = load(folder)
    monkeypatch.delattr(decoding.Image, "open")
    second = load(folder)
    assert (second.hash, shades(second)) == (first.hash, [0, 1, 2, 3])


def test_changed_added_moved_and_removed_files_are_noticed(folder):
    load(folder, size=4), load(folder)
    assert len(cached()) == 2
    before = (folder / "a/0.bmp").stat()
    write_picture(folder / "a/0.bmp", 50)  # as long as it was, and as old
    os.utime(folder / "a/0.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert shades(load(folder)) == [50, 1, 2, 3]
    write_picture(folder / "c/4.bmp", 4)
    assert shades(load(folder)) == [50, 1, 2, 3, 4]
    (folder / "a/0.bmp").rename(folder / "c/0.bmp")
    assert shades(load(folder)) == [1, 2, 3, 50, 4]
    (folder / "b/2.bmp").unlink()
    assert shades(load(folder)) == [1, 3, 50, 4]
    assert len(cached()) == 1


def test_nothing_piles_up_for_a_moved_folder_or_a_changed_archive(folder):
    load(folder)
    folder = folder.rename("moved")
    for shade in 7, 8:
        write_picture(folder / f"b/{shade}.bmp", shade)
        assert shades(load(shutil.make_archive("d", "zip", folder)))[-1] == shade
    assert len(cached()) == len(list(Path("cache").rglob("0.bmp"))) == 1


@pytest.mark.parametrize(
    "damage",
    [
        flip,
        lambda path: flip(path, -100),  # a thumbnail
        lambda path: flip(path, -36),  # the shape
        lambda path: flip(path, -12),  # the rendering
        lambda path: os.truncate(path, 300),
        lambda path: os.truncate(path, 0),
        lambda path: shutil.copy(load("d", size=3).cache.path, path),
    ],
)
def test_a_damaged_cache_is_written_again(folder, damage):
    dataset = load(folder)
    whole = dataset.hash, dataset.images.tobytes()
    damage(dataset.cache.path)
    dataset = load(folder)
    assert (dataset.hash, dataset.images.tobytes()) == whole


def test_damage_during_a_run_stops_it_and_the_next_load_repairs_it(folder):
    config = DataConfig(source=str(folder), size=8)
    dataset = sources.load_dataset(config)
    assert sources.load_dataset(config) is dataset
    flip(dataset.cache.path)
    with pytest.raises(RunError, match=r"\.images was damaged"):
        dataset.cache.read(np.arange(2))
    dataset = sources.load_dataset(config)
    shutil.rmtree("cache")  # which harms nothing
    assert dataset.cache.read(np.arange(2))[:, 0, 0, 0].tolist() == [0, 1]


def test_a_long_lived_process_reads_again_what_is_not_as_expected():
    expected = load(write_idx(Path("new"), bars(6, seed=1))).hash
    config = DataConfig(source=str(write_idx(Path("d"), bars(6))))
    assert sources.load_dataset(config).hash != expected
    write_idx(Path("d"), bars(6, seed=1))
    assert sources.load_dataset(config, expected).hash == expected


def test_a_new_command_in_the_same_process_sees_changed_files(folder):
    config = DataConfig(source=str(folder), size=8)
    sources.load_dataset(config)
    write_picture(folder / "a/0.bmp", 50)
    sources.forget_datasets()
    assert shades(sources.load_dataset(config)) == [50, 1, 2, 3]


def test_a_killed_build_and_then_several_at_once(folder):
    command = [sys.executable, "-c", LOADER]
    assert subprocess.run([*command, "die"], capture_output=True).returncode == -signal.SIGKILL
    others = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    said = "".join(process.communicate()[0] for process in others)
    assert (said.count("decoded"), said.count("[0, 1, 2, 3]"), len(cached())) == (4, 3, 1)


def test_a_full_disk_is_named_and_leaves_nothing(folder, monkeypatch):
    def full(descriptor):
        if os.fstat(descriptor).st_size > 500:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(cache.os, "fsync", full)
        with pytest.raises(InputError, match=r"decoded.*No space left.*POOLBENCH_CACHE"):
            load(folder)
        patch.setattr(cache.shutil, "disk_usage", lambda _: SimpleNamespace(free=2**20))
        with pytest.raises(InputError, match="4 images of 1024x1024 take 12 MiB"):
            load(folder, size=1024)
    assert not cached() and shades(load(folder)) == [0, 1, 2, 3]


@pytest.fixture
def noise():
    for n, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (40, 9, 9, 3), np.uint8)):
        Image.fromarray(pixels).save(write_picture(Path(f"d/{n % 2}/{n}.png"), 0))
    return "d"


def served(batches):
    chosen = batches.images[[3, 1]].cpu()
    return [
        chosen,
        *(
            t.cpu()
            for batch in [*batches, *batches.in_order(batches.shuffled_order(5))]
            for t in batch
        ),
    ]


@pytest.mark.parametrize("shape", [(3, 8, 8), (1, 6, 6)])
@pytest.mark.parametrize("count", [17, 5])
def test_batches_from_the_map_are_those_from_memory(noise, monkeypatch, shape, count):
    request = load(noise), np.arange(count) * 2 + 3, shape, 4, CPU, "channels_last"
    monkeypatch.setattr(tensors, "_ELEMENTS_AT_ONCE", 400)
    copied = Batches.of(*request)
    monkeypatch.setattr(tensors, "MOST_COPIED", 0)
    mapped = Batches.of(*request)
    assert (type(copied.images), type(mapped.images)) == (torch.Tensor, MappedImages)
    assert all(map(torch.equal, served(copied), served(mapped))) and len(mapped) == count


def test_neither_decoding_nor_an_epoch_holds_all_images(noise, monkeypatch):
    monkeypatch.setattr(tensors, "MOST_COPIED", 0)
    monkeypatch.setattr(decoding, "_BYTES_AT_ONCE", 0)
    monkeypatch.setattr(decoding, "_THREADS", 2)
    load(noise)  # for Pillow's imports
    tracemalloc.start()
    dataset = load(noise, size=400)
    batches = Batches.of(dataset, np.arange(40), (3, 400, 400), 2, CPU, "nchw")
    seen = sum(len(x) for x, _ in batches.in_order(batches.shuffled_order(0)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert seen == 40 and peak < dataset.images.nbytes / 3


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("free", [2**30, 0])
def test_images_live_on_the_gpu_where_they_fit(noise, monkeypatch, free):
    request = load(noise), np.arange(30), (3, 8, 8), 4
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free, free))
    batches = Batches.of(*request, torch.device("cuda"), "nchw")
    assert batches.images[[0]].is_cuda == bool(free) and next(iter(batches))[0].is_cuda
    torch.testing.assert_close(served(batches), served(Batches.of(*request, CPU, "nchw")))
