"""`Layout`: a nested shape, and a stride for each of its leaves."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from gpusim.errors import CompileError
from gpusim.layout.integers import (
    Integer,
    RuntimeInteger,
    add,
    as_integer,
    equals,
    is_static,
    multiply,
)
from gpusim.layout.nested import (
    Nested,
    as_nested,
    congruent,
    flatten,
    identity_key,
    product,
    running_products,
    show,
    unflatten,
)

_INT = frozenset({int})

Leaf = tuple[Integer, Integer]
"""An extent and its stride."""


class Layout:
    """Maps a coordinate to the sum of its parts times their strides.

    An integer that stands for several leaves is split with the leftmost fastest. Nothing is
    bounds-checked: the last leaf keeps counting. Without `stride` the layout is column-major.
    """

    __slots__ = ("_is_plain", "_leaves", "_mode_sizes", "_modes", "_shape", "_stride")

    def __init__(self, shape: Nested, stride: Nested = None) -> None:
        shape = as_nested(shape, "an extent of a layout")
        extents = flatten(shape)
        for extent in extents:
            if isinstance(extent, int) and extent < 0:
                raise CompileError(f"the shape {show(shape)} has the negative extent {extent}")
        if stride is None:
            stride = unflatten(running_products(extents), shape)
        else:
            stride = as_nested(stride, "a stride of a layout")
            if not congruent(shape, stride):
                raise CompileError(
                    f"the stride {show(stride)} is not nested like the shape {show(shape)}: "
                    "give one stride for each extent"
                )
        self._shape = shape
        self._stride = stride
        strides = flatten(stride)
        self._leaves = tuple(zip(extents, strides, strict=True))
        self._is_plain = _INT.issuperset(map(type, extents + strides))
        self._mode_sizes: tuple[Integer, ...] | None = None
        self._modes: tuple[Layout, ...] | None = None

    @property
    def shape(self) -> Nested:
        return self._shape

    @property
    def stride(self) -> Nested:
        return self._stride

    @property
    def leaves(self) -> tuple[Leaf, ...]:
        """Every (extent, stride) pair, left to right."""
        return self._leaves

    @property
    def rank(self) -> int:
        """The number of top-level modes. A bare integer shape has one."""
        return len(self._shape) if isinstance(self._shape, tuple) else 1

    @property
    def size(self) -> Integer:
        """The number of coordinates."""
        return math.prod(self.mode_sizes) if self._is_plain else product(self._shape)

    @property
    def mode_sizes(self) -> tuple[Integer, ...]:
        """The size of each top-level mode."""
        shape, sizes = self._shape, self._mode_sizes
        if sizes is None:
            sizes = tuple(map(product, shape)) if isinstance(shape, tuple) else (shape,)
            self._mode_sizes = sizes if self._is_plain else None  # others may emit instructions
        return sizes

    @property
    def cosize(self) -> Integer:
        """The number of elements from the lowest offset to the highest."""
        span = 1
        for extent, stride in self._leaves:
            if equals(extent, 0):
                return 0
            step = abs(stride) if isinstance(stride, int) else stride
            span = add(span, multiply(extent - 1, step))
        return span

    @property
    def is_plain(self) -> bool:
        """Whether it is made of Python's own ints, with none marked or known only at run time."""
        return self._is_plain

    @property
    def is_static(self) -> bool:
        return self._is_plain or is_static(self._leaves)

    def __call__(self, *coord: Nested) -> Integer:
        """The offset of a linear index, or of a coordinate nested no deeper than the shape."""
        return self._locate(coord[0] if len(coord) == 1 else coord, None)

    def slice(self, coord: Nested) -> tuple[Layout, Integer]:
        """The layout of the modes where `coord` has None, and the offset of the other parts."""
        if coord is None:
            return self, 0
        kept: list[tuple[Nested, Nested]] = []
        offset = self._locate(coord, kept)
        return Layout([shape for shape, _ in kept], [stride for _, stride in kept]), offset

    def _locate(self, whole: Nested, kept: list[tuple[Nested, Nested]] | None) -> Integer:
        def walk(coord: Nested, shape: Nested, stride: Nested) -> Integer:
            if coord is None and kept is not None:
                kept.append((shape, stride))
                return 0
            if not isinstance(coord, (tuple, list)):
                index = as_integer(coord, "a coordinate")
                if not isinstance(shape, tuple):
                    return multiply(index, stride)
                return _offset(index, tuple(zip(flatten(shape), flatten(stride), strict=True)))
            if not isinstance(shape, tuple):
                shape, stride = (shape,), (stride,)
            if len(coord) != len(shape):
                raise CompileError(
                    f"the coordinate {show(whole)} does not fit the shape {show(self._shape)}: "
                    f"it has {len(coord)} parts where the shape has {len(shape)}"
                )
            offset = 0
            for part in zip(coord, shape, stride, strict=True):
                offset = add(offset, walk(*part))
            return offset

        if type(whole) is int:
            return _offset(whole, self._leaves)
        return walk(whole, self._shape, self._stride)

    def __getitem__(self, mode: int) -> Layout:
        """One top-level mode."""
        mode = as_integer(mode, "a mode")
        if not isinstance(mode, int) or not -self.rank <= mode < self.rank:
            raise CompileError(f"{self} has no mode {show(mode)}: its rank is {self.rank}")
        return tuple(self)[mode]

    def __iter__(self) -> Iterator[Layout]:
        if not isinstance(self._shape, tuple):
            return iter((self,))
        if self._modes is None:
            self._modes = tuple(map(Layout, self._shape, self._stride))
        return iter(self._modes)

    def _key(self) -> Any:
        parts = (self._shape, self._stride)
        return parts if self._is_plain else identity_key(parts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Layout) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        return f"{show(self._shape)}:{show(self._stride)}"


def row_major(shape: Nested) -> Layout:
    """The packed layout of `shape` whose last leaf is fastest, as in NumPy."""
    shape = as_nested(shape, "an extent of a layout")
    return Layout(shape, unflatten(reversed(running_products(flatten(shape)[::-1])), shape))


def _offset(index: Integer, leaves: tuple[Leaf, ...]) -> Integer:
    """Split `index` over `leaves`, leftmost fastest, and weigh each part by its stride."""
    if not leaves:
        return 0
    if equals(index, 0):
        return index
    if isinstance(index, RuntimeInteger):
        leaves = _merged(leaves)
    offset, divisor, last = 0, 1, len(leaves) - 1
    for position, (extent, stride) in enumerate(leaves):
        if position < last and isinstance(extent, int) and extent <= 1:
            continue
        if not equals(stride, 0):
            part = index if equals(divisor, 1) else index // divisor
            offset = add(offset, multiply(part % extent if position < last else part, stride))
        if position < last:
            divisor = multiply(divisor, extent)
    return offset


def _merged(leaves: tuple[Leaf, ...]) -> tuple[Leaf, ...]:
    """Join neighbours that continue one another, which saves a kernel a division each."""
    merged = [leaves[0]]
    for extent, stride in leaves[1:]:
        before, step = merged[-1]
        if equals(before, 1):
            merged[-1] = (extent, stride)
        elif isinstance(before, int) and isinstance(step, int) and equals(stride, before * step):
            merged[-1] = (multiply(before, extent), step)
        else:
            merged.append((extent, stride))
    return tuple(merged)
