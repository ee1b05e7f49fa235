"""A timm or torchvision network with the pool under test at its sites."""

from functools import lru_cache

import torch
from torch import nn

from ..config.schema import ModelConfig
from ..errors import InputError
from ..pooling.sites import Site, Sites, find_sites, own_random_state
from ..pooling.swapping import replace_sites
from ..results.spec import Pool
from ..seeding import seed_globally
from .libraries import library_model
from .weights import create_pretrained
from .wrapped import Slot, WrappedNetwork, draw_seed


class SwappedNetwork(WrappedNetwork):
    def __init__(
        self,
        config: ModelConfig,
        pool: Pool,
        image_shape: tuple[int, ...],
        classes: int,
        seed: int,
        pretrained: bool,
    ) -> None:
        super().__init__()
        seed_globally(seed, "weights")
        create = create_pretrained if pretrained and config.pretrained else _create
        self.body = create(config, image_shape[0], classes)
        sites = library_sites(config, image_shape)
        self._originals: list[nn.Module] = []
        if isinstance(sites, str):
            return
        if pool.is_original:
            modules = [*dict.fromkeys(self.body.get_submodule(site.name) for site in sites)]
            self._originals = [module for module in modules if not isinstance(module, nn.Conv2d)]
            # The same draws as a slot makes, so that dropout masks are paired with other pools'.
            self.hooks += [module.register_forward_pre_hook(_draw) for module in modules]
            return

        def build(site: Site) -> Slot:
            seed_globally(seed, "weights", "pool", site.name)
            return Slot(site.channels, site.windows, pool.at(site.windows).build(site.channels))

        self.body = replace_sites(self.body, sites, build).model

    @property
    def pools(self) -> list[nn.Module]:
        return self._originals or super().pools


def library_sites(config: ModelConfig, image_shape: tuple[int, ...]) -> Sites | str:
    """The sites that the config selects, or why there are none."""
    return _sites(config.model_dump_json(), tuple(image_shape))


@lru_cache(maxsize=8)
def _sites(config_json: str, image_shape: tuple[int, ...]) -> Sites | str:
    config = ModelConfig.model_validate_json(config_json)
    with own_random_state(torch.device("cpu")):
        module = _create(config, image_shape[0], classes=2).eval()
    example = torch.zeros(1, *image_shape)
    try:
        with torch.no_grad():
            module(example)
    except (RuntimeError, AssertionError, ValueError, IndexError) as error:
        raise InputError(
            f"data.size: {config.name} fails on images of {'x'.join(map(str, image_shape))}: "
            f"{error}. Check data.size and data.channels."
        ) from None
    try:
        return find_sites(module, example, config.sites)
    except ValueError as error:
        return str(error)


def _create(config: ModelConfig, channels: int, classes: int) -> nn.Module:
    return library_model(config.name).create(channels, classes, bool(config.pretrained))


def _draw(*_: object) -> None:
    draw_seed()
