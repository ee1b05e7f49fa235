"""An epoch never waits for its device."""

import numpy as np
import pytest
import torch

from poolbench.config.schema import ModelConfig, TrainConfig
from poolbench.data.readers.mnist_5k import read_mnist_5k
from poolbench.data.tensors import Batches
from poolbench.measures.predicting import Predictor
from poolbench.models import build_network
from poolbench.results.spec import Pool
from poolbench.training.loop import epoch_batches, make_optimizer, train_epoch


def one_epoch(pool, device, model="two-conv", **recipe):
    """What trains and scores an epoch, and its batches."""
    shape, config = (1, 28, 28), TrainConfig(**recipe)
    batches = Batches.of(read_mnist_5k(), np.arange(0, 5000, 50), shape, 50, device, "nchw")
    pool = Pool(label=pool, name=pool, kernel=2, stride=2)
    network = build_network(ModelConfig(name=model), pool, shape, 10, seed=0).to(device)
    optimizer = make_optimizer(network, config)
    predictor = Predictor(network, batches, "fp32", seed=0)
    return batches, lambda: (
        *train_epoch(network, optimizer, batches, config, seed=0, epoch=1),
        *predictor.each_batch(lambda x, *_: (predictor.forward(x),)),
    )


@pytest.mark.parametrize("pool", ["regularized", "seam"])
def test_an_epoch_reads_no_value(pool):
    _, epoch = one_epoch(pool, torch.device("meta"))  # whose tensors raise when they are read
    assert [tuple(result.shape) for result in epoch()] == [(100,), (100,), (100, 10)]


def numbered(count, batch_size):
    images = torch.randint(256, (count, 1, 6, 6), generator=torch.Generator().manual_seed(0))
    return Batches(images.byte(), torch.arange(count), batch_size, torch.device("cpu"), False)


@pytest.mark.parametrize(
    ("count", "size", "allowed", "expected"),
    [
        (9, 4, True, [4, 4, 1]),
        (9, 4, False, [4, 5]),
        (10, 4, False, [4, 4, 2]),
        (2, 1, False, [1, 1]),
    ],
)
def test_a_last_batch_of_one_joins_the_one_before(count, size, allowed, expected):
    labels = [y for _, y in epoch_batches(numbered(count, size), TrainConfig(), 0, 1, allowed)]
    assert list(map(len, labels)) == expected and sorted(torch.cat(labels)) == list(range(count))


def test_augmentation_follows_seed_and_epoch_and_leaves_the_order_alone():
    def flipped(seed, epoch):
        [(plain, order)], [(changed, same_order)] = (
            epoch_batches(numbered(40, 40), TrainConfig(flip=flip), seed, epoch, True)
            for flip in (False, True)
        )
        assert torch.equal(order, same_order)
        return (plain != changed).flatten(1).any(1).tolist()

    assert flipped(1, 1) != flipped(0, 1) == flipped(0, 1) != flipped(0, 2)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@pytest.mark.parametrize("pool", ["regularized", "seam"])
@pytest.mark.parametrize("how", [{}, {"model": "resnet", "flip": True, "optimizer": "muon"}])
def test_an_epoch_on_a_gpu_does_not_synchronise(pool, how):
    batches, epoch = one_epoch(pool, torch.device("cuda"), **how)
    assert batches.images.is_cuda
    epoch()  # which compiles
    torch.cuda.set_sync_debug_mode("error")
    try:
        epoch()
    finally:
        torch.cuda.set_sync_debug_mode("default")
