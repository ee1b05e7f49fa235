"""The memory layout that a study trains in, once it is shown to give the CPU's results in NCHW."""

from collections.abc import Iterator

from ..config.schema import ModelConfig, TrainConfig
from ..devices import prepare
from ..errors import InputError
from ..plugins.registry import NETWORKS
from ..results.spec import Pool
from . import build_network
from .agreement import find_difference
from .sites import CLASSES, pool_sites


def choose_layout(
    model: ModelConfig, train: TrainConfig, pools: list[Pool], shape: tuple[int, ...], device: str
) -> tuple[str, str | None]:
    """One layout for all pools, and the reason if it is NCHW in place of channels_last."""
    if device == "cpu" and train.layout != "auto":
        return train.layout, None
    # On CUDA only tensor cores gain from channels_last, and on mps it has had wrong gradients.
    is_faster = device == "cpu" or (device.startswith("cuda") and train.precision != "fp32")
    reason = None
    if train.layout == "channels_last" or (train.layout == "auto" and is_faster):
        reason = next(_differences(model, pools, shape, device, "channels_last"), None)
        if not reason:
            return "channels_last", None
    if device != "cpu" and (wrong := next(_differences(model, pools, shape, device, "nchw"), None)):
        raise InputError(
            f"--device {device}: a training step does not give the CPU's results {wrong}. "
            "Use --device cpu, or another version of PyTorch, or correct that layer."
        )
    return "nchw", reason


def _differences(
    model: ModelConfig, pools: list[Pool], shape: tuple[int, ...], device: str, layout: str
) -> Iterator[str]:
    """On a CPU only the user's code is compared, since the tests cover the rest."""
    has_own_network = model.name in NETWORKS
    for pool in pools:
        if device != "cpu" or (has_own_network and (pool is pools[0] or pool.source)):
            modules = [(build_network(model, pool, shape, CLASSES, seed=0), shape)]
        else:
            sites = pool_sites(model, pool, shape) if pool.source else []
            modules = [(site.pool.build(site.shape[0]), site.shape) for site in sites]  # type: ignore[misc]
        for module, input_shape in modules:
            if difference := find_difference(module, input_shape, prepare(device), layout):
                yield f"with {pool.label}: {difference}"
