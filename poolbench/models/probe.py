"""What the user's pool and network compute on seeded inputs, which their source does not tell."""

from collections.abc import Callable, Iterable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from ..config.schema import ModelConfig
from ..plugins.source import values_read
from ..pooling.copying import copy_module
from ..results.spec import Pool, Probe, RunSpec, probe_differences
from ..seeding import seed_globally
from .registered import RegisteredNetwork
from .sites import pool_sites

_PROJECTION_SIZE = 8
_FAILURE = "the exception that it raises"


def probe_pool(model: ModelConfig, pool: Pool, image_shape: tuple[int, ...], device: str) -> Probe:
    probe: Probe = {}
    sites = pool_sites(model, pool, image_shape)
    for number, site in enumerate(sites, 1):
        if site not in sites[: number - 1]:
            found = _probe(partial(site.pool.build, site.shape[0]), site.shape, device)
            probe |= {f"{name} at site {number}": value for name, value in found.items()}
    return probe


def probe_network(name: str, pool: Pool, image_shape: tuple[int, ...], classes: int) -> Probe:
    """With 2x2 max pooling, so that all pools share it, unless the network needs `pool`'s sizes."""
    for kernel, stride in (2, 2), (pool.kernel, pool.stride):
        plain = Pool(label="max", name="max", kernel=kernel, stride=stride)
        probe = _probe(
            partial(RegisteredNetwork, name, plain, image_shape, classes, 0), image_shape
        )
        if _FAILURE not in probe:
            break
    return probe


def changes_since_probe(
    spec: RunSpec, image_shape: tuple[int, ...], classes: int, device: str
) -> dict[str, str]:
    """For the pool and the network, what this process builds otherwise than `spec` records."""
    changes = {}
    if spec.pool_probe:
        found = probe_pool(spec.model, spec.pool, image_shape, device)
        changes[f"The pool {spec.pool.label}"] = probe_differences(spec.pool_probe, found)
    if spec.network_probe:
        found = probe_network(spec.model.name, spec.pool, image_shape, classes)
        changes[f"The network {spec.model.name}"] = probe_differences(spec.network_probe, found)
    return {what: ", ".join(names) for what, names in changes.items() if names}


def _probe(build: Callable[[], nn.Module], shape: tuple[int, ...], device: str = "cpu") -> Probe:
    probe: Probe = {}
    try:
        seed_globally(0, "probe")
        module = build()
        probe["initial weights"] = _projection(module.state_dict().values())
        try:  # on a CPU if possible, whose random numbers are the same on every machine
            probe |= _run(copy_module(module), shape, "cpu")
        except Exception:
            probe |= _run(copy_module(module).to(device), shape, device)
        digests, tensors = values_read(module)
        return probe | digests | {name: _projection(found) for name, found in tensors.items()}
    except (Exception, SystemExit) as error:  # which validation or training reports
        return probe | {_FAILURE: type(error).__name__}


def _run(module: nn.Module, shape: tuple[int, ...], device: str) -> Probe:
    seed_globally(0, "probe")
    x = (4 * torch.rand(2, *shape) - 1).to(device).requires_grad_()
    with torch.no_grad():
        evaluated = module.eval()(x.clone())
    for layer in module.train().modules():
        if isinstance(layer, _BatchNorm):  # whose statistics of two images magnify all rounding
            layer.eval()
    trained = module(x.clone())
    if trained.requires_grad:
        trained.backward(torch.rand(trained.shape).to(trained) - 0.5)
    return {
        "output in eval mode": _projection([evaluated]),
        "output in training mode": _projection([trained]),
        "buffers after a step": _projection(module.buffers()),
        "gradient of the input": _projection([x.grad]),
        "gradient of the weights": _projection(parameter.grad for parameter in module.parameters()),
    }


def _projection(tensors: Iterable[object]) -> list[float]:
    """A random projection to a few numbers, which roughly keeps the distances of tensors."""
    generator, sums = torch.Generator().manual_seed(0), torch.zeros(_PROJECTION_SIZE).double()
    for tensor in tensors:
        if isinstance(tensor, Tensor) and not nn.parameter.is_lazy(tensor):
            values = tensor.detach().to_dense().cpu().float().flatten().nan_to_num(0, 0, 0)
            values = nn.functional.pad(values, (0, -len(values) % _PROJECTION_SIZE))
            values *= torch.rand(len(values), generator=generator) - 0.5
            sums += values.view(-1, _PROJECTION_SIZE).sum(0, dtype=torch.float64)
    return [float(f"{value:.7g}") for value in sums.tolist()]
