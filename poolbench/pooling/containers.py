"""Modules that run a layer before another module, whose state-dict keys stay as they were."""

from typing import Any

from torch import Tensor, nn


class KeepsKeys(nn.Module):
    """Saves and loads the child named `main` as if it stood in this module's place."""

    main: str

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Tensor):  # which would have no effect, as from `functional_call`
            raise AttributeError(f"{type(self).__name__} has no {name}. Set {self.main}.{name}.")
        super().__setattr__(name, value)

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        state, prefix = super().state_dict(*args, **kwargs), kwargs.get("prefix", "")
        inner = f"{prefix}{self.main}."
        for key in [key for key in state if key.startswith(inner)]:
            state[prefix + key.removeprefix(inner)] = state.pop(key)
        # Some modules refuse a state dict without their version, which is stored by their path.
        versions = getattr(state, "_metadata", {})
        for path in [path for path in versions if f"{path}.".startswith(inner)]:
            versions[(prefix + f"{path}.".removeprefix(inner)).removesuffix(".")] = versions[path]
        return state

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        paths = {prefix + key for key in super().state_dict()}
        inner = f"{prefix}{self.main}."
        moved = {
            inner + key.removeprefix(prefix): state.pop(key)
            for key in list(state)
            if key.startswith(prefix) and (key not in paths or key.startswith(inner))
        }
        state.update(moved)
        super()._load_from_state_dict(state, prefix, *rest)


class PooledConv2d(KeepsKeys):
    """A pool, and then a convolution at stride 1, in place of a strided convolution.

    It has no `weight` of its own, so a tool that would rebuild it as a plain convolution, and drop
    the pool, raises an AttributeError. The convolution is `conv`.
    """

    main = "conv"

    def __init__(self, pool: nn.Module, conv: nn.Conv2d) -> None:
        super().__init__()
        self.pool, self.conv, self.training = pool, conv, conv.training
        self.in_channels, self.out_channels = conv.in_channels, conv.out_channels

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(self.pool(x))
