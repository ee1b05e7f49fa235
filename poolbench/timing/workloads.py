"""What a timing process calls for each kind of case."""

import json

import torch
from torch import Tensor, nn

from ..config.schema import ModelConfig
from ..models import build_network
from ..models.pools import resolve_pools
from ..results.spec import Pool
from .bursts import Workload, layer_workload, network_workload
from .cases import Case
from .clocks import Call

_networks: dict[str, nn.Module] = {}


def build_workload(case: Case, example: Tensor) -> Workload:
    if case.kind == "copy":
        return _copy
    if case.kind == "read":
        return lambda x: x.sum
    if case.kind == "network":
        assert case.model and case.classes
        network = _network(case.model, case.pool, case.shape[1:], case.classes, case.layout)
        how = case.passes, case.layout, case.dtype, case.classes
        return network_workload(network, example, *how)
    layer = case.pool.build(example.shape[1], reference=case.kind == "reference")
    return layer_workload(layer, example, case.passes)


def _copy(x: Tensor) -> Call:
    target = torch.zeros_like(x)
    return lambda: target.copy_(x)


def registered_network(settings: str) -> nn.Module:
    """With this version's defaults. The `--against` of later versions calls it by this name."""
    given = json.loads(settings)
    model = ModelConfig.model_validate(given["model"])
    [pool] = resolve_pools([given["pool"]], given["kernel"], given["stride"], model.is_from_library)
    return _network(model, pool, tuple(given["image_shape"]), given["classes"], given["layout"])


def _network(
    model: ModelConfig, pool: Pool, image_shape: tuple[int, ...], classes: int, layout: str
) -> nn.Module:
    """The passes and clocks of a layout share one, to save memory."""
    if (key := repr((model, pool, image_shape, classes, layout))) not in _networks:
        _networks[key] = build_network(model, pool, image_shape, classes, seed=0)
    return _networks[key]
