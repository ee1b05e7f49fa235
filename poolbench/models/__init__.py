"""Networks by name, each built around the pool under test."""

from ..config.schema import (
    BATCH_NORM_NETWORKS,
    NETWORK_DEFAULTS,
    SEGMENTATION_NETWORKS,
    ModelConfig,
)
from ..results.spec import Pool
from .base import Network
from .normalization import Normalize
from .papers import PaperNetwork
from .registered import RegisteredNetwork
from .resnet import ResNet
from .strided_convolutions import subsample_first
from .swapped import SwappedNetwork
from .unet import EncoderDecoder
from .weights import keys_of_other_shape
from .wrapped import WrappedNetwork


def build_network(
    config: ModelConfig,
    pool: Pool,
    image_shape: tuple[int, ...],
    classes: int,
    seed: int,
    pretrained: bool = False,
) -> Network:
    """`pretrained` loads the weights that the config asks for, which only training needs."""
    network: Network
    if config.is_from_library:
        network = SwappedNetwork(config, pool, image_shape, classes, seed, pretrained)
    elif config.name in SEGMENTATION_NETWORKS:
        network = EncoderDecoder(config, pool, image_shape, classes, seed)
    elif config.name in NETWORK_DEFAULTS:
        kind = ResNet if config.name in BATCH_NORM_NETWORKS else PaperNetwork
        network = kind(config, pool, image_shape, classes, seed)
    else:
        network = RegisteredNetwork(config.name, pool, image_shape, classes, seed)
    if isinstance(network, WrappedNetwork):
        network.hooks += subsample_first(network)
    if config.mean and config.std:
        network.normalize = Normalize(config.mean, config.std)
    return network


def head_keys(config: ModelConfig, pool: Pool, image_shape: tuple[int, ...]) -> set[str]:
    """The names of the parameters whose shapes follow the number of classes."""
    one, other = (build_network(config, pool, image_shape, classes, 0) for classes in (2, 3))
    return keys_of_other_shape(dict(one.named_parameters()), dict(other.named_parameters()))
