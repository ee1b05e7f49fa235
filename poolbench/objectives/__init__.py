"""All that is particular to a kind of task. The rest of poolbench knows only the protocol."""

from .base import Objective
from .classification import CLASSIFICATION
from .segmentation import SEGMENTATION

OBJECTIVES: dict[str, Objective] = {one.name: one for one in (CLASSIFICATION, SEGMENTATION)}
