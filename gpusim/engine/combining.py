"""Instructions that combine the words of a warp's 32 lanes, or count over the whole block."""

from __future__ import annotations

from gpusim.engine import rows
from gpusim.engine.state import (
    BITS_AND,
    BITS_OR,
    BITS_XOR,
    COUNT,
    GREATEST,
    LEAST,
    MATCH,
    ROLL_CALL,
    SUM,
    Code,
    Engine,
    read_address,
    words_at,
    write_address,
)
from gpusim.native.jit import as_int, compiled, inlined, lowest_bit

COMBINATIONS = {
    "count": COUNT,
    "match": MATCH,
    "roll_call": ROLL_CALL,
    "add": SUM,
    "min": LEAST,
    "max": GREATEST,
    "and": BITS_AND,
    "or": BITS_OR,
    "xor": BITS_XOR,
}


@inlined
def _join(mode: int, total: int, word: int) -> int:
    if mode == LEAST:
        return min(total, word)
    if mode == GREATEST:
        return max(total, word)
    if mode == BITS_AND:
        return total & word
    if mode == BITS_OR:
        return total | word
    return total ^ word if mode == BITS_XOR else total + word


@inlined
def _for_lane(mode: int, values: int, lane: int, members: int) -> int:
    words = words_at(values)
    total = 0xFFFFFFFF if mode in (LEAST, BITS_AND) else 0
    while members:
        other = lowest_bit(members)
        word = as_int(words[other])
        total = _join(mode, total, (word == words[lane]) << other if mode == MATCH else word)
        members &= members - 1
    return total


@inlined
def _call_roll(engine: Engine, chunk: int, masks: int) -> int:
    """The lanes that come here after an earlier vote has missed them."""
    slot, active = engine.slots[engine.slot], as_int(engine.mask[chunk])
    since = (slot.block + 1 << 32) + slot.barriers
    if slot.missed_since != since:
        slot.missed_since = since
        rows.fill(slot.missed, 0, -1)
    late, rest = slot.missed[chunk] & active, active if active != 0xFFFFFFFF else 0
    while rest:
        slot.missed[chunk] |= words_at(masks)[lowest_bit(rest)] & ~active
        rest &= rest - 1
    return as_int(late)


@compiled
def combine(engine: Engine, code: Code) -> None:
    """The engine's `taken` has the active threads whose word is not zero."""
    chunks, count = engine.chunks, rows.count_lanes(engine.taken)
    while chunks:
        chunk = lowest_bit(chunks)
        chunks &= chunks - 1
        active, row = as_int(engine.mask[chunk]), write_address(engine, code, 0, chunk)
        if code.mode == COUNT:
            rows.fill(row, count, active)
            continue
        values, masks = read_address(engine, code, 0, chunk), read_address(engine, code, 1, chunk)
        if code.mode == ROLL_CALL:
            rows.fill(row, _call_roll(engine, chunk, masks), active)
            continue
        rest, members, total = active, -1, 0
        while rest:
            lane = lowest_bit(rest)
            rest &= rest - 1
            if code.mode == MATCH or words_at(masks)[lane] & active != members:
                members = words_at(masks)[lane] & active
                total = _for_lane(code.mode, values, lane, members)
            engine.words[lane] = total
        rows.store_words(row, engine.words, active)
