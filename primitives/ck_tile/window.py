"""Tile windows: a tile-sized box that moves over a tensor, and loads and stores through it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from math import gcd
from typing import NamedTuple

import gpusim as gs
from gpusim.layout.integers import Integer
from primitives.ck.curve import SpaceFillingCurve
from primitives.ck.indices import Index, as_index, constants, from_digits, plus
from primitives.ck.spread import Spread
from primitives.ck.view import (
    InMemoryDataOperation,
    TensorView,
    Viewable,
    as_operation,
    as_view,
    spread_vector,
)
from primitives.ck_tile.distribution import TileDistribution
from primitives.ck_tile.tensor import (
    StaticDistributedTensor,
    get_partition_index,
    require_tiles,
    speaks_for_copies,
)


class TileWindow:
    """`thread_origin` is where this thread's first element lies, if there is a distribution."""

    def __init__(
        self,
        view: TensorView,
        lengths: Sequence[int],
        origin: Sequence[Integer],
        distribution: TileDistribution | None,
    ) -> None:
        self.view = view
        self.lengths = constants(lengths, "the window's lengths", len(view.shape))
        self.origin = as_index(origin, "the window's origin", len(view.shape))
        self.distribution = distribution
        self.thread_origin = self.origin
        if distribution is not None:
            thread = get_partition_index(distribution)
            if distribution.lengths != self.lengths:
                raise gs.CompileError(
                    f"the window has lengths {self.lengths}, "
                    f"but the distribution's tile is {distribution.lengths}"
                )
            self.thread_origin = plus(self.origin, distribution.calculate_index(thread))


def make_tile_window(
    tensor: Viewable | TileWindow,
    lengths: Sequence[int] | TileDistribution,
    origin: Sequence[Integer] | TileDistribution = (),
    distribution: TileDistribution | None = None,
) -> TileWindow:
    """A window on a tensor or view.

    `(window, distribution)` redistributes a window, and `(window, origin, distribution)` also puts
    it at another origin in its tensor.
    """
    match tensor, lengths, origin:
        case TileWindow() as window, TileDistribution() as new, ():
            return TileWindow(window.view, window.lengths, window.origin, new)
        case TileWindow() as window, Sequence() as at, TileDistribution() as new:
            return TileWindow(window.view, window.lengths, at, new)
    if (
        isinstance(tensor, TileWindow)
        or isinstance(lengths, TileDistribution)
        or isinstance(origin, TileDistribution)
    ):
        raise gs.CompileError(
            "make_tile_window takes (tensor, lengths, origin, distribution), "
            "(window, origin, distribution) or (window, distribution)"
        )
    return TileWindow(as_view(tensor), lengths, origin, distribution)


def move_tile_window(window: TileWindow, step: Sequence[Integer]) -> None:
    _require_window(window)
    step = as_index(step, "the step", len(window.origin))
    window.origin = plus(window.origin, step)
    window.thread_origin = plus(window.thread_origin, step)


def load_tile(window: TileWindow) -> StaticDistributedTensor:
    _require_window(window)
    if window.distribution is None:
        raise gs.CompileError("load_tile needs a window that was made with a distribution")
    tile = StaticDistributedTensor(window.view.dtype, window.distribution)
    for offset, dim, slots in _vectors(window.view, window.distribution):
        values = window.view.read(plus(window.thread_origin, offset), dim, len(slots))
        for slot, value in zip(slots, values, strict=True):
            tile.thread_buffer[slot] = value
    return tile


def store_tile(window: TileWindow, tile: StaticDistributedTensor) -> None:
    """Every replica stores its copy. A window with no distribution takes the tile's."""
    _write(_window_for(window, tile), tile, InMemoryDataOperation.SET)


@gs.device
def update_tile(
    window: TileWindow, tile: StaticDistributedTensor, *, dst_in_mem_op: str | None = None
) -> None:
    """Write through an in-memory operation, by default the view's. One replica does so."""
    window = _window_for(window, tile)
    operation = as_operation(dst_in_mem_op or window.view.dst_in_mem_op)
    digits = tile.distribution.split_ps(get_partition_index(tile.distribution))
    if speaks_for_copies(tile, digits, tile.replication):
        _write(window, tile, operation)


def _write(
    window: TileWindow, tile: StaticDistributedTensor, operation: InMemoryDataOperation
) -> None:
    for offset, dim, slots in _vectors(window.view, tile.distribution):
        values = [tile.thread_buffer[slot] for slot in slots]
        window.view.write(plus(window.thread_origin, offset), dim, values, operation)


def _window_for(window: TileWindow, tile: StaticDistributedTensor) -> TileWindow:
    _require_window(window)
    require_tiles(tile)
    if tile.dtype != window.view.dtype:
        raise gs.CompileError(
            f"cannot store a tile of {tile.dtype} in a tensor of {window.view.dtype}: "
            "convert it with cast_tile"
        )
    if window.distribution is None:
        return make_tile_window(window, tile.distribution)
    if window.distribution.placement != tile.distribution.placement:
        raise gs.CompileError(
            f"the window has {window.distribution}, but the tile has {tile.distribution}: "
            "use a window with no distribution, or shuffle_tile"
        )
    return window


def _require_window(window: object) -> None:
    if not isinstance(window, TileWindow):
        raise gs.CompileError(
            f"expected the result of make_tile_window, not {type(window).__name__}"
        )


class _Vector(NamedTuple):
    offset: Index  # from the thread's first element
    dim: int
    slots: tuple[int, ...]


def _vectors(view: TensorView, distribution: TileDistribution) -> tuple[_Vector, ...]:
    """A thread's accesses. A vector is the innermost H of the contiguous dim, if that H is a Y."""
    for dim, components in enumerate(distribution.xs):
        if components and components[-1] in distribution.ys:
            width = gcd(distribution.length_of[components[-1]], view.guaranteed_vector_length)
            while width > 1:
                if _has_vectors(view, dim, width):
                    return _snake(distribution, dim, width)
                width //= 2
    return _snake(distribution, 0, 1)


def _has_vectors(view: TensorView, dim: int, width: int) -> bool:
    """Whether the view's transforms keep each `width` elements along `dim` together."""
    steps = (0,) * width
    anywhere = [
        Spread(width if other == dim else 1, steps, width) for other in range(len(view.shape))
    ]
    return spread_vector(view.descriptor, tuple(anywhere), dim, width, width).offset.is_consecutive


@lru_cache(maxsize=256)
def _snake(distribution: TileDistribution, dim: int, width: int) -> tuple[_Vector, ...]:
    ys_lengths = distribution.ys_lengths
    scalars = [width if width > 1 and y == distribution.xs[dim][-1] else 1 for y in distribution.ys]
    first_thread = (0,) * len(distribution.ps)
    vectors = []
    for start in SpaceFillingCurve(ys_lengths, None, scalars):
        inside = product(*map(range, scalars))
        slots = tuple(from_digits(plus(start, step), ys_lengths) for step in inside)
        vectors.append(_Vector(distribution.calculate_index(first_thread, slots[0]), dim, slots))
    return tuple(vectors)
