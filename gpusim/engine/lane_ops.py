"""Instructions that read other lanes of the warp: shuffles and votes."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpusim.engine import combining, rows
from gpusim.engine.state import (
    ALL,
    ANY,
    CHUNK,
    DOWN,
    INDEX,
    PERMUTE,
    UP,
    XOR,
    Code,
    Engine,
    read_address,
    warp_lanes,
    words_at,
    write_address,
)
from gpusim.ir import meanings
from gpusim.ir.types import I32
from gpusim.native.jit import as_int, compiled, emitted, inlined, lowest_bit
from gpusim.native.lanes import I64, Lanes

SHUFFLE_MODES = {"index": INDEX, "up": UP, "down": DOWN, "xor": XOR}


@emitted
def _gather_chunk(builder: Any, engine_words: Any, part: Any, values: Any, lanes: Any) -> None:
    """Stage one chunk's values, with zero for the inactive lanes."""
    active: Any = Lanes.from_bits(builder, lanes, CHUNK)
    staged: Any = np.where(active, rows.load_chunk(builder, values), 0)  # type: ignore[call-overload]
    staged.store(builder.add(engine_words, builder.mul(part, I64(4 * CHUNK))))


@emitted
def _find_sources(
    builder: Any, sources: Any, mode: Any, first: Any, warp_size: Any, operands: Any, widths: Any
) -> None:
    lane = rows.splat(builder, first, I32) + np.arange(CHUNK, dtype=I32)
    last = rows.splat(builder, warp_size, I32) - 1
    operand = rows.load_chunk(builder, operands).view(I32) & last
    width = rows.load_chunk(builder, widths).view(I32)
    for name, number in SHUFFLE_MODES.items():
        with builder.if_then(builder.icmp_signed("==", mode, I64(number))):
            (meanings.shuffle_source(name, lane, operand, width) & last).store(sources)


@emitted
def _pick(builder: Any, row: Any, lanes: Any, staged: Any, sources: Any) -> None:
    indices = rows.load_chunk(builder, sources)
    words = builder.inttoptr(staged, indices.value.type.element.as_pointer())
    picked = indices.value
    for lane in range(CHUNK):
        word = builder.load(builder.gep(words, [indices.lane(lane)]))
        picked = builder.insert_element(picked, word, I64(lane))
    rows.store_active(Lanes(builder, picked, indices.dtype), row, lanes)


@inlined
def find_sources(engine: Engine, code: Code, chunk: int) -> None:
    """Leave in the engine's `sources` the lane that each of a chunk's lanes reads in a shuffle."""
    operands, widths = read_address(engine, code, 1, chunk), read_address(engine, code, 2, chunk)
    first = CHUNK * chunk & engine.warp_size - 1
    _find_sources(engine.sources, code.mode, first, engine.warp_size, operands, widths)


@compiled
def _permute(engine: Engine, code: Code, chunk: int, lanes: int) -> None:
    result = words_at(write_address(engine, code, 0, chunk))
    sources = words_at(read_address(engine, code, 1, chunk))
    fallback = words_at(read_address(engine, code, 2, chunk))
    rest = as_int(engine.mask[chunk])
    while rest:
        lane = lowest_bit(rest)
        source = as_int(sources[lane])
        valid = source < engine.warp_size and lanes >> source & 1
        result[lane] = engine.words[source] if valid else fallback[lane]
        rest &= rest - 1


@compiled
def shuffle(engine: Engine, code: Code) -> None:
    parts, warps = engine.warp_size >> 5, engine.warps
    while warps:
        warp = lowest_bit(warps)
        warps &= warps - 1
        for part in range(parts):
            chunk = warp * parts + part
            _gather_chunk(
                engine.words, part, read_address(engine, code, 0, chunk), engine.mask[chunk]
            )
        for part in range(parts):
            chunk = warp * parts + part
            if code.mode == PERMUTE:
                _permute(engine, code, chunk, warp_lanes(engine, engine.mask, warp))
                continue
            find_sources(engine, code, chunk)
            row = write_address(engine, code, 0, chunk)
            _pick(row, engine.mask[chunk], engine.words, engine.sources)


@compiled
def find_true(engine: Engine, code: Code) -> int:
    """Leave in `taken` the active lanes whose first operand is true, and return their chunks."""
    rows.fill(engine.taken, 0, -1)
    found, chunks = 0, engine.chunks
    while chunks:
        chunk = lowest_bit(chunks)
        lanes = rows.nonzero(read_address(engine, code, 0, chunk)) & engine.mask[chunk]
        engine.taken[chunk] = lanes
        found |= as_int(lanes != 0) << chunk
        chunks &= chunks - 1
    return found


@compiled
def vote(engine: Engine, code: Code) -> None:
    find_true(engine, code)
    if code.mode > ALL:
        combining.combine(engine, code)
        return
    chunks = engine.chunks
    while chunks:
        chunk = lowest_bit(chunks)
        chunks &= chunks - 1
        warp = chunk >> (engine.warp_size >> 6)
        result = warp_lanes(engine, engine.taken, warp)
        if code.mode == ANY:
            result = as_int(result != 0)
        elif code.mode == ALL:
            result = as_int(result == warp_lanes(engine, engine.mask, warp))
        for word in range(code.write_count):
            row = write_address(engine, code, word, chunk)
            rows.fill(row, result >> 32 * word, engine.mask[chunk])
