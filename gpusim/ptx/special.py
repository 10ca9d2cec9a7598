"""PTX's special registers."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from gpusim.ir.nodes import Value, constant
from gpusim.ir.types import I32, I64, U64
from gpusim.ptx.statements import Pointer

if TYPE_CHECKING:
    from gpusim.ptx.emitter import Emitter

_LARGEST_GRID = (2**31 - 1, 65535, 65535)
_TILE_BARRIERS = 5  # a word for each size of tile, from 64 to 1,024 threads
_TIMER_STEP = 32  # nanoseconds from one of a thread's readings to the next


def lane(e: Emitter) -> Value:
    return e.identity("lane", (0, min(e.regions.threads, 32) - 1))


def _lanes_below(e: Emitter, extra: int) -> Value:
    return e.op("add", e.op("shl", 1 + extra, lane(e)), -1)


def _timer(e: Emitter) -> Value:
    """Time never changes values, so this counts the thread's readings. A timeout still ends."""
    now = e.op("add", e.held(e.code.timer), _TIMER_STEP)
    e.write(e.code.timer, now)
    return now


def _reserved(e: Emitter, register: str) -> Value:
    return e.address_of(Pointer(e.code.linked.reserved(register), 0))


def _tile_scratch(e: Emitter) -> Value:
    """Tiles of several warps count on finding their barriers there at zero."""
    e.clear_at_start(e.code.linked.reserved("%reserved_smem_offset_1"), _TILE_BARRIERS)
    return _reserved(e, "%reserved_smem_offset_1")


def _along(name: str, axis: int) -> Callable[[Emitter], Value]:
    letter, most = "xyz"[axis], _LARGEST_GRID[axis]
    return {
        "tid": lambda e: e.identity(f"thread.{letter}", (0, e.shape.block[axis] - 1)),
        "ntid": lambda e: e.block_extent(axis),
        "ctaid": lambda e: e.identity(f"block.{letter}", (0, most - 1)),
        "nctaid": lambda e: e.identity(f"grid.{letter}", (1, most)),
    }[name]


_REGISTERS: dict[str, Callable[[Emitter], Value]] = {
    **{
        f"%{name}.{letter}": _along(name, axis)
        for name in ("tid", "ntid", "ctaid", "nctaid")
        for axis, letter in enumerate("xyz")
    },
    "%laneid": lane,
    "%warpid": lambda e: e.identity("warp", (0, (e.regions.threads - 1) // 32)),
    "%lanemask_eq": lambda e: e.op("shl", 1, lane(e)),
    "%lanemask_lt": lambda e: _lanes_below(e, 0),
    "%lanemask_le": lambda e: _lanes_below(e, 1),
    "%lanemask_ge": lambda e: e.op("shl", -1, lane(e)),
    "%lanemask_gt": lambda e: e.op("shl", -2, lane(e)),
    "%dynamic_smem_size": lambda e: constant(I32, e.shape.dynamic_bytes),
    "%total_smem_size": lambda e: constant(I32, e.regions.shared_bytes),
    "%envreg1": lambda e: e.op("high_half", e.view(_reserved(e, "%envreg1"), U64)),
    "%envreg2": lambda e: e.op("low_half", e.view(_reserved(e, "%envreg2"), U64)),
    "%reserved_smem_offset_1": _tile_scratch,
    "%globaltimer": _timer,
    "%globaltimer_lo": lambda e: e.convert(_timer(e), I32),
    "%globaltimer_hi": lambda e: e.convert(e.op("shr", _timer(e), constant(I64, 32)), I32),
}


def read(e: Emitter, name: str) -> Value:
    if name in _REGISTERS:
        return _REGISTERS[name](e)
    if name.startswith("%clock"):
        raise e.refuse(f"reads {name}, but time never changes values here; use the run's cycles")
    if "cluster" in name:
        raise e.refuse(f"reads {name}, but gpusim does not model clusters")
    raise e.refuse(f"reads {name}, which is neither declared nor a supported special register")
