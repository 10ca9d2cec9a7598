"""Divisions and roots with rare operands, for which a GPU calls a slower routine.

They are known by a result that is zero, subnormal or not finite. That misses a subnormal operand
whose result is normal.
"""

from __future__ import annotations

from typing import Any

from gpusim.engine import events, rows
from gpusim.engine.state import CHUNK, Code, Engine, emit, warp_lanes, write_address
from gpusim.ir.types import U32
from gpusim.native.jit import compiled, count_bits, emitted, lowest_bit

_SINGLE_EXPONENT, _DOUBLE_EXPONENT = 0x7F80_0000, 0x7FF0_0000  # in the high word


@emitted
def _extreme(builder: Any, address: Any, field: Any) -> Any:
    """A bit for each of 32 words whose bits in `field` are all the same."""
    mask = rows.splat(builder, field, U32)
    bits: Any = rows.load_chunk(builder, address) & mask
    return ((bits == 0) | (bits == mask)).to_bits()


@compiled
def note_rare_results(engine: Engine, code: Code, pc: int) -> None:
    high, warps = code.write_count - 1, engine.warps
    field = _DOUBLE_EXPONENT if high else _SINGLE_EXPONENT
    while warps:
        warp, rare = lowest_bit(warps), 0
        warps &= warps - 1
        for part in range(engine.warp_size >> 5):
            chunk = warp * (engine.warp_size >> 5) + part
            rare |= _extreme(write_address(engine, code, high, chunk), field) << CHUNK * part
        rare &= warp_lanes(engine, engine.mask, warp)
        code.requests += rare != 0
        code.cost += count_bits(rare)
        emit(engine, events.access_header(warp, 0, rare != 0, pc))
