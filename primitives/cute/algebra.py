"""The four operations that all tiling is made of: coalesce, compose, complement and invert.

A layout is a function from an index to an offset. Think of the index as a number with one digit
for each leaf, lowest digit first: the leaf's extent is the digit's base, its stride the digit's
weight.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, overload

from gpusim.errors import CompileError
from gpusim.layout import (
    AnyLayout,
    Layout,
    RuntimeInteger,
    Swizzle,
    SwizzledLayout,
    is_static,
    nested,
)
from gpusim.layout.integers import Integer, equals, multiply
from gpusim.layout.nested import (
    Nested,
    as_nested,
    product,
    running_products,
    show,
    unflatten,
)
from gpusim.layout.strided import Leaf
from primitives.cute.memo import remembered
from primitives.cute.modes import (
    ceil_div,
    from_leaves,
    is_constant,
    join,
    plain,
    relayout,
    size,
    unswizzled,
)

type Tiler = Any
"""A layout; `n`, for `n:1`; or a tuple with one tiler for each leading mode, None to skip it."""

_MOST_INDICES_TRIED = 4096


def by_mode(
    operation: Callable[[Layout, Layout], Layout], layout: Layout, tiler: Tiler, *, keep: bool
) -> Layout:
    """Apply `operation` as `tiler` directs. `keep` keeps the modes that it does not reach."""
    if tiler is None:
        return layout
    if isinstance(tiler, Layout):
        return operation(layout, tiler)
    if not isinstance(tiler, (tuple, list)):
        return operation(layout, _packed(tiler) if keep else Layout(tiler))
    if len(tiler) > layout.rank:
        raise CompileError(
            f"the tiler {show(tiler)} has {len(tiler)} modes, but {layout} has {layout.rank}"
        )
    modes = list(layout)
    tiled = [by_mode(operation, *pair, keep=keep) for pair in zip(modes, tiler, strict=False)]
    return join(tiled + modes[len(tiler) :] if keep else tiled)


def _packed(shape: Nested) -> Layout:
    """The column-major layout as upstream spells it, with stride 0 where the extent is 1."""
    layout = Layout(shape)
    strides = (0 if is_constant(extent, 1) else stride for extent, stride in layout.leaves)
    return Layout(shape, unflatten(strides, layout.shape))


def _merge(leaves: Iterable[Leaf]) -> list[Leaf]:
    """Drop leaves of extent 1, and join each static leaf to the one that it continues."""
    merged: list[Leaf] = []
    for extent, stride in leaves:
        if is_constant(extent, 1):
            continue
        if merged and is_static((merged[-1], extent, stride)) and product(merged[-1]) == stride:
            merged[-1] = (merged[-1][0] * extent, merged[-1][1])
        else:
            merged.append((extent, stride))
    return merged


def coalesce[View](view: View, profile: Nested = 1) -> View:
    """The same function with the fewest leaves. A tuple `profile` keeps those modes apart."""

    def simplify(layout: Layout) -> Layout:
        return by_mode(lambda mode, _: from_leaves(_merge(mode.leaves)), layout, profile, keep=True)

    if isinstance(view, AnyLayout) or not isinstance(size(view), int):
        return relayout(view, simplify)
    return with_shape(view, simplify(unswizzled(view)).shape)  # Its bounds are reshaped alike.


def filter[View](view: View) -> View:
    """`coalesce`, without the leaves of stride 0: each element once."""
    layout = unswizzled(view)
    moving = [n for n, (_, stride) in enumerate(layout.leaves) if not is_constant(stride, 0)]
    if not isinstance(view, AnyLayout):
        layout = Layout(layout.shape)
    kept = from_leaves([layout.leaves[n] for n in moving])
    if isinstance(view, AnyLayout):
        return coalesce(relayout(view, lambda _: kept))
    return coalesce(composition(view, kept))


def with_shape[View](view: View, shape: Nested) -> View:
    """The same elements in the same linear order, indexed by `shape`."""
    return composition(view, _packed(shape))


def flatten[View](view: View) -> View:
    """The same elements, with each leaf as a mode of its own."""
    layout = unswizzled(view)
    if not isinstance(layout.shape, tuple):
        return view
    if isinstance(view, AnyLayout):
        return relayout(view, lambda _: join(Layout(*leaf) for leaf in layout.leaves))
    return with_shape(view, nested.flatten(layout.shape))


@overload
def composition(a: Swizzle, b: Layout) -> SwizzledLayout: ...
@overload
def composition[View](a: View, b: Tiler) -> View: ...
def composition(a: Any, b: Tiler) -> Any:
    """The layout, shaped like `b`, that maps `i` to `a(b(i))`.

    With a tuple `b`, each mode of `a` is composed with its own tiler and the rest are dropped.
    """
    if isinstance(a, Swizzle):
        return SwizzledLayout(a, 0, b)
    return relayout(a, lambda layout: by_mode(_compose_exactly, layout, b, keep=False))


@remembered
def _compose_exactly(a: Layout, b: Layout) -> Layout:
    """`compose_leaves`, refused where the steps of `b` carry between digits of `a`."""
    result = compose_leaves(a, b)
    digits = _digits(a)
    if len(digits) == 1 or not is_static((b, *digits)) or not b.size or not a.size:
        return result
    # With weights this far apart, offsets agree only if every digit does. At the last index every
    # digit is at its highest, so any carry shows there.
    apart = from_leaves([(extent, 1 << 64 * n) for n, (extent, _) in enumerate(digits)])
    if compose_leaves(apart, b)(b.size - 1) == apart(b(b.size - 1)):
        return result
    if b.size <= _MOST_INDICES_TRIED and all(result(i) == a(b(i)) for i in range(b.size)):
        return result
    raise CompileError(
        f"cannot compose {a} with {b}: the steps of the second carry across a mode of the first, "
        "so no such layout gives a(b(i)). Tile each mode on its own, with a tuple of tilers"
    )


def _digits(layout: Layout) -> list[Leaf]:
    """The merged leaves. The last keeps counting past its extent, so it stays even if that is 1."""
    *inner, (extent, stride) = layout.leaves or ((1, 0),)
    return _merge([*inner, (2 if is_constant(extent, 1) else extent, stride)])


def compose_leaves(a: Layout, b: Layout) -> Layout:
    """Compose `a` with each leaf of `b` on its own, and nest the results as `b` is nested."""
    digits = _digits(a)

    def compose(part: Layout) -> Layout:
        if isinstance(part.shape, tuple):
            return join(map(compose, part))
        return _walk(digits, part.shape, part.stride)

    try:
        return compose(b)
    except CompileError as reason:
        raise CompileError(f"cannot compose {a} with {b}: {reason.message}") from None


def _walk(digits: list[Leaf], count: Integer, step: Integer) -> Layout:
    """The offsets of the indices 0, step, 2 * step, ... (`count` of them), as a layout."""
    if is_constant(step, 0):
        return Layout(count, 0)
    taken: list[Leaf] = []
    for extent, stride in digits[:-1]:
        known = isinstance(extent, int) and isinstance(step, int)
        if not known or (isinstance(count, RuntimeInteger) and step < extent):
            raise CompileError(
                "whether the modes divide is known only at run time. "
                "Tile each mode on its own, with a tuple of tilers"
            )
        if step > extent > 0 and step % extent:
            raise CompileError(f"a step of {step} is no multiple of the extent {extent}")
        steps_inside = ceil_div(extent, abs(step) or 1)
        if steps_inside != 1 and not is_constant(count, 1):
            used = min(steps_inside, count)
            if used and count % used:
                raise CompileError(
                    f"{count} steps are no multiple of the {used} that fit in the extent {extent}"
                )
            taken.append((used, multiply(step, stride)))
            count //= used or 1
        step = ceil_div(abs(step), extent or 1) * (-1 if step < 0 else 1)
    if not taken or not is_constant(count, 1):
        taken.append((count, multiply(step, digits[-1][1])))
    return from_leaves(taken)


@remembered
def complement(layout: Layout, bound: Nested = None) -> Layout:
    """Where to put copies of `layout` so that they fill its gaps and reach `bound`, in order.

    `bound` is a size or a shape, by default the layout's cosize. The last copy may overhang.
    """
    leaves = list(filter(plain(layout, "complement")).leaves)
    bound = layout.cosize if bound is None else as_nested(bound, "the bound of a complement")
    if len(leaves) > 1:
        if any(isinstance(stride, RuntimeInteger) for _, stride in leaves):
            raise CompileError(f"cannot order the run-time strides of {layout} to complement it")
        leaves.sort(key=lambda leaf: leaf[1])
    gaps: list[Leaf] = []
    covered = 1
    for extent, stride in leaves:
        if equals(stride, 0):
            continue
        if isinstance(covered, int) and isinstance(stride, int) and stride < covered:
            raise CompileError(
                f"{layout} has no complement: its stride {stride} is less than {covered}, "
                "the span of its smaller strides, so its modes overlap, interleave or run backwards"
            )
        if equals(extent, 0):
            raise CompileError(f"{layout} is empty, so no number of copies fills anything")
        gaps.append((stride // covered, covered))
        covered = multiply(extent, stride)
    copies, left = 1, covered
    *inner, last = nested.flatten(bound) or (1,)
    for extent in inner:
        copies, left = multiply(copies, ceil_div(extent, left)), ceil_div(left, extent)
    return from_leaves(_merge([*gaps, (multiply(copies, ceil_div(last, left)), covered)]))


def by_stride(layout: Layout) -> list[tuple[Integer, int, Integer]]:
    """Each coalesced leaf of static stride as (extent, stride, weight in the index), by stride."""
    leaves = _merge(layout.leaves)
    weights = running_products(tuple(extent for extent, _ in leaves))
    known = [(*leaf, w) for leaf, w in zip(leaves, weights, strict=True) if is_static(leaf[1])]
    return sorted(known, key=lambda leaf: leaf[1])


@remembered
def right_inverse(layout: Layout) -> Layout:
    """The indices at which `layout` gives 0, 1, 2, ..., as far as the first gap."""
    inverse: list[Leaf] = []
    reached = 1
    for extent, stride, weight in by_stride(plain(layout, "right_inverse")):
        if is_constant(reached, stride):
            inverse.append((extent, weight))
            reached = multiply(extent, stride)
    return from_leaves(_merge(inverse))


def left_inverse(layout: Layout) -> Layout:
    """A layout that maps each offset of `layout` back to its index. Elsewhere it means nothing."""
    strides = [stride for _, stride in _merge(plain(layout, "left_inverse").leaves)]
    if not all(is_static(stride) and stride >= 0 for stride in strides):
        raise CompileError(f"left_inverse needs static strides of 0 or more, unlike {layout}")
    inverse: list[Leaf] = []
    below, weight_below, last_extent = 1, 0, 1
    for extent, stride, weight in by_stride(layout):
        last_extent = extent
        if stride == 0:
            continue
        if stride % below:
            raise CompileError(
                f"{layout} has no left inverse: its stride {stride} is no multiple of {below}"
            )
        inverse.append((stride // below, weight_below))
        below, weight_below = stride, weight
    return from_leaves(_merge([*inverse, (last_extent, weight_below)]))
