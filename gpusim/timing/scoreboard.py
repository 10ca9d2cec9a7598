"""A warp's scoreboard: for each row, when it is ready and the op to blame for the wait."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from gpusim.native.jit import compiled, inlined, location
from gpusim.native.structs import array_at
from gpusim.timing.promises import later
from gpusim.timing.state import COPIES_ROW, NEVER, NONE, OWED_ROW, PROMISED, Chip, Op

Board = NDArray[np.int64]

_board_at = array_at(np.int64)


@inlined
def board_of(chip: Chip, warp: int) -> Board:
    return _board_at(location(chip.scoreboards) + 8 * warp * chip.rows)


@inlined
def last_operand(chip: Chip, op: Op, board: Board) -> int:
    """The entry of the row that an op must wait for longest."""
    latest: int = max(board[op.reads[0]], board[op.reads[1]], board[op.reads[2]])
    for position in range(op.more_reads, op.more_writes):
        latest = max(latest, board[chip.more_rows[position]])
    return latest


@inlined
def await_operands(chip: Chip, op: Op, board: Board, time: int) -> int:
    """When the op's registers are ready, or NEVER if one is only promised.

    The wait is charged to the op that writes the last.
    """
    latest = last_operand(chip, op, board)
    if latest >= PROMISED:
        return NEVER
    ready = max(latest >> chip.op_bits, time)
    chip.ops[latest & (1 << chip.op_bits) - 1].awaited += ready - time
    return ready


@inlined
def pass_on_wait(chip: Chip, warp: int, number: int, cycle: int, entry: int) -> int:
    """A deferred op's result is as much later as the operands that it did not wait for."""
    op, board = chip.ops[number], board_of(chip, warp)
    latest = board[chip.more_rows[op.late_reads]]
    for position in range(op.late_reads + 1, op.more_end):
        latest = later(chip, warp, number, latest, board[chip.more_rows[position]], NONE)
    board[OWED_ROW] = later(chip, warp, number, board[OWED_ROW], latest, NONE)
    return later(chip, warp, number, entry, latest, cycle)


@inlined
def post_results(chip: Chip, op: Op, board: Board, entry: int) -> None:
    for position in range(op.more_writes, op.late_reads):
        board[chip.more_rows[position]] = entry
    board[op.writes[0]] = board[op.writes[1]] = entry


@compiled
def close_group(chip: Chip, board: Board) -> None:
    for row in range(chip.first_register_row - 1, COPIES_ROW, -1):
        board[row] = board[row - 1]
