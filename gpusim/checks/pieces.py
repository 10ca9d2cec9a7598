"""The watched access in pieces: bytes that lie in one word of memory and one lane's register."""

from __future__ import annotations

from gpusim.engine.state import LOAD_MATRIX, STORE_MATRIX, Code, Engine
from gpusim.engine.transfers import matrix_position
from gpusim.native.jit import as_int, inlined, lowest_bit


@inlined
def is_matrix(code: Code) -> bool:
    return LOAD_MATRIX <= code.mode <= STORE_MATRIX


@inlined
def holders(engine: Engine, code: Code) -> int:
    """The lanes whose registers take part."""
    return 0xFFFFFFFF if is_matrix(code) else engine.access_lanes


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
