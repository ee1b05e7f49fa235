"""What `RegularizedPool2d` and `SeamPool2d` have in common with `nn.MaxPool2d`."""

from typing import Any

from . import arguments
from .arguments import Pair, Windows, compact
from .backends import check_backend
from .tracing import TracedAsLeaf

SIZES = ("kernel_size", "stride", "padding", "ceil_mode")


class KernelPool(TracedAsLeaf):
    """A layer with compiled kernels. Its sizes are attributes, and integers where square."""

    fused_on = ("cpu", "cuda")
    padding: int | Pair = 0
    ceil_mode = return_indices = False

    def __init__(self, windows: Windows, backend: str, return_indices: bool) -> None:
        super().__init__()
        self.kernel_size, self.stride = compact(windows.kernel), compact(windows.stride)
        self.padding, self.ceil_mode = compact(windows.padding), windows.ceil_mode
        self.windows, self.backend = windows, check_backend(backend)
        self.return_indices = return_indices

    # The sizes are checked when they are set or unpickled, so that no call has to.
    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in SIZES and hasattr(self, "windows"):
            self._update_windows()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._update_windows()

    def _update_windows(self) -> None:
        self.windows = arguments.windows(*(getattr(self, name) for name in SIZES))

    def extra_repr(self) -> str:
        return str(self.windows)
