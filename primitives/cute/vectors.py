"""Which elements of two layouts can move together as one vector."""

from __future__ import annotations

from gpusim.layout import AnyLayout, Layout, SwizzledLayout, is_static
from gpusim.layout.nested import running_products
from gpusim.layout.strided import Leaf
from primitives.cute.algebra import by_stride, coalesce, right_inverse
from primitives.cute.memo import remembered
from primitives.cute.modes import ceil_div, from_leaves, layout_of, unswizzled


def max_common_vector(src: object, dst: object) -> int:
    """The length of the run from offset 0 that is contiguous, in the same order, in both.

    Takes layouts or tensors. Tensors of different types have none: 0.
    """
    if len({view.dtype for view in (src, dst) if hasattr(view, "dtype")}) > 1:
        return 0
    run = _common_run(unswizzled(src), unswizzled(dst))
    swizzles = [getattr(layout_of(view), "swizzle", None) for view in (src, dst)]
    if swizzles[0] == swizzles[1]:
        return run
    return min([run, *(1 << int(swizzle.base) for swizzle in swizzles if swizzle)])


def _common_run(src: Layout, dst: Layout) -> int:
    """Walk the indices of `dst`'s offsets 0, 1, 2, ... for as long as `src` gives the same."""
    leaves = coalesce(src).leaves
    weights = running_products(tuple(extent for extent, _ in leaves))
    run = 1
    for count, step in right_inverse(dst).leaves:
        for (extent, stride), weight in zip(leaves, weights, strict=True):
            if not is_static((count, step, extent, weight)):
                return run
            if count == 1 or step >= weight * extent:
                continue
            if not is_static(stride) or step % weight or step // weight * stride != run:
                return run
            used = int(min(count, ceil_div(extent, step // weight)))
            run *= used
            if count % used:
                return run
            count, step = count // used, step * used
        if count > 1:
            break
    return run


@remembered
def first_vector(layout: AnyLayout, length: int) -> Layout | None:
    """The indices of the offsets 0 to `length - 1`, if `layout` consists of such vectors.

    It does if some leaves together step through exactly one vector, and every other leaf steps
    by whole vectors. Strides known only at run time are trusted: the access checks its alignment.
    """
    if isinstance(layout, SwizzledLayout):
        if layout.swizzle.bits and length > 1 << layout.swizzle.base:
            return None
        layout = layout.layout
    inside: list[Leaf] = []
    reached = 1
    for extent, stride, weight in by_stride(layout):
        if stride % length == 0:
            continue
        if stride != reached or not isinstance(extent, int):
            return None
        used = min(extent, length // reached)
        if not used or extent % used:
            return None
        inside.append((int(used), weight))
        reached *= int(used)
    return coalesce(from_leaves(inside)) if reached == length else None


def common_vector(src: AnyLayout, dst: AnyLayout, length: int) -> Layout | None:
    """`first_vector`, if it is the same in both layouts."""
    vector = first_vector(src, length)
    return vector if vector == first_vector(dst, length) else None
