"""The pooling layers and their registry. Imports nothing else of poolbench."""

from . import baselines
from .registry import POOLS, register
from .regularized.layer import RegularizedPool2d, regularized_pool2d
from .seam.layer import SeamPool2d, seam_pool2d

BUILT_IN = frozenset(POOLS)  # taken here, before any plugin can have registered

__all__ = [
    "RegularizedPool2d",
    "SeamPool2d",
    "baselines",
    "register",
    "regularized_pool2d",
    "seam_pool2d",
]
