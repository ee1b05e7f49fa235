"""The values of `data.source` that are names rather than paths."""

NAMED_MASKS = ("oxford-pets",)
NAMED_DATA = (
    "mnist-5k",
    "mnist",
    "fashion-mnist",
    "emnist",
    "cifar10",
    "cifar100",
    "cub",
    "kylberg",
    *NAMED_MASKS,
)
PLUGIN_PREFIX = "plugin:"


def is_path(source: str) -> bool:
    return source not in NAMED_DATA and not source.startswith(PLUGIN_PREFIX)
