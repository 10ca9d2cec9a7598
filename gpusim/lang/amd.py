"""Instructions that only AMD's GPUs have, as CDNA 3 defines them."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from gpusim.errors import CompileError
from gpusim.ir.nodes import Value, constant
from gpusim.ir.types import I32, U32
from gpusim.lang import bits, promotion
from gpusim.lang.bounds import below
from gpusim.lang.ids import warp_size
from gpusim.lang.lanes import by_words
from gpusim.lang.scalar import Scalar
from gpusim.lang.slicing import as_index
from gpusim.lang.tensor import Tensor
from gpusim.lang.tracer import current, require_vendor

__all__ = [
    "ROW_BCAST15",
    "ROW_BCAST31",
    "ROW_HALF_MIRROR",
    "ROW_MIRROR",
    "WAVE_ROL",
    "WAVE_ROR",
    "WAVE_SHL",
    "WAVE_SHR",
    "buffer_load",
    "buffer_store",
    "dpp",
    "ds_bpermute",
    "ds_swizzle",
    "perm",
    "quad_perm",
    "row_newbcast",
    "row_ror",
    "row_shl",
    "row_shr",
]

WAVE_SHL, WAVE_ROL, WAVE_SHR, WAVE_ROR = 0x130, 0x134, 0x138, 0x13C
ROW_MIRROR, ROW_HALF_MIRROR, ROW_BCAST15, ROW_BCAST31 = 0x140, 0x141, 0x142, 0x143
_ROW = 16
_NO_LANE = -1


def _ranged(what: str, number: int, low: int, high: int) -> int:
    if not low <= operator.index(number) <= high:
        raise CompileError(f"{what} is from {low} to {high}, not {number}")
    return operator.index(number)


def quad_perm(*sources: int) -> int:
    """The DPP control by which each of four lanes reads the one of them that it is given."""
    _ranged("the number of a quad's sources", len(sources), 4, 4)
    return sum(_ranged("a lane of a quad", s, 0, 3) << 2 * i for i, s in enumerate(sources))


def _row_control(base: int, lowest: int) -> Callable[[int], int]:
    return lambda lanes: base + _ranged("a lane count within a row", lanes, lowest, _ROW - 1)


row_shl, row_shr, row_ror = (_row_control(base, 1) for base in (0x100, 0x110, 0x120))
row_newbcast = _row_control(0x150, 0)


def _in_quad(lane: int, selectors: int) -> int:
    return lane & ~3 | selectors >> 2 * (lane & 3) & 3


def _dpp_source(control: int, lane: int) -> int:
    row, position, count, last = lane & -_ROW, lane % _ROW, control % _ROW, warp_size() - 1
    if 0 <= control <= 0xFF:
        return _in_quad(lane, control)
    by_row = {
        0x100: lane + count if position + count < _ROW else _NO_LANE,
        0x110: lane - count if position >= count else _NO_LANE,
        0x120: row + (position - count) % _ROW,
    }
    if count and control - count in by_row:
        return by_row[control - count]
    sources = {
        WAVE_SHL: lane + 1 if lane < last else _NO_LANE,
        WAVE_ROL: lane + 1 & last,
        WAVE_SHR: lane - 1,
        WAVE_ROR: lane - 1 & last,
        ROW_MIRROR: lane ^ 15,
        ROW_HALF_MIRROR: lane ^ 7,
        ROW_BCAST15: row - 1 if row else lane,
        ROW_BCAST31: 31 if lane >= 32 else lane,
        0x150 + count: row + count,
    }
    if control not in sources:
        raise CompileError(f"{control:#x} is not a DPP control of this machine")
    return sources[control]


def _table(numbers: list[int]) -> Value:
    return current().identity("lane_table", tuple(numbers), (min(numbers), max(numbers)))


def dpp(
    old: Any,
    value: Any,
    control: int,
    row_mask: int = 0xF,
    bank_mask: int = 0xF,
    bound_ctrl: bool = False,
) -> Any:
    """The `value` of the lane that `control` names; the arguments are those of `update_dpp`.

    A lane outside `row_mask` or `bank_mask` keeps `old`. So does one whose source is missing or
    inactive, unless `bound_ctrl` gives it zero.
    """
    require_vendor("amd", "dpp")
    rows, banks = _ranged("row_mask", row_mask, 0, 15), _ranged("bank_mask", bank_mask, 0, 15)
    written = [rows >> lane // _ROW & banks >> lane // 4 % 4 & 1 for lane in range(warp_size())]
    sources = [_dpp_source(operator.index(control), lane) for lane in range(warp_size())]
    lanes = _table([source if w else _NO_LANE for source, w in zip(sources, written, strict=True)])
    tracer = current()

    def move(word: Value, fallback: Value) -> Value:
        if bound_ctrl:
            kept = tracer.view(_table([w - 1 for w in written]), U32)
            fallback = constant(U32, 0) if all(written) else tracer.compute("and", fallback, kept)
        return tracer.action("dpp", word, lanes, fallback, dtype=U32)

    return by_words(move, value, old)


def _swizzle_source(pattern: int, lane: int) -> int:
    half, own, mask = lane & -32, lane % 32, pattern & 31
    if pattern < 0x8000:
        return half + ((own & mask | pattern >> 5 & 31) ^ pattern >> 10 & 31)
    if pattern < 0xC000:
        return _in_quad(lane, pattern)
    if pattern < 0xE000:
        turn = (pattern >> 5 & 31) * (-1 if pattern & 0x400 else 1)
        return half + (own & mask | (own + turn) % 32 & ~mask)
    return half + (int(f"{own:05b}"[::-1], 2) >> mask.bit_count() | own & mask)


def _permute(value: Any, lanes: Value) -> Any:
    zero = constant(U32, 0)
    return by_words(lambda word: current().action("permute", word, lanes, zero, dtype=U32), value)


def ds_swizzle(value: Any, pattern: int) -> Any:
    """The `value` of the lane that the 16-bit `pattern` names; zero if that lane is inactive."""
    require_vendor("amd", "ds_swizzle")
    pattern = _ranged("a swizzle pattern", pattern, 0, 0xFFFF)
    return _permute(value, _table([_swizzle_source(pattern, lane) for lane in range(warp_size())]))


def ds_bpermute(address: Any, value: Any) -> Any:
    """The `value` of lane `address // 4`, wrapping in the wave; zero if that lane is inactive."""
    require_vendor("amd", "ds_bpermute")
    return _permute(value, (promotion.cast(as_index(address), I32) >> 2 & warp_size() - 1).value)


def perm(high: Any, low: Any, selector: Any) -> Any:
    """`v_perm_b32`. Each selector byte picks a byte (0-7), a sign (8-11), 0 (12) or 0xFF."""
    require_vendor("amd", "perm")
    return Scalar(current().compute("perm", *map(bits.word, (high, low, selector))))


def _pieces(name: str, t: Any, index: Any, n: int) -> list[tuple[Any, int, Any]]:
    """The start, length and condition of each access. The range is checked word by word."""
    require_vendor("amd", name)
    if not isinstance(t, Tensor) or t.space != "global" or t.ndim != 1:
        raise CompileError(f"{name} takes a global tensor of one dimension; view it with gs.Tensor")
    index = promotion.cast(as_index(index), t.index_type)
    unit = min(n, max(4 // t.dtype.itemsize, 1))

    def inside(start: Any, count: int) -> Any:
        return Scalar(below(start, t.size - count + 1))

    whole = inside(index, n)
    if unit == n or (isinstance(t.size, int) and t.size % n == 0):
        return [(0, n, whole)]  # an aligned vector cannot straddle the end
    words = [(at, unit, inside(index + at, unit) & ~whole) for at in range(0, n, unit)]
    return [(0, n, whole), *words]


def buffer_load(t: Any, index: Any, n: int = 1) -> tuple[Any, ...]:
    """As `t.load(index, n)`, but what lies outside `t` reads as zero."""
    (_, _, whole), *words = _pieces("buffer_load", t, index, n)
    index = promotion.cast(index, t.index_type)
    values = list(t.load(index, n, whole))
    for at, count, wanted in words:
        for position, value in enumerate(t.load(index + at, count, wanted), at):
            chosen = current().compute("select", whole.value, values[position].value, value.value)
            values[position] = Scalar(chosen)
    return tuple(values)


def buffer_store(t: Any, index: Any, values: Any) -> None:
    """As `t.store(index, values)`, but what lies outside `t` is dropped."""
    for at, count, wanted in _pieces("buffer_store", t, index, len(values)):
        t.store(promotion.cast(index, t.index_type) + at, tuple(values)[at : at + count], wanted)
