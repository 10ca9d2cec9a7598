"""Instructions that only NVIDIA's GPUs have."""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import Any

from gpusim.errors import CompileError
from gpusim.ir.details import Field
from gpusim.ir.nodes import TRUE, Value
from gpusim.ir.types import U32
from gpusim.lang import bits, promotion
from gpusim.lang.ids import lane_id
from gpusim.lang.scalar import Scalar
from gpusim.lang.storage import Place
from gpusim.lang.tensor import Tensor
from gpusim.lang.tracer import current, require_vendor

__all__ = ["cp_async", "cp_async_fence", "cp_async_wait", "ldmatrix", "prmt", "stmatrix"]


def prmt(low: Any, high: Any, selector: Any) -> Any:
    """As `gs.byte_perm`, and a nibble's top bit spreads the sign of the byte that it picks."""
    require_vendor("nvidia", "prmt")
    return Scalar(current().compute("prmt", *map(bits.word, (low, high, selector))))


def _in_space(t: Any, space: str, role: str) -> Tensor:
    if not isinstance(t, Tensor) or t.space != space:
        shown = f"the {t.space} tensor {t.name}" if isinstance(t, Tensor) else promotion.describe(t)
        raise CompileError(f"{role} must be a tensor in {space} memory, not {shown}")
    return t


def _matrix_row(name: str, t: Any, index: Any, matrices: int) -> Place:
    require_vendor("nvidia", name)
    tensor = _in_space(t, "shared", f"what {name} addresses")
    if matrices not in (1, 2, 4):
        raise CompileError(f"{name} moves 1, 2 or 4 matrices, not {matrices}")
    gives_address = matrices == 4 or lane_id() < 8 * matrices
    place = tensor.place(index, 16 // tensor.dtype.itemsize, gives_address)
    place.guard = TRUE
    return place


def ldmatrix(t: Any, index: Any, matrices: int = 4, transpose: bool = False) -> tuple[Any, ...]:
    """Load 8x8 matrices of 16-bit units. Lanes 8m to 8m+7 each index a 16-byte row of matrix m.

    Lane l gets 4 bytes of each matrix, as elements of the tensor: those at row l // 4 and columns
    2 * (l % 4) and the next, or with `transpose` at that column and those rows.
    """
    place = _matrix_row("ldmatrix", t, index, operator.index(matrices))
    words = [Value(U32) for _ in range(matrices)]
    if matrices * 4 < place.dtype.itemsize:
        raise CompileError(f"one matrix gives a lane 4 bytes, which is less than a {place.dtype}")
    place.emit("load_matrix", (), tuple(words), "transposed" if transpose else "")
    return tuple(map(Scalar, bits.regroup(words, place.dtype)))


def stmatrix(t: Any, index: Any, values: Any, transpose: bool = False) -> None:
    """The reverse of `ldmatrix`. `values` are 4, 8 or 16 bytes of elements."""
    tensor = _in_space(t, "shared", "what stmatrix addresses")
    elements = [promotion.stored(value, tensor.dtype, tensor.name) for value in values]
    size = len(elements) * tensor.dtype.itemsize
    if size % 4:
        raise CompileError(f"stmatrix takes 4 bytes of each matrix from a lane, not {size} in all")
    place = _matrix_row("stmatrix", t, index, size // 4)
    words = tuple(bits.regroup(elements, U32))
    place.emit("store_matrix", words, (), "transposed" if transpose else "")


def cp_async(dst: Any, dst_index: Any, src: Any, src_index: Any, n: int, where: Any = True) -> None:
    """Start copying `n` elements (4, 8 or 16 bytes) from global to shared memory.

    Where `where` is false the source is not read, and the destination is filled with zeros.
    """
    require_vendor("nvidia", "cp_async")
    dst = _in_space(dst, "shared", "the destination of cp_async")
    src = _in_space(src, "global", "the source of cp_async")
    if src.dtype != dst.dtype:
        raise CompileError(f"cp_async cannot convert {src.dtype} to {dst.dtype}")
    source, destination = src.place(src_index, n, where), dst.place(dst_index, n)
    if source.size not in (4, 8, 16):
        raise CompileError(f"cp_async moves 4, 8 or 16 bytes, not {source.size}")
    load, first = source.access("async", writes=False)
    store, second = destination.access("async", writes=True)

    def shifted(parts: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(
            replace(p, witness=p.witness + len(first)) if isinstance(p, Field) else p for p in parts
        )

    element = replace(
        store.element, tensor=shifted(store.element.tensor), index=shifted(store.element.index)
    )
    args = (source.address(), source.guard, destination.address())
    current().emit("copy_async", args, (), (load, replace(store, element=element)), first + second)


def cp_async_fence() -> None:
    """Close the group of this thread's copies that were started since the last fence."""
    require_vendor("nvidia", "cp_async_fence")
    current().emit("async_commit")


def cp_async_wait(pending: int = 0) -> None:
    """Wait until at most the `pending` newest of this thread's groups are unfinished."""
    require_vendor("nvidia", "cp_async_wait")
    if operator.index(pending) < 0:
        raise CompileError(f"cp_async_wait cannot leave {pending} groups pending")
    current().emit("async_wait", detail=operator.index(pending))
