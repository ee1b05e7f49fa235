"""From the name and options of a pool to a `Pool`, with every option resolved."""

from typing import Any

from ..config.pool_list import Option, PoolChoice, parse_pools
from ..config.schema import ORIGINAL
from ..errors import InputError, suggest
from ..pooling.arguments import positive
from ..pooling.registry import POOLS, find_pool
from ..results.spec import Pool
from .source import pool_source, pooling_code


def resolve_pools(
    texts: list[str], kernel: int, stride: int | None, has_sites: bool = False
) -> list[Pool]:
    """Pools as a config lists them; `kernel` and `stride` serve those that name none.

    `has_sites` means a timm or torchvision network, whose sites have their own sizes.
    """
    pools: list[Pool] = []
    for choice in parse_pools(",".join(texts), "pools"):
        if has_sites and (sizes := choice.options.keys() & {"kernel", "stride"}):
            raise InputError(f"pools: {choice.label}: each site has its own {min(sizes)}. Drop it.")
        if has_sites and choice.text == ORIGINAL:
            pool = Pool(label=choice.label, name=ORIGINAL, kernel=kernel, stride=kernel)
        else:
            pool = _resolve(choice, kernel, stride)
        if twin := next((other for other in pools if other.identity == pool.identity), None):
            raise InputError(f"pools: {twin.label} and {pool.label} are the same pool. Keep one.")
        pools.append(pool)
    return pools


def _resolve(choice: PoolChoice, kernel: int, stride: int | None) -> Pool:
    if choice.name == ORIGINAL and ORIGINAL not in POOLS:
        raise InputError(
            "pools: original is a timm or torchvision network unchanged, and has no options. "
            "Add such a network, as in --model timm:resnet18."
        )
    if choice.name not in POOLS:
        raise InputError(
            f"pools: {choice.name} is not a pool. {suggest(choice.name, POOLS)} "
            "For one of your own, add --plugin FILE."
        )
    known = ["kernel", "stride", *POOLS[choice.name].options]
    for key in choice.options:
        if key not in known:
            raise InputError(f"pools: {choice.name} has no option {key}. {suggest(key, known)}")
    options: dict[str, Any] = {"kernel": kernel, "stride": stride} | choice.options
    try:
        kernel, stride = positive("kernel", options.pop("kernel")), options.pop("stride")
        stride = kernel if stride is None else positive("stride", stride)
        parameters = find_pool(choice.name, options).options
    except ValueError as error:
        raise InputError(f"pools: {choice.label}: {str(error).removesuffix('.')}.") from None
    # A default that is not a plain value cannot be stored, and is left to the builder.
    defaults = {k: p.default for k, p in parameters.items() if isinstance(p.default, Option)}
    options = defaults | options
    pool = Pool(label=choice.label, name=choice.name, kernel=kernel, stride=stride, options=options)
    source = pool_source(pool)
    return pool.model_copy(
        update={"source": source and source.digest, "code": pooling_code(pool.name)}
    )
