"""Copying what the engine does into a log. The engine calls `record` before each instruction.

The program is not changed, so nothing that it computes, counts or schedules can be.
"""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from gpusim.engine import rows
from gpusim.engine.state import (
    ARITHMETIC,
    CHUNK_BYTES,
    NOTHING,
    Code,
    Engine,
    read_address,
    warp_lanes,
    words_at,
    write_address,
)
from gpusim.native.jit import as_int, compiled, count_bits, emitted, entry_point, lowest_bit
from gpusim.native.structs import Struct, Table, address_of, struct_at
from gpusim.trace.log import MOST_BYTES, ROW, Log

SKIPPED = -1
RECORDING, FULL, STARVED = range(3)


class Row(Struct):
    mask: int
    block: Annotated[int, np.uint32]
    warp: Annotated[int, np.uint32]
    pc: Annotated[int, np.uint32]
    start: Annotated[int, np.uint32]


class Capture(Struct):
    engine: Engine
    reads: NDArray[np.int64]  # by pc: how many operands to keep, or SKIPPED
    blocks: NDArray[np.int64]  # to record, in order
    block_count: int
    block: int  # the last one seen, and whether it is among them
    wanted: int
    state: int
    rows: Table[Row]
    row_count: int
    row_limit: int
    words: int  # an address
    line_count: int
    line_limit: int
    pending: int  # the first row whose instruction has not finished
    paused_pc: int  # arithmetic that is disguised, so that the engine stops before it; or 0
    # In a replay, results come from `supply`. Each thread reads on from a cursor in each queue.
    queues: NDArray[np.int64]  # by pc: from 1, or 0
    supply: NDArray[np.uint32]
    cursors: NDArray[np.int64]
    ends: NDArray[np.int64]
    threads: int


_capture_at = struct_at(Capture)


@emitted
def _keep(builder: Any, destination: Any, source: Any, lanes: Any) -> None:
    rows.store_active(rows.load_chunk(builder, source), destination, lanes)


@compiled
def _is_wanted(capture: Capture, block: int) -> bool:
    low, high = 0, capture.block_count
    while low < high:
        middle = low + high >> 1
        if capture.blocks[middle] < block:
            low = middle + 1
        else:
            high = middle
    return low < capture.block_count and as_int(capture.blocks[low]) == block


@compiled
def _copy(capture: Capture, row: Row, first: int, count: int) -> None:
    """Keep some of a row's lines. Its operands come first, and then its results."""
    engine = capture.engine
    code, reads, parts = engine.code[row.pc], capture.reads[row.pc], engine.warp_size >> 5
    for line in range(first, first + count):
        for part in range(parts):
            chunk = as_int(row.warp) * parts + part
            if line < reads:
                source = read_address(engine, code, line, chunk)
            else:
                source = write_address(engine, code, line - reads, chunk)
            place = (as_int(row.start) + line) * parts + part
            _keep(capture.words + CHUNK_BYTES * place, source, row.mask >> 32 * part)


@compiled
def _supply(capture: Capture, code: Code, queue: int) -> bool:
    """Set the results from the recorded ones. False if a thread has none left."""
    engine = capture.engine
    chunks = engine.chunks
    while chunks:
        chunk = lowest_bit(chunks)
        chunks &= chunks - 1
        lanes = as_int(engine.mask[chunk])
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            at = queue * capture.threads + 32 * chunk + lane
            if capture.cursors[at] + code.write_count > capture.ends[at]:
                return False
            for word in range(code.write_count):
                results = words_at(write_address(engine, code, word, chunk))
                results[lane] = capture.supply[capture.cursors[at]]
                capture.cursors[at] += 1
    return True


@compiled
def _open_rows(capture: Capture, code: Code) -> int:
    engine = capture.engine
    reads, warps, queue = capture.reads[engine.pc], engine.warps, capture.queues[engine.pc]
    lines, count = reads + code.write_count, count_bits(warps)
    if capture.row_count + count > capture.row_limit:
        return FULL
    if capture.line_count + count * lines > capture.line_limit:
        return FULL
    if queue and not _supply(capture, code, queue - 1):
        return STARVED
    while warps:
        row, warp = capture.rows[capture.row_count], lowest_bit(warps)
        warps &= warps - 1
        row.mask = warp_lanes(engine, engine.mask, warp)
        row.block, row.warp, row.pc, row.start = capture.block, warp, engine.pc, capture.line_count
        capture.row_count += 1
        capture.line_count += lines
        _copy(capture, row, 0, reads)
    return RECORDING


@entry_point("the recorder", "trace/capture.py", "engine/state.py", "engine/rows.py")
def record(address: int) -> int:
    capture = _capture_at(address)
    engine = capture.engine
    while capture.pending < capture.row_count:
        row = capture.rows[capture.pending]
        _copy(capture, row, capture.reads[row.pc], engine.code[row.pc].write_count)
        capture.pending += 1
    if capture.paused_pc:
        engine.code[capture.paused_pc].kind, capture.paused_pc = ARITHMETIC, 0
    if engine.slots[engine.slot].block != capture.block:
        capture.block = engine.slots[engine.slot].block
        capture.wanted = _is_wanted(capture, capture.block)
    if not capture.wanted:
        return 0
    code = engine.code[engine.pc]
    if capture.reads[engine.pc] != SKIPPED:
        capture.state = _open_rows(capture, code)
        if capture.state != RECORDING:
            engine.record_entry = engine.pause_at = 0
            return 0
    if code.kind == ARITHMETIC and engine.code[engine.pc + 1].kind == ARITHMETIC:
        capture.paused_pc = engine.pc + 1
        engine.code[capture.paused_pc].kind = NOTHING
    return 0


class Recorder:
    """Keeps up to `limit` warp instructions of `blocks`, and `reads[pc]` of their operands."""

    def __init__(
        self, engine: Engine, reads: list[int], blocks: NDArray[np.int64], limit: int
    ) -> None:
        lines = min(limit * 8, MOST_BYTES // (4 * engine.warp_size))
        self._rows = Table(Row, limit)
        self._words = np.zeros((lines, engine.warp_size), np.uint32)  # untouched pages are free
        self.capture = Capture(
            engine=engine,
            reads=np.array(reads, np.int64),
            queues=np.zeros(len(reads), np.int64),
            blocks=blocks,
            block_count=len(blocks),
            block=-1,
            rows=self._rows,
            row_limit=limit,
            words=address_of(self._words),
            line_limit=lines,
        )
        engine.record_entry, engine.recorder = record.address, self.capture.address

    @property
    def stopped(self) -> bool:
        return self.capture.state != RECORDING

    def supply(self, queues: list[int], words: list[NDArray[np.uint32]], threads: int) -> None:
        """`words` has the results for each thread of the first queue, then of the next."""
        capture, lengths = self.capture, np.array(list(map(len, words)), np.int64)
        capture.queues, capture.threads = np.array(queues, np.int64), threads
        capture.supply, capture.ends = np.concatenate(words), lengths.cumsum()
        capture.cursors = capture.ends - lengths

    def keep_fault(self) -> None:
        """Keep the instruction at which the engine stopped, though it is one that is skipped."""
        capture, engine = self.capture, self.capture.engine
        if not self.stopped and capture.reads[engine.pc] == SKIPPED:
            capture.reads[engine.pc] = 0
            record(capture.address)

    def finish(self) -> tuple[Log, int]:
        """The log, and how many of its rows were executed. A fault leaves the last ones undone."""
        capture, rows = self.capture, self._rows.rows
        capture.engine.record_entry = 0
        self._words.resize((capture.line_count, self._words.shape[1]), refcheck=False)
        return Log(rows[: capture.row_count].view(ROW).copy(), self._words), capture.pending
