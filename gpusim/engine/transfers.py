"""Moving a warp's data. Each lane's is at `host` plus its entry in the engine's offsets."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from gpusim.engine import rows
from gpusim.engine.arithmetic import atomic_update
from gpusim.engine.state import (
    CHUNK,
    COMPARE_SWAP,
    EXCHANGE,
    LOAD_MATRIX,
    OBSERVE,
    UPDATE,
    Code,
    Engine,
    bytes_at,
    halves_at,
    read_address,
    read_word,
    words_at,
    write_address,
)
from gpusim.ir.types import U32, UNSIGNED
from gpusim.native.jit import as_int, compiled, emitted, inlined, location, lowest_bit, prefetch
from gpusim.native.lanes import I64, Lanes

GUARD, DATA = 2, 3  # operands, after the address's two words
_FULL = 0xFFFFFFFF


def _for_each_size(builder: Any, size: Any, emit: Callable[[Any, int], None]) -> None:
    """Emit the code for each size of access: a word or part of one, and their number."""
    for each in (1, 2, 4, 8, 16):
        with builder.if_then(builder.icmp_signed("==", size, I64(each))):
            emit(UNSIGNED[min(each, 4)], max(each // 4, 1))


def _each_lane(builder: Any, lanes: Any, offsets: Any, emit: Callable[[Any, Any], None]) -> None:
    """Emit `emit(lane, offset)` for the active lanes, lowest first. A full chunk needs no loop."""
    table = builder.inttoptr(offsets, I64.as_pointer())
    with builder.if_else(builder.icmp_signed("==", lanes, I64(_FULL))) as (full, partial):
        with full:
            for lane in map(I64, range(CHUNK)):
                emit(lane, builder.load(builder.gep(table, [lane])))
        with partial, rows.each_bit(builder, lanes) as lane:
            emit(lane, builder.load(builder.gep(table, [lane])))


def _lane_by_lane(loading: bool) -> Callable[..., int]:
    """Copies each active lane's bytes between memory and a place where they lie side by side."""

    def copy(builder: Any, size: Any, staged: Any, host: Any, offsets: Any, lanes: Any) -> None:
        def emit(dtype: Any, words: int) -> None:
            def one(lane: Any, offset: Any) -> None:
                place = builder.add(staged, builder.mul(lane, I64(dtype.itemsize * words)))
                memory = builder.add(host, offset)
                source, target = (memory, place) if loading else (place, memory)
                Lanes.load(builder, source, dtype, words).store(target)

            _each_lane(builder, lanes, offsets, one)

        _for_each_size(builder, size, emit)

    return emitted(copy)


_collect, _scatter = _lane_by_lane(loading=True), _lane_by_lane(loading=False)


@emitted
def _to_rows(
    builder: Any, size: Any, memory: Any, lanes: Any, a: Any, b: Any, c: Any, d: Any
) -> None:
    """Deal the lanes' adjacent bytes out to a row for each word."""

    def emit(dtype: Any, words: int) -> None:
        data = Lanes.load(builder, memory, dtype, CHUNK * words).astype(U32)
        for word, row in enumerate((a, b, c, d)[:words]):
            rows.store_active(data.take(list(range(word, len(data), words))), row, lanes)

    _for_each_size(builder, size, emit)


@emitted
def _from_rows(builder: Any, size: Any, memory: Any, a: Any, b: Any, c: Any, d: Any) -> None:
    def emit(dtype: Any, words: int) -> None:
        parts = [rows.load_chunk(builder, row) for row in (a, b, c, d)[:words]]
        while len(parts) > 1:
            both = list(range(2 * len(parts[0])))
            parts = [parts[i].take(both, parts[i + 1]) for i in range(0, len(parts), 2)]
        order = [word * CHUNK + lane for lane in range(CHUNK) for word in range(words)]
        parts[0].take(order).astype(dtype).store(memory)

    _for_each_size(builder, size, emit)


@inlined
def peek(address: int, size: int) -> int:
    """Up to a word."""
    if size >= 4:
        return as_int(words_at(address)[0])
    return as_int(halves_at(address)[0] if size == 2 else bytes_at(address)[0])


@inlined
def _poke(address: int, size: int, word: int) -> None:
    if size >= 4:
        words_at(address)[0] = word
    elif size == 2:
        halves_at(address)[0] = word
    else:
        bytes_at(address)[0] = word


@inlined
def load(
    engine: Engine, code: Code, chunk: int, first: int, lanes: int, host: int, contiguous: int
) -> None:
    """One chunk, whose first lane is the warp's lane `first`."""
    source = host + engine.offsets[first]
    prefetch(source + CHUNK * code.size)  # a tile's next row is far, but the next tile's is here
    prefetch(source + CHUNK * code.size + 64)
    if not (contiguous and lanes == _FULL):
        source = location(engine.staged)
        _collect(code.size, source, host, location(engine.offsets) + 8 * first, lanes)
    a, b = write_address(engine, code, 0, chunk), write_address(engine, code, 1, chunk)
    c, d = write_address(engine, code, 2, chunk), write_address(engine, code, 3, chunk)
    _to_rows(code.size, source, lanes, a, b, c, d)


@inlined
def store(
    engine: Engine, code: Code, chunk: int, first: int, lanes: int, host: int, contiguous: int
) -> None:
    """As `load`. Where lanes collide, the highest wins."""
    direct = contiguous and lanes == _FULL
    target = host + engine.offsets[first] if direct else location(engine.staged)
    a, b = read_address(engine, code, DATA, chunk), read_address(engine, code, DATA + 1, chunk)
    c, d = read_address(engine, code, DATA + 2, chunk), read_address(engine, code, DATA + 3, chunk)
    _from_rows(code.size, target, a, b, c, d)
    if not direct:
        _scatter(code.size, target, host, location(engine.offsets) + 8 * first, lanes)


@inlined
def _operand(engine: Engine, code: Code, position: int, thread: int) -> int:
    """The bits of an atomic's first or second operand."""
    if code.size < 8:
        return read_word(engine, code, DATA + position, thread)
    at = DATA + 2 * position
    return read_word(engine, code, at, thread) | read_word(engine, code, at + 1, thread) << 32


@compiled
def atomic(engine: Engine, code: Code, first_chunk: int, lanes: int, host: int) -> None:
    """The lanes take turns, lowest first."""
    size, engine.access_refused = code.size, 0
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        address, thread = host + engine.offsets[lane], CHUNK * first_chunk + lane
        new = old = peek(address, size) | (peek(address + 4, 4) << 32 if size == 8 else 0)
        if code.mode != OBSERVE:
            operand = _operand(engine, code, 0, thread)
            if code.mode == UPDATE:
                new = atomic_update(code.variant, old, operand)
            elif code.mode == EXCHANGE or (
                code.mode == COMPARE_SWAP and old == _operand(engine, code, 1, thread)
            ):
                new = operand
            else:
                engine.access_refused |= 1 << lane
        if new != old:
            engine.version += 1
            _poke(address, size, new)
            if size == 8:
                _poke(address + 4, 4, new >> 32)
        for word in range(code.write_count):
            words_at(write_address(engine, code, word, first_chunk))[lane] = old >> 32 * word


@inlined
def matrix_position(code: Code, element: int) -> tuple[int, int]:
    """The row and column of a matrix's element. Lane l holds elements 2l and 2l + 1."""
    return (element & 7, element >> 3) if code.variant else (element >> 3, element & 7)


@compiled
def matrices(engine: Engine, code: Code, chunk: int, host: int) -> None:
    """8x8 matrices of 16-bit elements: eight lanes address the rows, and each lane holds a pair."""
    for matrix in range(lowest_bit(~code.lanes) >> 3):
        if code.mode == LOAD_MATRIX:
            held = halves_at(write_address(engine, code, matrix, chunk))
        else:
            held = halves_at(read_address(engine, code, DATA + matrix, chunk))
        for element in range(64):
            row, column = matrix_position(code, element)
            memory = halves_at(host + engine.offsets[8 * matrix + row])
            if code.mode == LOAD_MATRIX:
                held[element] = memory[column]
            else:
                memory[column] = held[element]
