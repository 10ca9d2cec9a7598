"""Taking the modes of a layout apart and putting them together again."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar, cast

from gpusim import Tensor
from gpusim.errors import CompileError
from gpusim.layout import AnyLayout, Layout, SwizzledLayout, is_static
from gpusim.layout.integers import Integer, equals
from gpusim.layout.nested import Nested, product, unflatten
from gpusim.layout.strided import Leaf
from primitives.cute.bounds import relayout_tensor

SomeLayout = TypeVar("SomeLayout", Layout, SwizzledLayout, AnyLayout)


def relayout[View](view: View, change: Callable[[Layout], Layout]) -> View:
    """`view` seen through `change` of its layout. A swizzle and a tensor's storage stay.

    A view is a layout, a swizzled layout, a tensor or an identity tensor, and keeps its kind.
    """
    if isinstance(view, Layout):
        return cast(View, change(view))
    if isinstance(view, SwizzledLayout):
        return cast(View, SwizzledLayout(view.swizzle, view.offset, change(view.layout)))
    if isinstance(view, Tensor):
        return cast(View, relayout_tensor(view, lambda layout: relayout(layout, change)))
    layout_of(view)
    return cast(View, cast(Any, view).relayout(change))


def layout_of(view: object) -> AnyLayout:
    """A tensor's layout, or the layout itself."""
    layout = view if isinstance(view, AnyLayout) else getattr(view, "layout", None)
    if not isinstance(layout, AnyLayout):
        raise CompileError(f"expected a layout or a tensor, not {view!r}")
    return layout


def unswizzled(view: object) -> Layout:
    """The shape and strides of a layout or tensor, under any swizzle."""
    layout = layout_of(view)
    return layout.layout if isinstance(layout, SwizzledLayout) else layout


def plain(layout: object, function: str) -> Layout:
    """`layout`, for a function that takes neither swizzles nor tensors."""
    if not isinstance(layout, Layout):
        raise CompileError(f"{function} takes a plain gs.Layout, not {layout!r}")
    return layout


def is_constant(value: Integer, number: int) -> bool:
    """Whether `value` is static and equals `number`."""
    return equals(value, number) and is_static(value)


def ceil_div(a: Integer, b: Integer) -> Integer:
    """`a / b`, rounded up."""
    if equals(b, 0):
        raise CompileError("cannot divide into parts of size 0")
    return a if is_constant(b, 1) else (a + (b - 1)) // b


def make_layout(*parts: Any) -> Layout:
    """A layout from a shape and optional stride, or one whose modes are the layouts given."""
    if parts and not isinstance(parts[0], Layout):
        return Layout(*parts)
    return join(plain(part, "make_layout") for part in parts)


def join(modes: Iterable[Layout]) -> Layout:
    """The layout that has these top-level modes."""
    modes = list(modes)
    return Layout([mode.shape for mode in modes], [mode.stride for mode in modes])


def from_leaves(leaves: Sequence[Leaf]) -> Layout:
    """A flat layout: `1:0` for no leaf, and a bare integer shape for one."""
    if len(leaves) > 1:
        return Layout(*zip(*leaves, strict=True))
    return Layout(*leaves[0]) if leaves else Layout(1, 0)


def padded(layout: Layout, rank: int) -> Layout:
    """`layout` with modes `1:0` added until it has `rank` of them."""
    return join([*layout, *[Layout(1, 0)] * (rank - layout.rank)])


def _shape(view: object, path: tuple[int, ...]) -> Nested:
    layout = Layout(view) if isinstance(view, (int, tuple)) else unswizzled(view)
    for mode in path:
        layout = layout[mode]
    return layout.shape


def size(view: object, *mode: int) -> Integer:
    """The number of coordinates of a shape, layout or tensor, or of one of its modes."""
    return product(_shape(view, mode))


def rank(view: object, *mode: int) -> int:
    """The number of top-level modes of a shape, layout or tensor, or of one of its modes."""
    return Layout(_shape(view, mode)).rank


def cosize(view: object) -> Integer:
    """The number of elements that a layout spans."""
    return layout_of(view).cosize


def depth(view: object) -> int:
    """How deeply a shape, layout or tensor is nested: 0 for a bare integer."""
    shape = _shape(view, ())
    return 1 + max(map(depth, shape), default=0) if isinstance(shape, tuple) else 0


def crd2idx(coord: Nested, shape: Nested, stride: Nested = None) -> Integer:
    """The offset of a coordinate; without `stride`, its linear index."""
    return Layout(shape, stride)(coord)


def idx2crd(index: Integer, shape: Nested) -> Nested:
    """The coordinate at a linear index, nested as `shape` is. Its last part never wraps."""
    layout = Layout(shape)
    *inner, (_, last) = layout.leaves
    digits = [index // weight % extent for extent, weight in inner]
    return unflatten([*digits, index // last], layout.shape)


def select[View](view: View, modes: Sequence[int]) -> View:
    """Only the given top-level modes, in the given order."""
    return relayout(view, lambda layout: join(layout[mode] for mode in modes))


def group_modes[View](view: View, begin: int, end: int) -> View:
    """Nest the modes from `begin` up to, but not including, `end` into one."""
    if not 0 <= begin < end <= rank(view):
        raise CompileError(
            f"cannot group modes {begin} to {end} of {layout_of(view)}: "
            f"they must satisfy 0 <= begin < end <= {rank(view)}"
        )

    def group(layout: Layout) -> Layout:
        modes = list(layout)
        return join([*modes[:begin], join(modes[begin:end]), *modes[end:]])

    return relayout(view, group)
