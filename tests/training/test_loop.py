"""An epoch never waits for its device."""

import numpy as np
import pytest
import torch

from poolbench.config.schema import ModelConfig, TrainConfig
from poolbench.data.sources import _mnist_5k
from poolbench.data.tensors import Batches
from poolbench.models import build_network
from poolbench.pools import Pool
from poolbench.training.loop import make_optimizer, train_epoch
from poolbench.training.scoring import answer


def one_epoch(pool, device):
    """What trains and scores an epoch, and its batches."""
    shape, config = (1, 28, 28), TrainConfig()
    batches = Batches.of(_mnist_5k(), np.arange(0, 5000, 50), shape, 50, device, "nchw")
    pool = Pool(label=pool, name=pool, kernel=2, stride=2)
    network = build_network(ModelConfig(), pool, shape, 10, seed=0).to(device)
    optimizer = make_optimizer(network, config)
    return batches, lambda: (
        train_epoch(network, optimizer, batches, config, seed=0, epoch=1),
        answer(network, batches, "fp32", seed=0),
    )


@pytest.mark.parametrize("pool", ["regularized", "seam"])
def test_an_epoch_reads_no_value(pool):
    _, epoch = one_epoch(pool, torch.device("meta"))  # whose tensors raise when they are read
    assert [tuple(result.shape) for result in epoch()] == [(2,), (2, 100)]


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@pytest.mark.parametrize("pool", ["regularized", "seam"])
def test_an_epoch_on_a_gpu_does_not_synchronise(pool):
    batches, epoch = one_epoch(pool, torch.device("cuda"))
    assert batches.images.is_cuda
    epoch()  # which compiles
    torch.cuda.set_sync_debug_mode("error")
    try:
        epoch()
    finally:
        torch.cuda.set_sync_debug_mode("default")
