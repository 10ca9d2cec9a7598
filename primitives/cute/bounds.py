"""Keeping a tensor's bounds through a tiling, so that an access in an overhang is caught.

Most tilings keep to the axes, and `Tensor.relayout` tiles each axis's bound along with the data.
Others treat the tensor as a few runs of evenly spaced elements, whatever axes those cross. Each
run then gets a bound, and the bounds that the tensor already had are tested by linear index.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gpusim import Tensor
from gpusim.errors import CompileError
from gpusim.lang.bounds import Guard
from gpusim.layout import AnyLayout, Layout, Swizzle, SwizzledLayout, is_static
from gpusim.layout.integers import Integer, equals, multiply
from gpusim.layout.nested import Nested, congruent, flatten, unflatten

Change = Callable[[Any], Any]
"""Rearranges a layout, and keeps its swizzle if it has one."""

_APART = 64  # bits between the strides of two runs, so that a stride says which run it walks


def relayout_tensor(tensor: Tensor, change: Change) -> Tensor:
    """`tensor` seen through `change` of its layout."""
    wanted = change(tensor.layout)
    with suppress(CompileError):
        view = tensor.relayout(change)
        if _same_shape(change(_each_axis_packed(tensor.layout.shape)).shape, wanted.shape) and all(
            same_modes(guard.layout, wanted) for guard in view.guards
        ):
            return view
    with suppress(CompileError):
        return _bounded_by_runs(tensor, change, wanted, across_axes=False)
    return _bounded_by_runs(tensor, change, wanted, across_axes=True)


def same_modes(a: AnyLayout, b: AnyLayout) -> bool:
    """Whether the top-level modes have the same sizes, as far as those are static."""
    return _same_shape(a.mode_sizes, b.mode_sizes)


def _same_shape(a: Nested, b: Nested) -> bool:
    pairs = zip(flatten(a), flatten(b), strict=False)
    return congruent(a, b) and all(m == n for m, n in pairs if is_static((m, n)))


def _each_axis_packed(shape: Nested) -> Layout:
    if not isinstance(shape, tuple):
        return Layout(shape)
    return Layout(shape, [Layout(mode).stride for mode in shape])


class _Run(NamedTuple):
    """Neighbouring leaves that `coalesce` would join."""

    length: Integer
    weight: Integer  # of a step along it, in the tensor's linear index
    axis: int  # where it starts


def _find_runs(layout: Layout, across_axes: bool) -> tuple[list[_Run], Layout]:
    """The runs, and a layout that coalesces as `layout` does but has the runs far apart."""
    runs: list[_Run] = []
    strides: list[Integer] = []
    weight, current, following = 1, 0, None  # `following` is the stride that continues `current`
    for axis, mode in enumerate(layout):
        following = following if across_axes else None
        for extent, stride in mode.leaves:
            if is_static((extent, stride)) and stride == following:
                strides.append(runs[current].length << _APART * current)
                runs[current] = runs[current]._replace(length=runs[current].length * extent)
                following = extent * stride
            else:
                strides.append(1 << _APART * len(runs))
                runs.append(_Run(extent, weight, axis))
                if not (equals(extent, 1) and is_static(extent)):
                    current = len(runs) - 1
                    following = extent * stride if is_static((extent, stride)) else None
            weight = multiply(weight, extent)
    return runs, Layout(layout.shape, unflatten(strides, layout.shape))


def _steps(tiled: Layout) -> Iterator[tuple[int, Integer]]:
    """For each leaf of the tiled runs: which run it walks, and by how much."""
    for _, stride in tiled.leaves:
        run = max(stride.bit_length() - 1, 0) // _APART if isinstance(stride, int) else 0
        yield run, stride >> _APART * run if run else stride


def _bounded_by_runs(
    tensor: Tensor, change: Change, wanted: AnyLayout, *, across_axes: bool
) -> Tensor:
    layout = tensor.layout.layout if isinstance(tensor.layout, SwizzledLayout) else tensor.layout
    runs, apart = _find_runs(layout, across_axes)
    tiled = change(apart)
    if not _same_shape(tiled.shape, wanted.shape):
        raise CompileError(
            f"cannot tell which elements of {wanted} lie inside {tensor.name}: "
            "tile each mode on its own, with a tuple of tilers"
        )
    steps = list(_steps(tiled))

    def shaped(strides: Iterator[Integer]) -> Layout:
        return Layout(tiled.shape, unflatten(strides, tiled.shape))

    guards: list[Guard] = []
    for number, run in enumerate(runs):
        along = shaped(step if walked == number else 0 for walked, step in steps)
        known = is_static((along, run.length)) and all(step >= 0 for _, step in along.leaves)
        if not known or along.cosize > run.length:
            is_axis = is_static(run.length) and equals(tensor.shape[run.axis], run.length)
            guards.append(Guard(along, 0, run.length, run.axis, noun="" if is_axis else "element"))
    linear = shaped(multiply(step, runs[walked].weight) for walked, step in steps)
    guards += (_ByLinearIndex.of(guard, linear) for guard in tensor.guards)
    return tensor.replaced(layout=wanted, guards=tuple(guards))


@dataclass(frozen=True, eq=False)
class _ByLinearIndex(Guard):
    """A bound of the tensor before the tiling. `layout` gives the linear index in that tensor."""

    before: Guard = field(kw_only=True)

    @classmethod
    def of(cls, guard: Guard, linear: Layout) -> _ByLinearIndex:
        # A tensor drops a guard whose plain layout stays below its extent, which says nothing here.
        opaque = SwizzledLayout(Swizzle(0, 0, 0), 0, linear)
        fields = {**vars(guard), "layout": opaque, "offset": 0, "before": guard}
        return cls(**fields)

    def position(self, coordinate: Any) -> Any:
        return self.before.position(self.layout(coordinate))
