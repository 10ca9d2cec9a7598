"""The engine's state.

The engine runs one block at a time, and within it one *split*: all the threads, of any warp, that
are at the same instruction. A register is a row with a 32-bit word for each thread of the block.
Rows are processed in *chunks* of 32 threads, and a split's mask has one word for each chunk.
"""

from __future__ import annotations

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from gpusim.native.jit import as_int, inlined
from gpusim.native.structs import Struct, Table, array_at, struct_at

CHUNK, CHUNK_BYTES = 32, 128
MOST_WRITES, MOST_READS = 4, 7
MOST_WATCHERS = 4
MOST_LINES = 128  # that one access touches: a lane's bytes may straddle two

# Code.kind
ARITHMETIC, MEMORY, CHECK, JUMP, BRANCH, BARRIER, EXIT, SHUFFLE, VOTE = range(9)
CONVERGE, PRINT, NOTHING = range(9, 12)
# Code.mode, for each kind
LOAD, STORE, LOAD_MATRIX, STORE_MATRIX, UPDATE, EXCHANGE, COMPARE_SWAP, OBSERVE = range(8)
INDEX, UP, DOWN, XOR, PERMUTE = range(5)
BALLOT, ANY, ALL = range(3)
COUNT, MATCH, SUM, LEAST, GREATEST, BITS_AND, BITS_OR, BITS_XOR, ROLL_CALL = range(3, 12)
# Code.space
GLOBAL_SPACE, SHARED_SPACE, LOCAL_SPACE = range(3)
# Where an operand is: indices of Engine.bases
IN_REGISTERS, IN_TABLES = range(2)
# Split.state
READY, AT_BARRIER, SPINNING, HELD = range(4)
# Why the engine returns. From FAILED_CHECK on they are faults.
RUNNING, FINISHED, PAUSED, PRINTING, STALLED = range(5)
FAILED_CHECK, OUT_OF_BOUNDS, MISALIGNED, PARTIAL_WARP = range(5, 9)
DIVERGENT_BARRIER, DEADLOCK, STEP_LIMIT = range(9, 12)

Int32 = Annotated[int, np.int32]
Mask = Annotated[NDArray[np.uint32], 32]


class Code(Struct):
    """One instruction, and what it has counted."""

    kind: Int32
    variant: Int32  # of the arithmetic or atomic update; 1 for a transposed matrix
    run_length: Int32  # 0 unless a run starts here
    watchers: Int32  # a bit for each one that is called before this instruction
    access_watchers: Int32  # and at each warp's access
    mode: Int32
    writes: Annotated[NDArray[np.int32], MOST_WRITES]  # byte offsets of rows
    reads: Annotated[NDArray[np.int32], 3 * MOST_READS]  # each: base, offset, step between chunks
    write_count: Int32
    has_rare_path: Int32  # if so, `requests` and `cost` count the warps and lanes that take it
    targets: Annotated[NDArray[np.int32], 2]
    loops: int  # the bits of polling loops
    warps_run: int  # at the start of a run: how many warps and lanes have executed it
    lanes_run: int
    # Memory instructions
    space: Int32
    size: Int32
    alignment: Int32
    counted: Int32
    guarded: Int32
    crowds: Int32  # whether its events say how closely its lanes lie
    groups: Int32  # indices into Engine.lane_groups; `paired_groups` is 0 if there are none
    paired_groups: Int32
    pattern: Int32  # the one that it had last
    narrow_offset: Int32  # added to the address's low word alone
    thread_stride: Int32
    offset: int
    lanes: int  # those that give an address
    costing: int  # the same for instructions whose patterns cost the same
    requests: int
    cost: int  # sectors or wavefronts
    ideal: int


class Pattern(Struct):
    """A warp's addresses relative to its first active lane's, and all that follows from them."""

    key: int
    serial: int  # counts the patterns that this row has held
    lanes: int
    lowest: int
    highest: int
    stray_bits: int  # the union of the offsets' bits
    contiguous: int
    cost: int
    ideal: int
    event_cost: int
    line_count: int
    offsets: Annotated[NDArray[np.int64], 64]
    lines: Annotated[
        NDArray[np.int64], MOST_LINES
    ]  # event words, relative to the first lane's line


class Allocation(Struct):
    start: int
    end: int
    to_host: int  # added to an address


class Split(Struct):
    pc: Int32
    state: Int32
    loops: int  # the bit of the loop that it spins in
    mask: Mask


class Slot(Struct):
    """A resident block. Its rows, shared memory and splits lie at the slot's index."""

    occupied: int
    block: int
    splits: int
    steps: int
    barrier_pc: int  # of the barrier that threads wait at, or NO_PC
    bypassed: int  # others have gone past that barrier, and round a loop
    barriers: int  # how many have released their threads
    version_polled: int
    polls: int
    missed: Mask  # threads that a vote has named and gone on without
    missed_since: int  # the block and barrier that those belong to


NO_PC = 1 << 30


class Engine(Struct):
    # The running split
    pc: int
    mask: Mask
    chunks: int  # a bit for each chunk, and for each warp, that has an active lane
    warps: int
    active_lanes: int
    next_pc: int  # the lowest at which another split is ready
    bases: Annotated[NDArray[np.int64], 2]
    # The launch
    code: Table[Code]
    block_mask: Mask
    grid: Annotated[NDArray[np.int64], 3]
    blocks: int
    warp_size: int
    allocations: Table[Allocation]
    allocation_count: int
    arithmetic_entry: int
    memory_entry: int
    # The machine
    lane_groups: NDArray[np.int64]  # lists of masks, each ending with 0
    banks: int
    sector_shift: int
    line_shift: int
    # Resident blocks
    slots: Table[Slot]
    splits: Table[Split]
    storage: int  # the address of the slots' rows, shared memory and local memory
    slot_bytes: int
    shared_start: int
    local_start: int
    splits_per_slot: int
    resident: int
    slots_used: int
    slot: int  # the running block's, or the last one's
    in_turn: int
    next_block: int
    finished_blocks: int
    # Steps are warp instructions, counted or not
    steps: int
    pause_at: int
    turn_start: int
    quantum: int
    step_limit: int  # for a block
    last_finish: int
    patience: int  # steps in which no block finishes, before STALLED
    scouting: int  # return at the end of this turn
    version: int  # changes when memory may have
    turn_version: int
    idle_turns: int
    idle_steps: int
    # Events
    events: NDArray[np.int64]
    emitting: int
    event_count: int
    event_limit: int  # past this, a run might not fit
    # An entry point that is called with `recorder` before each instruction, or 0
    record_entry: int
    recorder: int
    # Watchers, and the access that they are told of
    watching: int  # a bit for each
    watcher_entries: Annotated[NDArray[np.int64], MOST_WATCHERS]
    watcher_states: Annotated[NDArray[np.int64], MOST_WATCHERS]
    access_lanes: int  # 0 before an instruction
    access_warp: int
    access_base: int  # the address to which the offsets of the instruction's pattern are added
    access_refused: int  # the lanes whose compare-and-swap stored nothing
    # A fault
    fault_thread: int
    fault_address: int
    # Scratch
    patterns: Table[Pattern]
    offsets: Annotated[NDArray[np.int64], 64]
    words: Annotated[NDArray[np.uint32], 64]
    sources: Annotated[NDArray[np.int32], 64]
    staged: Annotated[NDArray[np.uint32], 4 * CHUNK]
    taken: Mask
    scratch: NDArray[np.int64]


engine_at = struct_at(Engine)
bytes_at, halves_at, words_at = array_at(np.uint8), array_at(np.uint16), array_at(np.uint32)


@inlined
def read_address(engine: Engine, code: Code, operand: int, chunk: int) -> int:
    """Where an operand's words for this chunk are."""
    reads, at = code.reads, 3 * operand
    address: int = engine.bases[reads[at]] + reads[at + 1] + reads[at + 2] * chunk
    return address


@inlined
def write_address(engine: Engine, code: Code, result: int, chunk: int) -> int:
    address: int = engine.bases[IN_REGISTERS] + code.writes[result] + CHUNK_BYTES * chunk
    return address


@inlined
def read_word(engine: Engine, code: Code, operand: int, thread: int) -> int:
    return as_int(words_at(read_address(engine, code, operand, thread >> 5))[thread & 31])


@inlined
def warp_lanes(engine: Engine, mask: NDArray[np.uint32], warp: int) -> int:
    """A warp's part of a block's mask."""
    if engine.warp_size == CHUNK:
        return as_int(mask[warp])
    return as_int(mask[2 * warp]) | as_int(mask[2 * warp + 1]) << 32


@inlined
def emit(engine: Engine, word: int) -> None:
    if engine.emitting:
        engine.events[engine.event_count] = word
        engine.event_count += 1
