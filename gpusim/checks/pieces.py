"""The watched access in pieces: bytes that lie in one word of memory and one lane's register."""

from __future__ import annotations

from gpusim.checks.subject import Step
from gpusim.engine.state import LOAD_MATRIX, STORE_MATRIX, Code, Engine, read_word
from gpusim.engine.transfers import DATA, matrix_position, peek
from gpusim.lower.program import ALLOCATION_SHIFT
from gpusim.native.jit import as_int, compiled, inlined, lowest_bit


@inlined
def is_matrix(code: Code) -> bool:
    return LOAD_MATRIX <= code.mode <= STORE_MATRIX


@inlined
def holders(engine: Engine, code: Code) -> int:
    """The lanes whose registers take part."""
    return 0xFFFFFFFF if is_matrix(code) else engine.access_lanes


@inlined
def members(engine: Engine, step: Step, thread: int, lanes: int) -> int:
    """Those of `lanes` that take part with the thread in a shuffle or sync_warp."""
    if step.mask_operand < 0:
        return lanes
    named = read_word(engine, engine.code[engine.pc], step.mask_operand, thread)
    return lanes & (named | 1 << (thread & 31))


@inlined
def sizes(code: Code) -> tuple[int, int]:
    """The bytes of a piece, and of all of a lane's pieces."""
    if is_matrix(code):
        return 2 if code.variant else 4, lowest_bit(~code.lanes) >> 1
    return min(as_int(code.size), 4), as_int(code.size)


@inlined
def address(engine: Engine, code: Code, lane: int, byte: int) -> int:
    """Of the piece that starts at this byte of a lane's registers."""
    if is_matrix(code):
        row, column = matrix_position(code, 2 * lane + (byte >> 1 & 1))
        lane, byte = 8 * (byte >> 2) + row, 2 * column
    return engine.access_base + as_int(engine.patterns[code.pattern].offsets[lane]) + byte


@inlined
def stored(engine: Engine, code: Code, lane: int, byte: int, size: int) -> int:
    """The value of that piece, in a store."""
    word = read_word(engine, code, DATA + (byte >> 2), engine.access_warp * engine.warp_size + lane)
    return word >> 8 * (byte & 3) & (1 << 8 * size) - 1


@inlined
def _on_host(engine: Engine, code: Code, lane: int) -> int:
    start = address(engine, code, lane, 0)
    return start + engine.allocations[start >> ALLOCATION_SHIFT].to_host


@compiled
def overwrites(engine: Engine, code: Code) -> bool:
    """Whether a plain store is about to change what memory holds."""
    lanes, (size, total) = engine.access_lanes, sizes(code)
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        for word in range(total + 3 >> 2):
            old = peek(_on_host(engine, code, lane) + 4 * word, size)
            if old != stored(engine, code, lane, 4 * word, size):
                return True
    return False


@compiled
def disagree(engine: Engine, code: Code) -> bool:
    """Whether two lanes of a plain store may give one byte different values."""
    rest, (size, total) = engine.access_lanes, sizes(code)
    offsets = engine.patterns[code.pattern].offsets
    while rest:
        lane, same = lowest_bit(rest), 0
        for other in range(engine.warp_size):
            same |= as_int(offsets[other] == offsets[lane]) << other
        same, rest = same & rest, rest & ~same
        while same:
            other = lowest_bit(same)
            same &= same - 1
            for word in range(total + 3 >> 2):
                ours = stored(engine, code, lane, 4 * word, size)
                if ours != stored(engine, code, other, 4 * word, size):
                    return True
    return code.alignment < total  # lanes could then overlap in part
