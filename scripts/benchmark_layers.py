"""The pools' CPU time over `max_pool2d`'s, at sites drawn from timm's networks and from U-Nets."""

import os
import random
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from statistics import geometric_mean, median
from typing import NamedTuple
from unittest.mock import patch

import timm
import torch
from timm.layers import BlurPool2d
from torch import Tensor, nn

import poolbench
from poolbench.machine import KEPT_HEAP
from poolbench.pooling.arguments import Windows, windows
from poolbench.pooling.registry import POOLS
from poolbench.report.markdown import Table

OWN_LAYERS = ["regularized", "seam"]
OTHER_POOLS = ["strided", "soft", "lp", "mixed", "stochastic", "s3", "blur", "timm-blur", "aps"]
OTHER_POOLS += ["fractional", "regularized-adaptive", "seam-max"]
DTYPES = (torch.float32, torch.bfloat16)
AVX2 = {"NUMBA_CPU_NAME": "haswell", "ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2"}
AVX2 |= {"NUMBA_CPU_FEATURES": "+avx2,+fma,+f16c,+bmi2"}
SEED, TIMM_SITES, UNET_SITES = 0, 12, 8
ELEMENTS = 2**21  # a drawn site's batch is the largest that stays within this, and at least 1
TURNS = 5


class Site(NamedTuple):
    source: str
    shape: tuple[int, ...]
    windows: Windows

    def __str__(self) -> str:
        kernel, stride, padding, _ = self.windows
        padded = f", padding {padding[0]}" if padding[0] else ""
        return f"{'x'.join(map(str, self.shape))}, {kernel[0]}/{stride[0]}{padded}"


class Ratios(NamedTuple):
    forward: float
    both: float  # forward and backward


Results = dict[tuple[str, Site, torch.dtype], Ratios]

FIXED_SITES = [
    Site("Odd channels", (64, 24, 36, 36), windows(2)),
    Site("Padding", (12, 48, 60, 60), windows(3, 2, 1)),
    Site("Large maps", (2, 24, 240, 320), windows(2)),
    Site("A small classifier", (128, 16, 32, 32), windows(2)),
]
ONE_LARGE_MAP = Site("One large map", (1, 32, 512, 512), windows(2))


@cache
def drawn_sites() -> list[Site]:
    """One site from each of some families of timm's networks, and some levels of U-Nets."""
    draw, sites = random.Random(SEED), []

    def add(source: str, shape: tuple[int, ...], sizes: Windows) -> None:
        batch = max(ELEMENTS // torch.Size(shape).numel(), 1)
        sites.append(Site(source, (batch, *shape), sizes))

    families = timm.list_modules()
    for family in draw.sample(families, len(families)):
        if len(sites) < TIMM_SITES and (names := timm.list_models(module=family)):
            name = draw.choice(names)
            if found := sites_of(name):
                site = draw.choice(found)
                add(name, site.input_shape[1:], site.windows)
    for _ in range(UNET_SITES - 2):
        height, width = draw.choice([(96, 128), (240, 320), (256, 256), (360, 480)])
        first, level = draw.choice([8, 12, 16, 24, 32, 64]), draw.randrange(4)
        add("U-Net", (first << level, height >> level, width >> level), windows(2))
    # A draw seldom reaches either end of the range of channels.
    add("U-Net, its input", (3, 256, 256), windows(2))
    add("U-Net, a fifth level", (1024, 16, 16), windows(2))
    return sites


def sites_of(name: str) -> list[poolbench.pooling.Site]:
    try:
        with torch.device("meta"):
            model = timm.create_model(name)
            example = torch.zeros(1, *model.pretrained_cfg["input_size"])
            return [s for s in poolbench.find_sites(model, example, "all") if s.channels <= 1024]
    except (ValueError, RuntimeError):  # it has no site, or needs real tensors
        return []


def build(pool: str, site: Site, dtype: torch.dtype) -> nn.Module:
    channels, (kernel, stride, padding, _) = site.shape[1], site.windows
    if pool != "timm-blur":
        return POOLS[pool].create(channels, site.windows, {})
    blur = BlurPool2d(channels, 3, stride[0]).to(dtype)
    return nn.Sequential(nn.MaxPool2d(kernel, 1, padding), blur)


def timer(layer: nn.Module, x: Tensor) -> Callable[[], tuple[float, float]]:
    """Returns the seconds until the output, and until the gradients."""
    grad, inputs = torch.randn_like(layer(x)), [x, *layer.parameters()]

    def run() -> tuple[float, float]:
        start = time.thread_time()
        out = layer(x)
        forward = time.thread_time() - start
        torch.autograd.grad(out, inputs, grad)
        return forward, time.thread_time() - start

    run()
    return run


def time_pools(pools: list[str], sites: list[Site]) -> Results:
    torch.set_num_threads(1)
    torch.manual_seed(SEED)
    results = {}
    for site in sites:
        maps = torch.randn(site.shape).relu().contiguous(memory_format=torch.channels_last)
        for dtype in DTYPES:
            x = maps.to(dtype, copy=True).requires_grad_()
            baseline = timer(build("max", site, dtype), x)
            for pool in pools:
                ours = timer(build(pool, site, dtype), x)
                turns = [(ours(), baseline()) for _ in range(TURNS)]
                ratios = (median(one[i] / other[i] for one, other in turns) for i in (0, 1))
                results[pool, site, dtype] = Ratios(*ratios)
    return results


@cache
def measure(avx2: bool) -> Results:
    """In a new process, since the instruction set and the allocator's settings are read once."""
    variables = KEPT_HEAP | (AVX2 if avx2 else {})
    sites = drawn_sites() + ([] if avx2 else FIXED_SITES)
    with patch.dict(os.environ, variables), ProcessPoolExecutor(1, get_context("spawn")) as child:
        everywhere = child.submit(time_pools, OWN_LAYERS + OTHER_POOLS, sites)
        return everywhere.result() | child.submit(time_pools, OWN_LAYERS, [ONE_LARGE_MAP]).result()


def own_layers() -> Table:
    def row(source: str, shape: str, sites: list[Site], avx2: bool = False) -> dict[str, str]:
        cells = {"Source": source + (", AVX2" if avx2 else ""), "Site": shape}
        for pool in OWN_LAYERS:
            wide, narrow = ([measure(avx2)[pool, s, dtype] for s in sites] for dtype in DTYPES)
            cells[f"{pool}, float32"] = mean([ratios.both for ratios in wide])
            cells[f"{pool}, bfloat16"] = mean([ratios.both for ratios in narrow])
            cells[f"{pool}, float32 forward"] = mean([ratios.forward for ratios in wide])
        return cells

    rows = [row(site.source, str(site), [site]) for site in drawn_sites()]
    for avx2 in False, True:
        rows.append(row("Geometric mean", "the drawn sites", drawn_sites(), avx2))
    for avx2 in False, True:
        rows.append(row(ONE_LARGE_MAP.source, str(ONE_LARGE_MAP), [ONE_LARGE_MAP], avx2))
    return Table.of(rows, text_columns=2)


def over_drawn_sites() -> Table:
    rows, drawn = [], drawn_sites()
    for pool in OWN_LAYERS + OTHER_POOLS:
        cells = {"Pool": pool}
        for title, results in ("", measure(False)), ("AVX2, ", measure(True)):
            wide, narrow = ([results[pool, s, dtype].both for s in drawn] for dtype in DTYPES)
            cells |= {f"{title}float32": mean(wide), f"{title}bfloat16": mean(narrow)}
            cells[f"{title}worst site"] = f"{max(wide + narrow):.2f}"
        rows.append(cells)
    return Table.of(rows)


def at_fixed_sites() -> Table:
    def cell(pool: str, site: Site) -> str:
        return " / ".join(f"{measure(False)[pool, site, dtype].both:.1f}" for dtype in DTYPES)

    pools = OWN_LAYERS + OTHER_POOLS
    rows = [[pool, *(cell(pool, site) for site in FIXED_SITES)] for pool in pools]
    return Table(["Pool", *map(str, FIXED_SITES)], rows)


def mean(ratios: list[float]) -> str:
    return f"{geometric_mean(ratios):.2f}"
