"""Making, reinterpreting and filling tensors."""

from __future__ import annotations

from typing import Any

import gpusim as gs
from gpusim.errors import CompileError
from gpusim.lang.promotion import as_dtype
from gpusim.layout import AnyLayout, Layout, is_static
from gpusim.layout.integers import Integer
from gpusim.layout.nested import running_products, unflatten
from primitives.cute.algebra import composition
from primitives.cute.casts import recast_layout
from primitives.cute.modes import is_constant, join, unswizzled
from primitives.cute.vectors import first_vector

_MOST_UNROLLED = 256
_MOST_UNROLLED_ON_REGISTERS = 1024  # A larger tensor lives in local memory anyway.


def require_tensors(function: str, *tensors: object) -> None:
    for tensor in tensors:
        if not isinstance(tensor, gs.Tensor):
            raise CompileError(f"{function} works on tensors in a kernel, not on {tensor!r}")


def trips(count: Integer, *operands: object) -> Any:
    """`range(count)`, unrolled if it is short or indexes registers, which only constants can."""
    registers = any(getattr(operand, "space", None) == "register" for operand in operands)
    most = _MOST_UNROLLED_ON_REGISTERS if registers else _MOST_UNROLLED
    return gs.unroll(count) if isinstance(count, int) and count <= most else gs.loop(count)


def _packed_like(layout: Layout, leading: int) -> Layout:
    """`layout` without gaps: its first `leading` leaves fastest, then the others by stride."""
    leaves = layout.leaves
    if not all(isinstance(extent, int) for extent, _ in leaves):
        raise CompileError(f"registers cannot have the run-time shape of {layout}")

    def speed(leaf: int) -> tuple[int, int]:
        stride = leaves[leaf][1]
        return (0, 0) if leaf < leading else (1, abs(stride)) if is_static(stride) else (2, 0)

    order = sorted((n for n in range(len(leaves)) if not is_constant(leaves[n][1], 0)), key=speed)
    strides = dict(zip(order, running_products(tuple(leaves[n][0] for n in order)), strict=True))
    in_place = (strides.get(n, 0) for n in range(len(leaves)))
    return Layout(layout.shape, unflatten(in_place, layout.shape))


def _registers(like: Any, dtype: Any, leading: int) -> gs.Tensor:
    if dtype is None and not isinstance(like, gs.Tensor):
        raise CompileError(f"{like!r} has no element type; give the registers a dtype")
    layout = _packed_like(unswizzled(like), leading)
    return gs.registers(layout, like.dtype if dtype is None else dtype)


def make_tensor(tensor: gs.Tensor, layout: Any) -> gs.Tensor:
    """The storage of `tensor` through `layout`. A bare shape is column-major, as upstream."""
    return gs.Tensor(tensor, layout if isinstance(layout, AnyLayout) else Layout(layout))


def make_tensor_like(like: Any, dtype: Any = None) -> gs.Tensor:
    """Registers with the shape of `like` and its order of strides, so that copies vectorise."""
    return _registers(like, dtype, 0)


def make_fragment_like(like: Any, dtype: Any = None) -> gs.Tensor:
    """As `make_tensor_like`, but the first mode is contiguous, as an atom needs it."""
    return _registers(like, dtype, len(unswizzled(like)[0].leaves))


def recast(tensor: gs.Tensor, dtype: Any) -> gs.Tensor:
    """The same bytes as elements of `dtype`. The mode of stride 1 shrinks or grows."""
    require_tensors("recast", tensor)
    old, new = tensor.dtype.itemsize, as_dtype(dtype).itemsize
    merged = first_vector(tensor.layout, max(new // old, 1))
    if merged is None:
        raise CompileError(
            f"{tensor.name} cannot be recast to {as_dtype(dtype)} without touching other elements: "
            f"{tensor.layout} is not made of static runs of {new // old} adjacent ones"
        )
    view = gs.Tensor(tensor, recast_layout(tensor.layout, 8 * old, 8 * new), dtype=dtype)
    if not tensor.guards or not isinstance(tensor.size, int):
        return view
    # An overhanging tile's bounds carry over, judged at the last old element of each new one.
    pairs = composition(tensor, join([merged, _old_indices(unswizzled(tensor), unswizzled(view))]))
    lasts = pairs.slice((merged.size - 1, (None,) * view.ndim))
    return view.replaced(guards=lasts.guards + view.guards)


def _old_indices(old: Layout, new: Layout) -> Layout:
    """For each element of a recast layout, the linear index in `old` at which it starts."""
    shapes, strides = [], []
    for (before, weight), (after, _) in zip(Layout(old.shape).leaves, new.leaves, strict=True):
        grew = after > before
        shapes.append((after // before, before) if grew else after)
        strides.append((0, weight) if grew else weight * before // max(after, 1))
    modes = join(old).shape
    return Layout(unflatten(shapes, modes), unflatten(strides, modes))


@gs.device
def fill(tensor: gs.Tensor, value: Any) -> None:
    """Set every element to `value`."""
    require_tensors("fill", tensor)
    for i in trips(tensor.size, tensor):
        tensor.linear[i] = value


def clear(tensor: gs.Tensor) -> None:
    """Set every element to zero."""
    fill(tensor, 0)
