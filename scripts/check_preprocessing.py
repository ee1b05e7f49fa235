"""How many ImageNet images a pretrained network gets right through poolbench's own preprocessing.

python scripts/check_preprocessing.py LABELS [MODEL]

LABELS is a CSV file with each picture's path and its ImageNet class, from 0 to 999.
"""

import sys

import numpy as np
import torch

from poolbench.api.arguments import read_request
from poolbench.data.sources import load_dataset
from poolbench.data.tensors import Batches, image_shape
from poolbench.measures.predicting import Predictor
from poolbench.models import build_network
from poolbench.study.grid import plain_settings


def main(labels: str, model: str = "timm:resnet18.a1_in1k") -> None:
    config = read_request(None, {"model.pretrained": True}, data=labels, model=model).config
    dataset, original = load_dataset(config.data), plain_settings(config)[0].pool
    shape, rows = image_shape(dataset, config.data), np.arange(len(dataset))
    network = build_network(config.model, original, shape, 1000, seed=0, pretrained=True)
    batches = Batches.of(dataset, rows, shape, 32, torch.device("cpu"), "channels_last")
    predictions = Predictor(network, batches, "fp32", seed=0).predict().records
    right = (predictions == np.array(dataset.classes, int)[dataset.labels]).sum()
    print(f"{model}: {right:,} of {len(dataset):,} right")


if __name__ == "__main__":
    main(*sys.argv[1:])
