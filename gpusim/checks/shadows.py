"""The undefined bits of each register and of a block's memory, and where they arose.

An *origin* packs an instruction (or, past those, an undefined operand), a thread, and the byte of
memory or the lane that it read.
"""

from __future__ import annotations

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from gpusim.checks import rules
from gpusim.checks.reports import ADDRESS, CONDITION, FAULT
from gpusim.checks.subject import Subject
from gpusim.engine.state import CHUNK, MOST_READS, MOST_WRITES, Engine, Int32
from gpusim.ir import ops
from gpusim.ir.types import BOOL, word_count
from gpusim.lower.program import ALLOCATION_SHIFT, LOCAL, Instruction, Operand, Program
from gpusim.native.jit import as_int, inlined
from gpusim.native.structs import Struct, Table

DEFINED = -1  # in place of a row; below it are the undefined operands
_CHECKS = {"assertion": CONDITION, "out-of-bounds": ADDRESS}
WORD = 0xFFFFFFFF
_THREAD_SHIFT, _PC_SHIFT = 30, 40


class Flow(Struct):
    """An instruction's operands as rows, and for arithmetic its rule and types."""

    reads: Annotated[NDArray[np.int32], MOST_READS]
    writes: Annotated[NDArray[np.int32], MOST_WRITES]
    read_count: Int32
    rule: Int32  # for a branch or a check, the reason for which an undefined operand is reported
    words: Annotated[NDArray[np.int32], 3]  # of each operand
    bits: Int32  # of the first operand
    is_signed: Int32
    result: int  # a mask of its bits


class Shadows(Struct):
    """Each array has a part for each resident block."""

    engine: Engine
    flows: Table[Flow]
    instructions: int
    rows: int
    threads: int  # in whole warps
    lanes: NDArray[np.uint32]  # by row: a mask of the threads that have undefined bits
    bits: NDArray[np.uint32]  # by row and thread, for those threads alone
    origins: NDArray[np.int64]
    blocks: NDArray[np.int64]  # by slot: the block, plus 1, that these describe:
    memory_words: int  # shared, then local
    local_start: int
    defined: NDArray[np.uint32]  # the bits of each word
    written: NDArray[np.int64]  # the origin of the rest; 0 if nothing undefined was stored there
    # A shuffle's results, before they replace its operands
    staged_bits: Annotated[NDArray[np.int64], 64]
    staged_origins: Annotated[NDArray[np.int64], 64]


def _row(operand: Operand) -> int:
    if operand.kind == "undefined":
        return DEFINED - 1 - operand.index
    return operand.index if operand.kind == "register" else DEFINED


def _padded(numbers: list[int], length: int, filler: int) -> list[int]:
    return numbers + [filler] * (length - len(numbers))


def _flow(each: Instruction) -> tuple[object, ...]:
    reads = _padded(list(map(_row, each.reads)), MOST_READS, DEFINED)
    operands = (reads, _padded(list(each.writes), MOST_WRITES, 0), len(each.reads))
    if each.op not in ops.ARITHMETIC:
        reason = _CHECKS.get(each.detail.kind, FAULT) if each.op == "check" else CONDITION
        return (*operands, reason, 0, 0, 0, 0)
    first, result = each.types[0], each.types[-1]
    words = _padded(list(map(word_count, each.types[:-1])), 3, 0)
    mask = 1 if result == BOOL else -1 if result.itemsize == 8 else (1 << 8 * result.itemsize) - 1
    bits = 1 if first == BOOL else 8 * first.itemsize
    return (*operands, rules.rule_of(each), words, bits, first.kind == "i", mask)


def _flows(program: Program) -> Table[Flow]:
    if "flows" not in program.derived:
        program.derived["flows"] = Table(Flow, len(program.instructions))
        program.derived["flows"].rows[:] = list(map(_flow, program.instructions))
    flows: Table[Flow] = program.derived["flows"]
    return flows


def make_shadows(subject: Subject, engine: Engine) -> Shadows:
    program, threads = subject.program, subject.warps * subject.machine.warp_size
    rows, local_start = subject.resident * program.rows, -(-program.shared_bytes // 4)
    memory_words = local_start + -(-program.local_bytes * subject.threads // 4)
    return Shadows(
        engine=engine,
        flows=_flows(program),
        instructions=len(program.instructions),
        rows=program.rows,
        threads=threads,
        lanes=np.zeros(rows * CHUNK, np.uint32),
        bits=np.empty(rows * threads, np.uint32),
        origins=np.empty(rows * threads, np.int64),
        blocks=np.zeros(subject.resident, np.int64),
        memory_words=memory_words,
        local_start=local_start,
        defined=np.empty(subject.resident * memory_words, np.uint32),
        written=np.empty(subject.resident * memory_words, np.int64),
    )


@inlined
def make_origin(pc: int, thread: int, source: int) -> int:
    return pc + 1 << _PC_SHIFT | thread << _THREAD_SHIFT | source


@inlined
def split_origin(origin: int) -> tuple[int, int, int]:
    thread = (origin & (1 << _PC_SHIFT) - 1) >> _THREAD_SHIFT
    return (origin >> _PC_SHIFT) - 1, thread, origin & (1 << _THREAD_SHIFT) - 1


@inlined
def _slot_row(shadows: Shadows, row: int) -> int:
    return shadows.engine.slot * shadows.rows + row


@inlined
def lanes_of(shadows: Shadows, row: int, chunk: int) -> int:
    """Those of a chunk in which the row has undefined bits."""
    if row < 0:
        return 0 if row == DEFINED else WORD
    return as_int(shadows.lanes[CHUNK * _slot_row(shadows, row) + chunk])


@inlined
def read(shadows: Shadows, row: int, thread: int) -> tuple[int, int]:
    """A register's undefined bits, and their origin or 0."""
    if not lanes_of(shadows, row, thread >> 5) >> (thread & 31) & 1:
        return 0, 0
    if row < 0:
        return WORD, make_origin(shadows.instructions + DEFINED - 1 - row, thread, 0)
    at = _slot_row(shadows, row) * shadows.threads + thread
    return as_int(shadows.bits[at]), as_int(shadows.origins[at])


@inlined
def define(shadows: Shadows, row: int, chunk: int, lanes: int) -> None:
    shadows.lanes[CHUNK * _slot_row(shadows, row) + chunk] &= ~lanes


@inlined
def write(shadows: Shadows, row: int, thread: int, bits: int, origin: int) -> None:
    if not bits & WORD:
        define(shadows, row, thread >> 5, 1 << (thread & 31))
        return
    shadows.lanes[CHUNK * _slot_row(shadows, row) + (thread >> 5)] |= 1 << (thread & 31)
    at = _slot_row(shadows, row) * shadows.threads + thread
    shadows.bits[at], shadows.origins[at] = bits, origin


@inlined
def enter_block(shadows: Shadows) -> None:
    """A new block's memory is unwritten. Its registers are written before they are read."""
    slot = shadows.engine.slot
    if shadows.blocks[slot] != shadows.engine.slots[slot].block + 1:
        shadows.blocks[slot] = shadows.engine.slots[slot].block + 1
        for word in range(slot * shadows.memory_words, (slot + 1) * shadows.memory_words):
            shadows.defined[word] = shadows.written[word] = 0


@inlined
def word_at(shadows: Shadows, address: int) -> int:
    """The index of a word of shared or local memory."""
    start = shadows.local_start if address >> ALLOCATION_SHIFT == LOCAL else 0
    return shadows.engine.slot * shadows.memory_words + start + ((address & WORD) >> 2)
