"""The pooling layers, their registry, and swapping them into a network.

This package imports nothing else of poolbench.
"""

from . import baselines, published
from .containers import PooledConv2d
from .registry import create_pool, register
from .regularized.layer import RegularizedPool2d, regularized_pool2d
from .seam.layer import SeamPool2d, seam_pool2d
from .sites import LeftAlone, Site, Sites, find_sites
from .swapping import Swapped, replace_sites, swap

__all__ = [
    "LeftAlone",
    "PooledConv2d",
    "RegularizedPool2d",
    "SeamPool2d",
    "Site",
    "Sites",
    "Swapped",
    "baselines",
    "create_pool",
    "find_sites",
    "published",
    "register",
    "regularized_pool2d",
    "replace_sites",
    "seam_pool2d",
    "swap",
]
