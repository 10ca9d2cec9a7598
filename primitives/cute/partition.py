"""A block's tile of a tensor, and a thread's share of a tile."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gpusim import Tensor
from gpusim.errors import CompileError
from gpusim.layout import AnyLayout, Layout
from gpusim.layout.integers import Integer, as_integer
from gpusim.layout.nested import Nested, show, unflatten
from primitives.cute.algebra import Tiler, filter, right_inverse
from primitives.cute.modes import join, plain, rank, relayout, unswizzled
from primitives.cute.tiling import zipped_divide

Projection = Sequence[int | None]
"""1 for each mode to use and None for each to leave out: upstream's `Step<_1, X, _1>`."""


def _project(parts: Nested, proj: Projection | None) -> Nested:
    if proj is None:
        return parts
    if not isinstance(parts, (tuple, list)) or len(parts) != len(proj):
        raise CompileError(f"the projection {show(proj)} needs one entry a mode of {show(parts)}")
    return tuple(part for part, used in zip(parts, proj, strict=True) if used is not None)


def pick(view: Any, coord: tuple[Nested, ...], noun: str) -> Any:
    """The slice for one tile or thread. A tensor checks that it exists only when it is accessed."""
    if isinstance(view, Tensor):
        return view.part(coord, noun)
    for index, count in zip(coord, unswizzled(view).mode_sizes, strict=False):
        known = isinstance(view, AnyLayout) and isinstance(index, int) and isinstance(count, int)
        if known and not 0 <= index < count:
            raise CompileError(f"there is no {noun} {index}: the layout has {count}")
    return view.slice(coord)


def local_tile(tensor: Any, tiler: Tiler, coord: Nested, proj: Projection | None = None) -> Any:
    """The tile at `coord` when `tensor` is cut into tiles. The last ones may overhang.

    Where `coord` has None or stops short, the tiles along that mode stay as a trailing mode.
    A layout in place of a tensor gives (layout, offset), as `Layout.slice` does.
    """
    tiler, coord = _project(tiler, proj), _project(coord, proj)
    by_mode = isinstance(coord, (tuple, list))
    _, grid = zipped_divide(unswizzled(tensor), tiler)
    if by_mode and len(coord) > grid.rank:
        raise CompileError(f"the tile {show(coord)} is not in a grid of {show(grid.mode_sizes)}")

    def unpacked(layout: Layout) -> Layout:
        tile, grid = zipped_divide(layout, tiler)
        return join([*tile, *(grid if by_mode else [grid])])

    which = (*coord, *[None] * (grid.rank - len(coord))) if by_mode else (coord,)
    tiled = relayout(tensor, unpacked)
    return pick(tiled, (*[None] * (rank(tiled) - len(which)), *which), "tile")


def as_numbering(layout: Layout | Nested, what: str) -> Layout:
    """`layout`, which must number its places 0, 1, 2, ... in any order. A shape will do."""
    layout = _as_layout(layout, f"the {what} layout")
    if not layout.is_static:
        raise CompileError(f"the {what} layout {layout} must be static")
    if not layout.size or right_inverse(layout).size != layout.size:
        raise CompileError(
            f"the {what} layout {layout} must give each of 0 to {layout.size - 1} exactly once"
        )
    return layout


def _as_layout(layout: Layout | Nested, role: str) -> Layout:
    return Layout(layout) if isinstance(layout, (int, tuple, list)) else plain(layout, role)


def local_partition(
    tensor: Any, thr_layout: Layout | Nested, thread: Integer, proj: Projection | None = None
) -> Any:
    """`thread`'s element of every tile, when `tensor` is cut into tiles shaped like `thr_layout`.

    `thr_layout` maps a place in the tile to the thread that takes it.
    """
    thr_layout = _as_layout(thr_layout, "local_partition")
    threads = as_numbering(filter(thr_layout), "thread")
    thread = as_integer(thread, "a thread")
    place = _project(tuple(_index_in(mode, thread) for mode in thr_layout), proj)
    tiler = _project(thr_layout.mode_sizes, proj)

    def by_thread(layout: Layout) -> Layout:
        tile, tiles = zipped_divide(layout, tiler)
        return join([Layout(threads.size, 0), *tile, *tiles])

    return pick(relayout(tensor, by_thread), (thread, *place, *[None] * rank(tensor)), "thread")


def _index_in(mode: Layout, thread: Integer) -> Integer:
    """Where `thread` sits along one mode of a thread layout."""
    digits = (thread // stride % extent if stride else 0 for extent, stride in mode.leaves)
    return Layout(mode.shape)(unflatten(digits, mode.shape))
