"""A tiled copy: an atom, and which thread moves which elements of a tile with it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from gpusim.errors import CompileError
from gpusim.layout import Layout, is_static
from gpusim.layout.integers import Integer, as_integer
from gpusim.layout.nested import Nested, show
from primitives.cute.algebra import coalesce, composition, right_inverse, with_shape
from primitives.cute.atoms import CopyAtom
from primitives.cute.casts import upcast
from primitives.cute.memo import remembered
from primitives.cute.modes import join, layout_of, plain, rank, relayout, size
from primitives.cute.partition import as_numbering, pick
from primitives.cute.tiling import logical_product, raked_product, zipped_divide

Side = Literal["src", "dst"]


class Owner(NamedTuple):
    """A thread, and the place of an element among that thread's values of one tile."""

    thread: int
    value: int


@dataclass(frozen=True)
class TiledCopy:
    """`layout_tv` maps (thread, value) to a column-major index in a tile of shape `tiler`."""

    atom: CopyAtom
    layout_tv: Layout
    tiler: tuple[int, ...]

    def __post_init__(self) -> None:
        if not isinstance(self.atom, CopyAtom):
            raise CompileError(f"a tiled copy needs a CopyAtom(op, dtype), not {self.atom!r}")
        tile, layout = Layout(self.tiler), plain(self.layout_tv, "a tiled copy")
        object.__setattr__(self, "tiler", tile.mode_sizes)
        if layout.rank != 2 or not is_static((layout, tile)) or not 0 < layout.cosize <= tile.size:
            raise CompileError(
                f"{layout} is no static (thread, value) layout inside a tile of {show(self.tiler)}"
            )
        needed = self.atom.layout_ref.mode_sizes
        for what, have, need in zip(("threads", "values"), layout.mode_sizes, needed, strict=True):
            if have % need:
                raise CompileError(
                    f"the tiled copy has {have} {what}, but {self.atom} takes {need} at a time: "
                    f"use a multiple of {need}, or another atom"
                )

    @property
    def threads(self) -> int:
        return int(self.layout_tv[0].size)

    @cached_property
    def layout_src_tv(self) -> Layout:
        """(thread, (value in the atom, which atom)) to the index in the tile that it reads."""
        return _seen_from(self.layout_tv, self.atom.layout_ref, self.atom.layout_src)

    @cached_property
    def layout_dst_tv(self) -> Layout:
        """(thread, (value in the atom, which atom)) to the index in the tile that it writes."""
        return _seen_from(self.layout_tv, self.atom.layout_ref, self.atom.layout_dst)

    def get_slice(self, thread: Integer) -> ThrCopy:
        """One thread's part in this copy."""
        return ThrCopy(self, as_integer(thread, "the thread of a slice"))

    get_thread_slice = get_slice

    def retile[View](self, view: View) -> View:
        """Regroup a thread's (values, tiles, ...) into ((atom's values, atoms), tiles, ...).

        The first mode of `view` must hold the first values of `layout_tv`. Its further values are
        taken from the other modes.
        """
        held, values = size(view, 0), self.layout_tv[1].size
        if rank(view) <= len(self.tiler) or not is_static(held) or not held or values % held:
            raise CompileError(
                f"cannot retile the shape {show(layout_of(view).shape)}: it needs a first mode "
                f"that divides the copy's {values} values, and {len(self.tiler)} more modes"
            )
        # Which group of `held` values lies at each place in the tile.
        groups = upcast(with_shape(right_inverse(self.layout_tv), self.tiler), self.threads * held)
        in_order = logical_product(Layout(held), right_inverse(groups))
        by_atom = zipped_divide(in_order, self.atom.layout_ref[1].size)

        def regroup(layout: Layout) -> Layout:
            tile, rest = zipped_divide(layout, (held, *groups.mode_sizes))
            return join([composition(tile, by_atom), *list(rest)[1:]])

        return relayout(view, regroup)

    def elements(self, thread: int, side: Side = "dst") -> list[tuple[int, ...]]:
        """The coordinates in the tile that `thread` writes, or reads, value by value."""
        values, first = pick(self._side(side), (as_integer(thread, "a thread"), None), "thread")
        return [self._coordinate(first + values(value)) for value in range(values.size)]

    def owners(self, *coord: int, side: Side = "dst") -> list[Owner]:
        """Every thread that writes, or reads, the element of the tile at `coord`."""
        inside = all(0 <= n < end for n, end in zip(coord, self.tiler, strict=False))
        if len(coord) != len(self.tiler) or not inside:
            raise CompileError(f"{show(coord)} is not inside the tile {show(self.tiler)}")
        threads, values = self._side(side)
        index = Layout(self.tiler)(coord)
        value_at: dict[int, list[int]] = {}
        for value in range(values.size):
            value_at.setdefault(values(value), []).append(value)
        return [
            Owner(thread, value)
            for thread in range(threads.size)
            for value in value_at.get(index - threads(thread), ())
        ]

    def _side(self, side: Side) -> Layout:
        if side not in ("src", "dst"):
            raise CompileError(f"a copy's side is 'src' or 'dst', not {side!r}")
        return self.layout_src_tv if side == "src" else self.layout_dst_tv

    def _coordinate(self, index: int) -> tuple[int, ...]:
        return tuple(index // step % extent for extent, step in Layout(self.tiler).leaves)


@dataclass(frozen=True, eq=False)
class ThrCopy:
    """One thread's part in a tiled copy."""

    tiled: TiledCopy
    thread: Integer

    def partition_S(self, tensor: Any) -> Any:  # noqa: N802
        """What this thread reads of `tensor`: ((atom's values, atoms), tiles, tiles, ...)."""
        return self._partition(tensor, self.tiled.layout_src_tv)

    def partition_D(self, tensor: Any) -> Any:  # noqa: N802
        """What this thread writes of `tensor`: ((atom's values, atoms), tiles, tiles, ...)."""
        return self._partition(tensor, self.tiled.layout_dst_tv)

    def retile_S[View](self, tensor: View) -> View:  # noqa: N802
        """`tensor`, already this thread's, regrouped to be the source of the copy."""
        return self.tiled.retile(tensor)

    def retile_D[View](self, tensor: View) -> View:  # noqa: N802
        """`tensor`, already this thread's, regrouped to be the destination of the copy."""
        return self.tiled.retile(tensor)

    def _partition(self, tensor: Any, layout_tv: Layout) -> Any:
        tiled = relayout(tensor, lambda layout: _by_thread(layout, self.tiled.tiler, layout_tv))
        return pick(tiled, (self.thread, *[None] * (rank(tensor) + 1)), "thread")


@remembered
def _by_thread(layout: Layout, tiler: tuple[int, ...], layout_tv: Layout) -> Layout:
    """`layout` as (thread, value, tiles, tiles, ...)."""
    tile, tiles = zipped_divide(layout, tiler)
    return join([*composition(tile, layout_tv), *tiles])


@remembered
def _seen_from(layout_tv: Layout, reference: Layout, side: Layout) -> Layout:
    """`layout_tv`, with each atom's elements dealt out as one side of the atom has them.

    The sides differ where lanes exchange data: a lane of `ldmatrix` addresses a whole row,
    but receives two elements of each matrix.
    """
    one_atom, atoms = zipped_divide(layout_tv, reference.mode_sizes)
    lanes, values = composition(one_atom, composition(right_inverse(reference), side))
    threads = coalesce(join([lanes, atoms[0]]))
    return join([threads, join([coalesce(values), coalesce(atoms[1])])])


def make_tiled_copy(
    atom: CopyAtom, thr_layout: Layout | Nested, val_layout: Layout | Nested = 1
) -> TiledCopy:
    """Give each thread a block shaped like `val_layout`, and arrange them as `thr_layout` does.

    `thr_layout` maps a block's place to its thread, and `val_layout` an element's place in the
    block to its number among the thread's values.
    """
    thr_layout, val_layout = as_numbering(thr_layout, "thread"), as_numbering(val_layout, "value")
    tile = raked_product(thr_layout, val_layout)  # place in the tile -> thread + threads * value
    layout_tv = with_shape(right_inverse(tile), (thr_layout.size, val_layout.size))
    return TiledCopy(atom, layout_tv, tile.mode_sizes)


def make_tiled_copy_S(atom: CopyAtom, tiled: TiledCopy) -> TiledCopy:  # noqa: N802
    """A copy by `atom` whose threads hold what those of `tiled` read."""
    return TiledCopy(atom, tiled.layout_src_tv, tiled.tiler)


def make_tiled_copy_D(atom: CopyAtom, tiled: TiledCopy) -> TiledCopy:  # noqa: N802
    """A copy by `atom` whose threads hold what those of `tiled` write."""
    return TiledCopy(atom, tiled.layout_dst_tv, tiled.tiler)
