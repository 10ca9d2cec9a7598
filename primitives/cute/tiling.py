"""Divides cut a layout into tiles; products repeat a tile into a larger layout."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from gpusim.errors import CompileError
from gpusim.layout import AnyLayout, Layout
from gpusim.layout.integers import multiply
from gpusim.layout.nested import Nested, running_products, show
from primitives.cute.algebra import Tiler, by_mode, coalesce, complement, compose_leaves
from primitives.cute.memo import remembered
from primitives.cute.modes import SomeLayout, join, padded, plain, relayout, unswizzled


@remembered
def _divide(layout: Layout, tile: Layout) -> Layout:
    return compose_leaves(layout, join([tile, complement(tile, coalesce(layout).shape)]))


@remembered
def _repeat(block: Layout, pattern: Layout) -> Layout:
    free = complement(block, multiply(block.size, pattern.cosize))
    return join([block, compose_leaves(free, pattern)])


def _unzip(pairs: Layout, tiler: Tiler) -> Layout:
    """Regroup ((tile, rest), (tile, rest), other) as ((tile, tile), (rest, rest, other))."""
    if tiler is None:  # A mode that is left alone is all tile.
        return join([pairs, Layout(1, 0)])
    if not isinstance(tiler, (tuple, list)):
        return pairs
    modes = list(pairs)
    halves = [_unzip(mode, part) for mode, part in zip(modes, tiler, strict=False)]
    rests = [half[1] for half in halves] + modes[len(tiler) :]
    return join([join(half[0] for half in halves), join(rests)])


@remembered
def _zipped(layout: Layout, tiler: Tiler) -> Layout:
    return _unzip(logical_divide(layout, tiler), tiler)


def _unpack_second(layout: Layout) -> Layout:
    return join([layout[0], *layout[1]])


def _unpack_both(layout: Layout) -> Layout:
    return join([*layout[0], *layout[1]])


def logical_divide[View](view: View, tiler: Tiler) -> View:
    """Split each tiled mode into (place in the tile, which tile). The last tile may overhang."""
    return relayout(view, lambda layout: by_mode(_divide, layout, tiler, keep=True))


def zipped_divide[View](view: View, tiler: Tiler) -> View:
    """`logical_divide` as ((tile modes), (rest modes))."""
    return relayout(view, lambda layout: _zipped(layout, tiler))


def tiled_divide[View](view: View, tiler: Tiler) -> View:
    """`logical_divide` as ((tile modes), rest, rest, ...)."""
    return relayout(view, lambda layout: _unpack_second(zipped_divide(layout, tiler)))


def flat_divide[View](view: View, tiler: Tiler) -> View:
    """`logical_divide` as (tile, tile, ..., rest, rest, ...)."""
    return relayout(view, lambda layout: _unpack_both(zipped_divide(layout, tiler)))


def _repeated(block: SomeLayout, product: Callable[[Layout], Layout]) -> SomeLayout:
    if not isinstance(block, AnyLayout):
        raise CompileError(f"a product repeats a layout, not {block!r}")
    return relayout(block, product)


def logical_product(block: SomeLayout, tiler: Tiler) -> SomeLayout:
    """(place in the block, which copy), with the copies arranged as `tiler` is."""
    return _repeated(block, lambda layout: by_mode(_repeat, layout, tiler, keep=True))


def zipped_product(block: SomeLayout, tiler: Tiler) -> SomeLayout:
    """`logical_product` as ((block modes), (copy modes))."""
    return _repeated(block, lambda layout: _unzip(logical_product(layout, tiler), tiler))


def tiled_product(block: SomeLayout, tiler: Tiler) -> SomeLayout:
    """`logical_product` as ((block modes), copies, copies, ...)."""
    return _repeated(block, lambda layout: _unpack_second(zipped_product(layout, tiler)))


def _paired_product(block: Layout, pattern: Layout, *, block_first: bool) -> Layout:
    rank = max(block.rank, plain(pattern, "a blocked or raked product").rank)
    block, copies = _repeat(padded(block, rank), padded(pattern, rank))
    first, second = (block, copies) if block_first else (copies, block)
    return join(map(join, zip(first, second, strict=True)))


def blocked_product(block: SomeLayout, pattern: Layout) -> SomeLayout:
    """Whole copies of `block` side by side: each mode is (place in the block, which copy)."""
    return _repeated(block, lambda layout: _paired_product(layout, pattern, block_first=True))


def raked_product(block: SomeLayout, pattern: Layout) -> SomeLayout:
    """Copies of `block` interleaved: each mode is (which copy, place in the block)."""
    return _repeated(block, lambda layout: _paired_product(layout, pattern, block_first=False))


def make_ordered_layout(shape: Sequence[Nested], order: Sequence[int]) -> Layout:
    """The packed layout of `shape` in which a mode with a lower `order` is faster."""
    modes = list(Layout(shape))
    if len(order) != len(modes):
        raise CompileError(f"the order {show(order)} needs one entry a mode of {show(shape)}")
    fastest_first = sorted(range(len(modes)), key=order.__getitem__)
    starts = running_products(tuple(modes[mode].size for mode in fastest_first))
    for mode, start in zip(fastest_first, starts, strict=True):
        modes[mode] = compose_leaves(Layout(1, start), Layout(modes[mode].shape))
    return join(modes)


def tile_to_shape(
    block: SomeLayout, shape: Nested, order: Sequence[int] | None = None
) -> SomeLayout:
    """Repeat `block` until it has `shape`. The copies go leftmost mode first, or by `order`."""
    wanted = Layout(shape).mode_sizes
    sizes = padded(unswizzled(block), len(wanted)).mode_sizes
    fits = len(sizes) == len(wanted) and all(
        isinstance(whole, int) and isinstance(part, int) and part and whole % part == 0
        for whole, part in zip(wanted, sizes, strict=True)
    )
    if not fits:
        raise CompileError(f"blocks of {show(sizes)} do not fill the shape {show(shape)} exactly")
    counts = [whole // part for whole, part in zip(wanted, sizes, strict=True)]
    return blocked_product(block, make_ordered_layout(counts, order or range(len(counts))))
