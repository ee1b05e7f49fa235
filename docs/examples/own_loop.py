"""Verdicts on pools from a plain PyTorch training loop. It needs scikit-learn for its digits."""

import torch
import torch.nn.functional as F
from sklearn.datasets import load_digits
from torch import nn

import poolbench

digits = load_digits()
images = torch.tensor(digits.images, dtype=torch.float32)[:, None] / 16
labels = torch.tensor(digits.target)
train, test = torch.arange(1000), torch.arange(1000, len(labels))


def train_and_score(pool, seed):
    """Whether each test image was classified correctly."""
    torch.manual_seed(seed)
    convolution, head = nn.Conv2d(1, 16, 3, padding=1), nn.Linear(16 * 4 * 4, 10)
    layer = poolbench.create_pool(pool, channels=16, kernel_size=2)
    network = nn.Sequential(convolution, nn.ReLU(), layer, nn.Flatten(), head)
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01)
    order = torch.Generator().manual_seed(seed)
    for _ in range(10):
        for batch in train[torch.randperm(len(train), generator=order)].split(50):
            optimizer.zero_grad()
            F.cross_entropy(network(images[batch]), labels[batch]).backward()
            optimizer.step()
    with torch.no_grad():
        return network.eval()(images[test]).argmax(1) == labels[test]


pools = ["max", "avg", "seam"]
scores = {pool: [train_and_score(pool, seed) for seed in range(5)] for pool in pools}
found = poolbench.judge(scores)
print(found.verdicts)
print(found.table())
