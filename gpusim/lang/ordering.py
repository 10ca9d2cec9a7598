"""Barriers, fences and atomics. Each atomic but the store returns the element's old value."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from gpusim.errors import CompileError
from gpusim.ir import ops, types
from gpusim.ir.nodes import Value
from gpusim.lang import promotion
from gpusim.lang.scalar import Scalar
from gpusim.lang.tensor import Linear, Tensor
from gpusim.lang.tracer import current

_MOVED = tuple(t for t in types.ALL if t != types.BOOL)


def barrier() -> None:
    """Wait for every thread of the block that has not exited."""
    current().emit("barrier")


def sync_warp() -> None:
    """Order the memory accesses of the warp's lanes that are here together."""
    current().emit("sync_warp")


def fence() -> None:
    """Make every other thread see this one's earlier accesses before its later ones."""
    current().emit("fence")


def _atomic(mode: str, t: Any, index: Any, *operands: Any, negated: bool = False) -> Any:
    tensor = t.tensor if isinstance(t, Linear) else t
    if not isinstance(tensor, Tensor) or tensor.space == "register":
        shown = tensor.name if isinstance(tensor, Tensor) else promotion.describe(tensor)
        raise CompileError(f"an atomic needs a tensor in global or shared memory, not {shown}")
    dtype, allowed = tensor.dtype, ops.ATOMIC_UPDATES.get(mode, _MOVED)
    if dtype not in allowed:
        names = ", ".join(sorted(each.name for each in allowed))
        raise CompileError(f"{tensor.name} holds {dtype}, and an atomic {mode} takes {names}")
    if mode == "add" and dtype == types.F32 and tensor.space == "global":
        mode = "add_flushing"
    data = tuple(promotion.stored(operand, dtype, tensor.name) for operand in operands)
    data = (current().compute("neg", *data),) if negated else data
    results = () if mode == "store" else (Value(dtype),)
    t.place(index).emit("atomic", data, results, mode)
    return Scalar(results[0]) if results else None


def _update(mode: str) -> Callable[[Any, Any, Any], Any]:
    def update(t: Any, index: Any, value: Any) -> Any:
        return _atomic(mode, t, index, value)

    return update


atomic_add, atomic_min, atomic_max = _update("add"), _update("min"), _update("max")
atomic_and, atomic_or, atomic_xor = _update("and"), _update("or"), _update("xor")
atomic_exchange = _update("exchange")


def atomic_sub(t: Any, index: Any, value: Any) -> Any:
    return _atomic("add", t, index, value, negated=True)


def atomic_cas(t: Any, index: Any, expected: Any, value: Any) -> Any:
    """Store `value` if the element has the bits of `expected`."""
    return _atomic("cas", t, index, value, expected)


def atomic_load(t: Any, index: Any) -> Any:
    return _atomic("load", t, index)


def atomic_store(t: Any, index: Any, value: Any) -> None:
    _atomic("store", t, index, value)
