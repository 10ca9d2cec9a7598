"""Making tensors: in shared memory, in registers, and from the host's arrays."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from numpy.typing import NDArray

from gpusim.errors import CompileError
from gpusim.ir import types
from gpusim.ir.nodes import constant
from gpusim.ir.types import I32, U64
from gpusim.lang import promotion
from gpusim.lang.scalar import Scalar
from gpusim.lang.storage import Buffer, Registers, reserve
from gpusim.lang.tensor import Tensor, as_layout
from gpusim.lang.tracer import current
from gpusim.layout import AnyLayout, Layout, Swizzle, SwizzledLayout

_MOST_REGISTERS = 1024  # elements; a larger tensor lives in local memory

Arrange = Callable[[AnyLayout, Swizzle | None], tuple[AnyLayout, Swizzle | None]]

ARRANGING: ContextVar[Arrange | None] = ContextVar("arranging", default=None)
"""Given the layout and swizzle of each shared tensor, and returns those to use in their place."""


def _fixed_layout(shape_or_layout: Any, what: str) -> tuple[AnyLayout, int]:
    """The layout, and the elements that it needs."""
    layout = as_layout(shape_or_layout)
    leaves = (layout.layout if isinstance(layout, SwizzledLayout) else layout).leaves
    if isinstance(layout.cosize, Scalar) or isinstance(layout.size, Scalar):
        raise CompileError(
            f"the size of a {what} tensor must be a constant; "
            "annotate the argument that it comes from with gs.Const"
        )
    if any(stride < 0 for extent, stride in leaves if extent > 1):
        raise CompileError(
            f"the layout {layout} of a {what} tensor has a negative stride; slice it with ::-1"
        )
    return layout, int(layout.cosize)


def shared(shape_or_layout: Any, dtype: Any, *, swizzle: Swizzle | None = None) -> Tensor:
    """A tensor in the block's shared memory. Each call that is traced allocates a new one.

    A `swizzle` permutes the storage itself, so every view of it sees the same elements as without.
    """
    (layout, size), dtype = _fixed_layout(shape_or_layout, "shared"), promotion.as_dtype(dtype)
    if arrange := ARRANGING.get():
        layout, swizzle = arrange(layout, swizzle)
        size = int(layout.cosize)
    placed = layout
    if swizzle is not None:
        if not isinstance(swizzle, Swizzle):
            raise CompileError(f"swizzle takes a gs.Swizzle, not {promotion.describe(swizzle)}")
        if isinstance(layout, SwizzledLayout):
            raise CompileError(f"the layout {layout} has a swizzle already; give only one")
        placed = SwizzledLayout(swizzle, 0, layout)
    base = constant(I32, reserve("shared", int(placed.cosize) * dtype.itemsize))
    moves = swizzle if swizzle and swizzle.bits else None
    buffer = Buffer("", "shared", dtype, Layout(size), base, declared=placed, swizzle=moves)
    return Tensor.of(buffer, layout, dtype)


def registers(shape_or_layout: Any, dtype: Any) -> Tensor:
    """A tensor of each thread's own. As on a GPU, a run-time index moves it to local memory."""
    (layout, size), dtype = _fixed_layout(shape_or_layout, "register"), promotion.as_dtype(dtype)
    tracer = current()
    site = (tracer.stacks.site(), size, dtype)
    if site not in tracer.in_memory and size <= _MOST_REGISTERS:
        values = [Scalar(tracer.action("undefined", dtype=dtype))] * size
        return Tensor.of(Registers("", dtype, Layout(size), values, site), layout, dtype)
    before = tracer.reserved["local"]
    reserve("local", size * dtype.itemsize)
    # The block's copies of one tensor lie together, thread after thread.
    thread = Scalar(tracer.identity("identity", "thread", (0, tracer.threads - 1)))
    stride = tracer.reserved["local"] - before
    base = thread * stride + before * tracer.threads
    buffer = Buffer(
        "", "local", dtype, Layout(size), base.value, thread_stride=stride, thread_start=before
    )
    buffer.declared = layout
    return Tensor.of(buffer, layout, dtype)


def from_array(array: NDArray[Any], name: str, read_only: str) -> Tensor:
    """The launch fills in the array's address."""
    if fault := array_fault(array):
        raise CompileError(f"{name} {fault}")
    layout = Layout(array.shape, [stride // array.itemsize for stride in array.strides])
    base = current().parameter(U64, 0)
    buffer = Buffer(name, "global", array.dtype, layout, base, array, read_only)
    return Tensor.of(buffer, layout, array.dtype)


def captured(array: NDArray[Any], read_only: str) -> Tensor:
    """A table that a kernel reads with a run-time index, as it is now."""
    for buffer in current().buffers:
        if buffer.array is array and buffer.read_only:
            return Tensor.of(buffer, buffer.layout, buffer.dtype)
    return from_array(array.copy() if array.flags.writeable else array, "table", read_only)


def array_fault(array: NDArray[Any]) -> str | None:
    """Why an array cannot be a tensor, if it cannot."""
    if hasattr(array, "mask"):
        return "is a masked array, and a GPU has no masks; pass its .data or .filled()"
    if not array.dtype.isnative:
        return "is byte-swapped; convert it with a.astype(a.dtype.newbyteorder('='))"
    if array.dtype not in types.ALL:
        return f"holds {array.dtype}, which is not a type that a GPU computes with"
    steps = [
        stride for stride, extent in zip(array.strides, array.shape, strict=True) if extent > 1
    ]
    if any(step % array.itemsize for step in steps):
        return f"has strides {array.strides} that are not whole elements; pass a copy"
    return None
