"""Recognising a warp's pattern of addresses.

Kernels repeat a few patterns endlessly, at different bases. A pattern's cost, extent and alignment
are worked out once, so that a repeat needs one SIMD comparison and a few scalar tests.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gpusim.engine import costs, rows
from gpusim.engine.state import (
    CHUNK,
    GLOBAL_SPACE,
    SHARED_SPACE,
    Code,
    Engine,
    Pattern,
    read_address,
    read_word,
)
from gpusim.ir import meanings
from gpusim.ir.types import I64, U32
from gpusim.native.jit import compiled, emitted, inlined, lowest_bit
from gpusim.native.lanes import Lanes

PATTERN_BITS = 9
_MIXERS = np.random.RandomState(0).randint(0, 2**31, CHUNK).astype(U32) * 2 + 1


def _chunk_of(builder: Any, offsets: Any, part: Any) -> Any:
    return builder.add(offsets, builder.mul(part, part.type(8 * CHUNK)))


@emitted
def _subtract(
    builder: Any, offsets: Any, part: Any, low: Any, high: Any, shift: Any, base: Any, lanes: Any
) -> None:
    """Store one chunk's addresses less `base`, and zero for the inactive lanes."""
    low_words = rows.load_chunk(builder, low) + rows.splat(builder, shift, U32)
    addresses = meanings.pack(low_words, rows.load_chunk(builder, high)).view(I64)
    active: Any = Lanes.from_bits(builder, lanes, CHUNK)
    relative: Any = np.where(active, addresses - rows.splat(builder, base, I64), 0)
    relative.store(_chunk_of(builder, offsets, part))


@emitted
def _differences(builder: Any, offsets: Any, others: Any, part: Any) -> Any:
    ours, theirs = (
        Lanes.load(builder, _chunk_of(builder, array, part), I64, CHUNK)
        for array in (offsets, others)
    )
    return (ours != theirs).to_bits()


@emitted
def _mix(builder: Any, offsets: Any, part: Any) -> Any:
    words = Lanes.load(builder, _chunk_of(builder, offsets, part), I64, CHUNK).astype(U32)
    return builder.zext((words * _MIXERS).sum(), part.type)


@inlined
def find_offsets(engine: Engine, code: Code, first_chunk: int, lanes: int) -> int:
    """Return the first active lane's address, and leave the others' distances in the engine."""
    thread = CHUNK * first_chunk + lowest_bit(lanes)
    low = read_word(engine, code, 0, thread) + code.narrow_offset & 0xFFFFFFFF
    base = low | read_word(engine, code, 1, thread) << 32
    for part in range(engine.warp_size >> 5):
        low_words = read_address(engine, code, 0, first_chunk + part)
        high_words = read_address(engine, code, 1, first_chunk + part)
        active = lanes >> CHUNK * part
        _subtract(engine.offsets, part, low_words, high_words, code.narrow_offset, base, active)
    return base + code.offset


@inlined
def _matches(engine: Engine, pattern: Pattern, key: int, lanes: int) -> bool:
    if pattern.key != key or pattern.lanes != lanes:
        return False
    if _differences(engine.offsets, pattern.offsets, 0):
        return False
    return engine.warp_size == CHUNK or not _differences(engine.offsets, pattern.offsets, 1)


@compiled
def _learn(engine: Engine, code: Code, pattern: Pattern, start: int) -> None:
    lowest = highest = stray_bits = gaps = 0
    first = lowest_bit(pattern.lanes)
    for lane in range(engine.warp_size):
        pattern.offsets[lane] = offset = engine.offsets[lane]
        lowest, highest, stray_bits = min(lowest, offset), max(highest, offset), stray_bits | offset
        gaps |= (offset - (lane - first) * code.size) & -(pattern.lanes >> lane & 1)
    pattern.lowest, pattern.highest, pattern.stray_bits = lowest, highest, stray_bits
    pattern.contiguous = gaps == 0
    if (start | stray_bits) & code.alignment - 1:
        return  # a fault, which has no cost
    if code.space == GLOBAL_SPACE:
        costs.count_sectors(engine, code, pattern, start)
    elif code.space == SHARED_SPACE:
        costs.count_wavefronts(engine, code, pattern, start)
    else:
        costs.count_local_wavefronts(engine, code, pattern)


@inlined
def recognise(engine: Engine, code: Code, lanes: int, base: int) -> Pattern:
    """The pattern of the engine's offsets from `base`."""
    # Moving a shared access by whole words only renames the banks.
    start = base & ((1 << engine.line_shift) - 1 if code.space == GLOBAL_SPACE else 3)
    key = code.costing << 8 | start
    pattern = engine.patterns[code.pattern]
    if _matches(engine, pattern, key, lanes):
        return pattern
    mixed = _mix(engine.offsets, 0) + 3 * _mix(engine.offsets, 1) + (key << 32) + 5 * lanes
    code.pattern = mixed * 0x1E3779B97F4A7C15 >> 64 - PATTERN_BITS & (1 << PATTERN_BITS) - 1
    pattern = engine.patterns[code.pattern]
    if not _matches(engine, pattern, key, lanes):
        pattern.key, pattern.lanes, pattern.serial = key, lanes, pattern.serial + 1
        _learn(engine, code, pattern, start)
    return pattern
