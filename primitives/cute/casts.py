"""Counting the same bytes in wider or narrower elements."""

from __future__ import annotations

from collections.abc import Callable

from gpusim.errors import CompileError
from gpusim.layout import Layout, Swizzle, SwizzledLayout, is_static
from gpusim.layout.integers import Integer, multiply
from gpusim.layout.nested import unflatten
from gpusim.layout.strided import Leaf
from primitives.cute.modes import SomeLayout, ceil_div, is_constant, plain


def _map_leaves(layout: Layout, change: Callable[[Integer, Integer], Leaf]) -> Layout:
    leaves = [change(*leaf) for leaf in layout.leaves]
    return Layout(*(unflatten([leaf[n] for leaf in leaves], layout.shape) for n in (0, 1)))


def _check_factor(factor: int) -> None:
    if not isinstance(factor, int) or factor < 1:
        raise CompileError(f"a cast's factor must be a positive constant, not {factor!r}")


def _rebased(layout: SwizzledLayout, factor: int, *, wider: bool) -> Swizzle:
    """The swizzle that moves the same bytes, when elements are `factor` times wider or narrower."""
    swizzle, bits = layout.swizzle, factor.bit_length() - 1
    base = swizzle.base - bits if wider else swizzle.base + bits
    if swizzle.bits and (factor != 1 << bits or base < 0):
        raise CompileError(
            f"cannot recast {layout} by {factor}: the swizzle keeps only runs of "
            f"{1 << swizzle.base} together, and the factor must be a power of two within that"
        )
    return Swizzle(swizzle.bits, max(base, 0), swizzle.shift)


def upcast(layout: SomeLayout, factor: int) -> SomeLayout:
    """`layout` in elements `factor` times as wide. A partly used wide element counts whole."""
    _check_factor(factor)
    if isinstance(layout, SwizzledLayout):
        if isinstance(layout.offset, int) and layout.offset % factor:
            raise CompileError(f"the offset of {layout} is no multiple of {factor}")
        swizzle = _rebased(layout, factor, wider=True)
        return SwizzledLayout(swizzle, layout.offset // factor, upcast(layout.layout, factor))

    def widen(extent: Integer, stride: Integer) -> Leaf:
        if not isinstance(stride, int) or stride % factor == 0:
            return extent, stride // factor
        if factor % stride or not is_static(stride):
            raise CompileError(
                f"cannot count {layout} in groups of {factor}: the stride {stride} is neither a "
                f"multiple nor a static divisor of {factor}"
            )
        return ceil_div(extent, factor // abs(stride)), 1 if stride > 0 else -1

    return _map_leaves(plain(layout, "upcast"), widen)


def downcast(layout: SomeLayout, factor: int) -> SomeLayout:
    """`layout` in elements `factor` times as narrow. Its leaf of stride 1 grows."""
    _check_factor(factor)
    if isinstance(layout, SwizzledLayout):
        swizzle = _rebased(layout, factor, wider=False)
        offset = multiply(layout.offset, factor)
        return SwizzledLayout(swizzle, offset, downcast(layout.layout, factor))
    if not any(_is_unit(stride) for _, stride in plain(layout, "downcast").leaves):
        raise CompileError(f"cannot split the elements of {layout}: it has no static stride 1")

    def narrow(extent: Integer, stride: Integer) -> Leaf:
        if _is_unit(stride):
            return multiply(extent, factor), stride
        return extent, multiply(stride, factor)

    return _map_leaves(layout, narrow)


def _is_unit(stride: Integer) -> bool:
    return is_constant(stride, 1) or is_constant(stride, -1)


def recast_layout(layout: SomeLayout, from_bits: int, to_bits: int) -> SomeLayout:
    """`layout`, which counts elements of `from_bits`, in elements of `to_bits`."""
    if min(from_bits, to_bits) < 1 or max(from_bits, to_bits) % min(from_bits, to_bits):
        raise CompileError(
            f"cannot recast {from_bits} bits as {to_bits}: one must divide the other"
        )
    if to_bits == from_bits:
        return layout
    if to_bits > from_bits:
        return upcast(layout, to_bits // from_bits)
    return downcast(layout, from_bits // to_bits)
