"""The checks that keep an access inside its tensor, and a view's inside its parent."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from gpusim.ir import intervals
from gpusim.ir.details import Field
from gpusim.ir.nodes import FALSE, TRUE, Value
from gpusim.ir.types import I64
from gpusim.lang import promotion
from gpusim.lang.scalar import Scalar
from gpusim.lang.slicing import Cut
from gpusim.lang.storage import Storage, describe_element
from gpusim.lang.tracer import current
from gpusim.layout import AnyLayout, Layout, SwizzledLayout
from gpusim.layout.integers import add, multiply

_NEAR = (-(2**30), 2**30)

Lattice = tuple[tuple[int, int], ...]
"""The (extent, stride in bytes) of a parent with gaps, from the largest stride down to a byte."""


@dataclass(frozen=True, eq=False)
class Guard:
    """A view's access is in its parent if `layout(coordinate) * scale + offset` is below `extent`.

    It counts along one axis of the parent or, with `axis` None, in the bytes that it spans.
    """

    layout: AnyLayout
    offset: Any
    extent: Any
    axis: int | None = None
    scale: int = 1
    lattice: Lattice = ()
    noun: str = ""  # what the axis counts, if not elements: "tile" or "thread"

    def position(self, coordinate: Any) -> Any:
        return self._after(self.layout(self.widened(coordinate)))

    def widened(self, coordinate: Any) -> Any:
        """With run-time extents or strides, an offset could wrap in 32 bits and so seem inside."""
        return coordinate if self.layout.is_static else _in_64_bits(coordinate)

    def moved(self, layout: AnyLayout, offset: Any) -> Guard:
        return replace(self, layout=layout, offset=self._after(offset))

    def _after(self, offset: Any) -> Any:
        start, step = self.offset, multiply(offset, self.scale)
        if isinstance(start, Scalar) and not intervals.contains(_NEAR, start.value.bounds):
            start = start.astype(I64)
        return add(step, start)


def _in_64_bits(part: Any) -> Any:
    if isinstance(part, Cut):
        return replace(part, start=_in_64_bits(part.start))
    if isinstance(part, tuple | list):
        return type(part)(map(_in_64_bits, part))
    return part.astype(I64) if isinstance(part, Scalar) else part


def span_guard(
    view: AnyLayout, itemsize: int, origin: Any, parent: AnyLayout, parent_size: int, gaps: bool
) -> Guard:
    """For a view that starts `origin` bytes after the parent's element at offset 0."""
    lowest = 0
    if isinstance(parent, Layout):
        for extent, stride in parent.leaves:
            if isinstance(stride, int) and stride < 0:
                lowest = add(lowest, multiply(extent - 1, stride))
    offset = add(origin, multiply(lowest, -parent_size))
    extent = multiply(parent.cosize, parent_size)
    lattice = _lattice(parent, parent_size) if gaps else ()
    return Guard(view, offset, extent, None, itemsize, lattice)


def _lattice(parent: AnyLayout, itemsize: int) -> Lattice:
    """Empty if the parent has no gaps, or none that its strides describe."""
    if isinstance(parent, SwizzledLayout) or not parent.is_static:
        return ()
    runs = [(itemsize, 1)]
    for stride, extent in sorted((abs(s) * itemsize, n) for n, s in parent.leaves if n > 1 and s):
        length, step = runs[-1]
        if stride <= sum((n - 1) * s for n, s in runs):
            return ()
        if stride == length * step:
            runs[-1] = (length * extent, step)
        else:
            runs.append((extent, stride))
    return tuple(reversed(runs)) if len(runs) > 1 else ()


def below(x: Any, extent: Any) -> Value:
    """Whether `0 <= x < extent`."""
    if not isinstance(x, Scalar) and not isinstance(extent, Scalar):
        return TRUE if 0 <= x < extent else FALSE
    if not isinstance(extent, Scalar):
        return promotion.within(x.value, (0, extent - 1))
    a, b = (promotion.cast(number, I64) for number in (x, extent))
    holds: Value = ((a >= 0) & (a < b)).value
    return holds


class Checker:
    """Emits the checks of one access."""

    def __init__(self, storage: Storage, index: tuple[Any, ...], enabled: Value) -> None:
        self.storage, self.index, self.enabled = storage, index, enabled

    def require(self, holds: Value, *message: Any) -> None:
        """`message` follows the element's name. It may hold run-time values."""
        if holds.bounds[0]:
            return
        tracer = current()
        if self.enabled is not TRUE:
            holds = tracer.compute("or", holds, tracer.negate(self.enabled))
        element, witnesses = describe_element(self.storage, self.index)
        parts: list[str | Field] = []
        for part in message:
            parts.append(Field(len(witnesses)) if isinstance(part, Scalar) else str(part))
            witnesses += [part.value] if isinstance(part, Scalar) else []
        advice = "; test the index before the access"
        tracer.check(holds, "out-of-bounds", (*parts, advice), tuple(witnesses), element)

    def inside_shape(self, x: Any, extent: Any, shape: tuple[Any, ...]) -> None:
        holds = below(x, extent)
        if not holds.bounds[0]:
            sizes = [part for size in shape for part in (", ", size)][1:]
            self.require(holds, "is outside the shape (", *sizes, ",)" if len(shape) == 1 else ")")

    def inside_parent(self, guard: Guard, coordinate: Any) -> None:
        position = guard.position(coordinate)
        if guard.noun:
            owner = (f"belongs to {guard.noun} ", position, ", but the layout has only ")
            self.require(below(position, guard.extent), *owner, guard.extent, f" {guard.noun}s")
            return
        if guard.axis is not None:
            where = (f" on axis {guard.axis} of its parent, whose extent there is ", guard.extent)
            self.require(
                below(position, guard.extent), "of this tile is at index ", position, *where
            )
            return
        holds = below(position, guard.extent - (guard.scale - 1))
        span = ("of this view is at byte ", position, " of its parent, which spans ", guard.extent)
        self.require(holds, *span)
        rest = position
        for extent, stride in guard.lattice:
            holds = below(rest // stride, extent - (guard.scale - 1 if stride == 1 else 0))
            self.require(holds, "of this view falls between the elements of its parent")
            rest = rest % stride
