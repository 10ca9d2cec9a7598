"""Where a thread is in its launch."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from gpusim.lang.scalar import Scalar
from gpusim.lang.tracer import current
from gpusim.machines import Machine


class Axes:
    """A value for each of x, y and z."""

    def __init__(self, along: Callable[[int], Any]) -> None:
        self._along = along

    @property
    def x(self) -> Any:
        return self._along(0)

    @property
    def y(self) -> Any:
        return self._along(1)

    @property
    def z(self) -> Any:
        return self._along(2)

    def __iter__(self) -> Iterator[Any]:
        return map(self._along, range(3))


def _identity(name: str, low: int, high: int) -> Any:
    return Scalar(current().identity("identity", name, (low, high)))


thread_idx = Axes(lambda axis: _identity(f"thread.{'xyz'[axis]}", 0, current().block[axis] - 1))
block_idx = Axes(lambda axis: _identity(f"block.{'xyz'[axis]}", 0, current().grid[axis] - 1))
block_dim = Axes(lambda axis: current().block[axis])
grid_dim = Axes(lambda axis: _identity(f"grid.{'xyz'[axis]}", *[current().grid[axis]] * 2))


def warp_size() -> int:
    return current().machine.warp_size


def lane_id() -> Any:
    return _identity("lane", 0, min(warp_size(), current().threads) - 1)


def warp_id() -> Any:
    """The warp's index in its block. Threads fill warps with x fastest."""
    return _identity("warp", 0, (current().threads - 1) // warp_size())


def machine() -> Machine:
    """The machine that the kernel is being traced for."""
    return current().machine
