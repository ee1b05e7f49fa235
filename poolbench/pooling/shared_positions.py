"""Lets pools that move the sampling grid pick the same positions in parallel branches.

The pool that runs first chooses, and the others use its choice.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor


class _Choice(threading.local):
    """Each thread has its own, since `nn.DataParallel` and servers run a model in several."""

    def __init__(self) -> None:
        self.positions: Any = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()


class Link:
    """One pool's part in a group of parallel pools."""

    def __init__(self, choice: _Choice, is_first: bool, is_last: bool) -> None:
        self.choice, self.is_first, self.is_last = choice, is_first, is_last


class MovesGrid:
    """A pool whose outputs come from other places than those of max pooling's windows."""

    moves_grid = True
    uses_only_output_size = False  # so that it can share with a pool of another kernel or padding
    link: Link | None = None

    def positions[Positions](self, x: Tensor, choose: Callable[[], Positions]) -> Positions:
        """Call `choose`, unless a parallel pool has already chosen for maps like `x`."""
        link = self.link
        if link is None:
            return choose()
        size = x.shape[2], x.shape[3]
        chosen = (size, choose()) if link.is_first else link.choice.positions
        if chosen is None:
            raise RuntimeError(
                "This pool takes its positions from a pool in a parallel branch, which has not run."
                " Call, or checkpoint, the block that holds both branches."
            )
        if chosen[0] != size:
            raise RuntimeError(
                f"This pool gets maps of {size}, and takes its positions from a pool in a parallel"
                f" branch, which got {chosen[0]}. Swap with an example of this input's size."
            )
        link.choice.positions = None if link.is_last else chosen
        return chosen[1]


def link_pools(pools: Sequence[MovesGrid]) -> None:
    """Make `pools`, given in the order in which they run, pick the same positions."""
    choice = _Choice()
    for pool in pools:
        pool.link = Link(choice, pool is pools[0], pool is pools[-1])
