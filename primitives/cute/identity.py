"""Identity tensors: tile one as the data is tiled, and it says where each element came from."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import and_
from typing import Any

from gpusim.errors import CompileError
from gpusim.layout import Layout
from gpusim.layout.integers import Integer, add
from gpusim.layout.nested import Nested, congruent, flatten, show, unflatten
from primitives.cute.bounds import same_modes


@dataclass(frozen=True)
class IdentityTensor:
    """A tensor without storage whose elements are coordinates.

    Each part of the coordinate is an origin plus an ordinary layout, which has stride 1 along its
    own axis and 0 along the others. Tiling applies to all of them alike.
    """

    whole: Nested
    origins: tuple[Integer, ...]
    axes: tuple[Layout, ...]

    @property
    def layout(self) -> Layout:
        """The packed layout of this tensor's shape."""
        return Layout(self.shape)

    @property
    def shape(self) -> Nested:
        return reduce(_shared_nesting, (axis.shape for axis in self.axes))

    @property
    def size(self) -> Integer:
        return self.axes[0].size

    def relayout(self, change: Callable[[Layout], Layout]) -> IdentityTensor:
        axes = tuple(map(change, self.axes))
        if not all(same_modes(axis, axes[0]) for axis in axes[1:]):
            raise CompileError(
                f"this tiling cuts across the axes of {show(self.whole)}: "
                "tile each mode on its own, with a tuple of tilers"
            )
        return IdentityTensor(self.whole, self.origins, axes)

    def slice(self, coord: Nested) -> IdentityTensor:
        axes, offsets = zip(*(axis.slice(coord) for axis in self.axes), strict=True)
        return IdentityTensor(self.whole, tuple(map(add, self.origins, offsets)), axes)

    def __call__(self, *index: Nested) -> Nested:
        """The coordinate at a linear index or at a coordinate of this tensor."""
        parts = (axis(*index) for axis in self.axes)
        return unflatten(map(add, self.origins, parts), self.whole)

    @property
    def linear(self) -> IdentityTensor:
        """As a tensor's: one index is already a linear one here."""
        return self

    def __getitem__(self, index: Any) -> Any:
        """A coordinate, or a slice where `index` has None or `:`."""
        parts = [None if _is_colon(part) else part for part in flatten(index)]
        if any(part is None for part in parts):
            return self.slice(unflatten(parts, index))
        return self(index)

    __iter__ = None  # Indexing has no end, so a `for` over it would have none either.


def _is_colon(part: object) -> bool:
    return isinstance(part, slice) and all(n is None for n in (part.start, part.stop, part.step))


def _shared_nesting(a: Nested, b: Nested) -> Nested:
    """The shape `a`, nested no deeper than it agrees with `b`."""
    if isinstance(a, tuple) and isinstance(b, tuple) and same_modes(Layout(a), Layout(b)):
        return tuple(map(_shared_nesting, a, b))
    return Layout(a).size


def make_identity_tensor(shape: Nested) -> IdentityTensor:
    """The tensor of `shape` whose element at each coordinate is that coordinate."""
    shape = Layout(shape).shape
    count = len(flatten(shape))
    if not count:
        raise CompileError("an identity tensor needs at least one mode")
    units = [[int(leaf == axis) for leaf in range(count)] for axis in range(count)]
    axes = tuple(Layout(shape, unflatten(unit, shape)) for unit in units)
    return IdentityTensor(shape, (0,) * count, axes)


def elem_less(coord: Nested, shape: Nested) -> Any:
    """Whether every part of `coord` is less than the same part of `shape`."""
    coord, shape = (part if isinstance(part, tuple) else (part,) for part in (coord, shape))
    if not congruent(coord, shape):
        raise CompileError(f"cannot compare the coordinate {show(coord)} with {show(shape)}")
    return reduce(and_, (a < b for a, b in zip(flatten(coord), flatten(shape), strict=True)))
