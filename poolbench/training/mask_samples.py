"""Small copies of test pictures with their true and predicted masks, kept for the report."""

import io
import math

import numpy as np
import torch

from ..data.rendering import picture_of
from ..measures.predicting import Gathered, Predictor
from ..results.run import Arrays

MOST_PICTURES, LONGEST_SIDE = 250, 160
# Each is one picture file, with the samples below one another, which takes a tenth of the room.
_FORMATS = {"sample_pictures": "JPEG", "sample_masks": "PNG", "sample_predictions": "PNG"}


@torch.no_grad()
def sample_masks(predictor: Predictor) -> Arrays:
    test, network = predictor.test, predictor.network.eval()
    chosen = torch.arange(len(test))[:: math.ceil(len(test) / MOST_PICTURES)]
    samples = Gathered(len(chosen))
    for x, masks in test.in_order(chosen):
        step = math.ceil(max(x.shape[2:]) / LONGEST_SIDE)
        predictions = network.objective.predict(predictor.forward(x))
        parts = (x * 255).round().movedim(1, 3), masks, predictions
        samples.append(tuple(part[:, ::step, ::step].byte().cpu() for part in parts))
    arrays = {"samples": chosen.numpy()}
    for (name, kind), images in zip(_FORMATS.items(), samples.tensors, strict=True):
        picture_of(images.flatten(0, 1).numpy()).save(file := io.BytesIO(), kind)
        arrays[name] = np.frombuffer(file.getvalue(), np.uint8)
    return arrays
