"""Keeping the promises that a multiprocessor made in the last window, as it begins the next."""

from __future__ import annotations

from gpusim.engine import events
from gpusim.native.jit import compiled, inlined
from gpusim.timing.accesses import hold_back, request_at
from gpusim.timing.caches import replace_ready
from gpusim.timing.promises import later_known, promise_at
from gpusim.timing.routes import l1_set
from gpusim.timing.scoreboard import Board, await_operands, board_of
from gpusim.timing.state import (
    AWAITING,
    FENCE,
    FINISHED,
    LOAD,
    NONE,
    OWED_ROW,
    PROMISED,
    RUNNING,
    Chip,
    Warp,
)


@inlined
def _answer(chip: Chip, index: int) -> None:
    """Tell L1, and the access, when a request is complete."""
    request = request_at(chip, index)
    request.time = max(request.time, chip.start)
    if request.kind == LOAD:
        earlier = request.earlier
        if earlier >= PROMISED:
            earlier = int(request_at(chip, earlier - PROMISED).time)
        request.time = max(request.time, earlier)
        line, ready = events.line_number(request.word), int(request.time)
        replace_ready(chip.l1, chip.turn, l1_set(request.route), line, PROMISED + index, ready)
    access = promise_at(chip, request.promise)
    access.entry = max(access.entry, int(request.time) << chip.op_bits | access.op)


@inlined
def _known(chip: Chip, entry: int) -> int:
    return promise_at(chip, entry - PROMISED).entry if entry >= PROMISED else entry


@inlined
def _fill_in(board: Board, row: int, index: int, entry: int) -> None:
    board[row] = entry if board[row] == PROMISED + index else board[row]


@inlined
def _keep(chip: Chip, index: int) -> None:
    kept = promise_at(chip, index)
    warp, op, entry = chip.warps[kept.warp], chip.ops[kept.op], kept.entry
    if kept.other != NONE:
        entry = later_known(chip, _known(chip, entry), _known(chip, kept.other), kept.issued)
    else:
        warp.drained = max(warp.drained, entry >> chip.op_bits)
        if chip.in_order_accesses:
            entry = warp.drained << chip.op_bits | kept.op
    kept.entry, board = entry, board_of(chip, kept.warp)
    for row in range(OWED_ROW, chip.first_register_row):
        _fill_in(board, row, index, entry)
    _fill_in(board, op.writes[0], index, entry)
    _fill_in(board, op.writes[1], index, entry)
    for position in range(op.more_writes, op.late_reads):
        _fill_in(board, chip.more_rows[position], index, entry)


@inlined
def pass_fence(chip: Chip, warp: Warp, fence: int, time: int) -> int:
    """When a warp's accesses are complete, from `time` on."""
    warp.released = max(time, warp.drained)
    chip.ops[fence].held += warp.released - time
    return warp.released


@inlined
def _resume(chip: Chip, index: int) -> None:
    warp, place = chip.warps[index], chip.places[index // chip.block_warps]
    warp.unanswered = 0
    if warp.state == AWAITING:
        if chip.ops[warp.last].kind == FENCE:
            warp.time = pass_fence(chip, warp, warp.last, warp.time)
        warp.time = await_operands(chip, chip.ops[warp.op], board_of(chip, index), warp.time)
        warp.state, chip.wakes[index] = RUNNING, warp.time
        place.wake = min(place.wake, warp.time)
    elif warp.state == FINISHED and chip.waits_for_stores:
        place.drained = max(place.drained, warp.drained)
        place.wake = place.wake if place.alive else place.drained


@compiled
def take_answers(chip: Chip) -> None:
    unit = chip.multiprocessors[chip.turn]
    hold_back(chip)
    for index in range(unit.requests):
        _answer(chip, index)
    for index in range(unit.promises):
        _keep(chip, index)
    for index in range(unit.promises):
        warp = promise_at(chip, index).warp
        if chip.warps[warp].unanswered:
            _resume(chip, warp)
    unit.requests = unit.promises = 0
