"""The parts of a machine, one for each table of its file. Times are in core clock cycles."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

from gpusim.machines.schema import (
    Flag,
    Rule,
    Section,
    Text,
    list_of,
    number,
    one_of,
    require,
    whole,
)

Cycles = Annotated[int, whole(0, 100_000)]
Latency = Annotated[int, whole(1, 100_000)]
Duration = Annotated[float, number(0, 100_000)]
Rate = Annotated[float, number(0.01, 1_000_000)]
Ways = Annotated[int, whole(1, 64)]
Count = Annotated[int, whole(0, 64)]

_SPANS = tuple(1 << bits for bits in range(8, 17))

Groups = tuple[tuple[int, ...], ...]
GroupSpec = Annotated[
    int | Groups,
    Rule(
        "a number of consecutive lanes (a power of two up to 64), or a list of lists of lanes",
        lambda value: (
            one_of(1, 2, 4, 8, 16, 32, 64).accepts(value)
            or (list_of(list_of(whole(0, 63))).accepts(value) and all(value))
        ),
    ),
]


@dataclass(frozen=True)
class Limits(Section):
    """The most that one launch may ask for."""

    threads_per_block: Annotated[int, whole(1, 1024)]
    block: Annotated[tuple[int, int, int], list_of(whole(1, 1024), 3)]
    grid: Annotated[tuple[int, int, int], list_of(whole(1, 2**31 - 1), 3)]
    shared_bytes_per_block: Annotated[int, whole(0, 1 << 20)]
    local_bytes_per_thread: Annotated[int, whole(0, 1 << 20)]
    registers_per_thread: Annotated[int, whole(1, 1024)]


@dataclass(frozen=True)
class Multiprocessor(Section):
    """What the blocks on one SM or CU share."""

    schedulers: Annotated[int, whole(1, 8)]
    issue_interval: Annotated[int, whole(1, 64)]  # between two instructions of one warp
    warps: Annotated[int, whole(1, 128)]
    blocks: Annotated[int, whole(1, 64)]
    barriers: Annotated[int, whole(1, 64)]  # each block of several warps takes one
    registers: Annotated[int, whole(1, 1 << 20)]
    register_granule: Annotated[int, whole(1, 64)]
    shared_bytes: Annotated[int, whole(0, 1 << 21)]
    shared_granule: Annotated[int, whole(1, 1 << 16)]
    shared_reserved: Annotated[int, whole(0, 1 << 16)]  # for each block
    queue_entries: Annotated[int, whole(0, 1024)]  # accesses that may wait for the load/store pipe
    address_latency: Cycles  # added to arithmetic whose result a memory access reads
    condition_latency: Cycles  # and to that whose result a branch reads
    taken_latency: Cycles  # added to a branch when the warp goes on elsewhere
    scalar_unit: Flag  # whether integer arithmetic that all lanes share has its own pipe
    in_order_accesses: Flag  # whether a wait for a global access is one for all before it too
    waits_for_stores: Flag  # whether a block keeps its place until its stores are acknowledged
    wide_product_slots: Count = 0  # more issue slots that a multiplication to 64 bits holds
    fetch_interval: Duration = 0.0  # between instructions that it has never run
    fetch_latency: Cycles = 0  # of one that it jumps to
    parting_latency: Cycles = 0  # added to a branch that sends a warp's lanes both ways

    def check(self) -> None:
        require(
            self.warps % self.schedulers == 0,
            f"warps ({self.warps}) must be a multiple of schedulers ({self.schedulers})",
        )


@dataclass(frozen=True)
class Shared(Section):
    """Shared memory (LDS). Banks are 4 bytes wide, and only lanes of one group can conflict."""

    banks: Annotated[int, one_of(1, 2, 4, 8, 16, 32, 64)]
    lanes: Annotated[int, one_of(32, 64)]  # the machine's warp size; a file does not repeat it
    load_4: GroupSpec
    load_8: GroupSpec
    load_16: GroupSpec
    store_4: GroupSpec
    store_8: GroupSpec
    store_16: GroupSpec
    paired_loads: Annotated[tuple[int, ...], list_of(one_of(1, 2, 4, 8, 16))]
    latency: Latency
    wavefront_latency: Annotated[int, whole(1, 64)]  # added by each wavefront after the first
    atomic_passes: Annotated[int, whole(1, 64)]  # pipe cycles for each wavefront of an atomic
    swap_passes: Annotated[int, whole(0, 64)]  # of one try at a float atomic; 0 if it needs none
    joint_increments: Flag  # whether lanes that add 1 to the same word take one turn

    def check(self) -> None:
        for op in ("load", "store"):
            for size in (4, 8, 16):
                lanes = sorted(lane for group in self.lane_groups(op, size) for lane in group)
                require(
                    lanes == list(range(self.lanes)),
                    f"{op}_{size} must put each of the warp's {self.lanes} lanes in one group",
                )

    def lane_groups(self, op: str, size: int) -> Groups:
        """The lanes that are served together in a "load" or "store" of `size` bytes each."""
        groups: int | Groups = getattr(self, f"{op}_{max(size, 4)}")
        if isinstance(groups, tuple):
            return groups
        return tuple(tuple(range(first, first + groups)) for first in range(0, self.lanes, groups))

    def paired_lane_groups(self, op: str, size: int) -> Groups | None:
        """The groups when every lane has the address of lane^1, or every lane that of lane^2."""
        if op != "load" or size not in self.paired_loads:
            return None
        groups = self.lane_groups(op, size)
        return tuple(sum(groups[first : first + 2], ()) for first in range(0, len(groups), 2))


@dataclass(frozen=True)
class Memory(Section):
    """The shape of global memory."""

    sector_bytes: Annotated[int, one_of(16, 32, 64, 128, 256)]
    line_bytes: Annotated[int, one_of(16, 32, 64, 128, 256)]
    widest_alignment: Annotated[int, one_of(4, 8, 16)]

    def check(self) -> None:
        require(
            1 <= self.line_bytes // self.sector_bytes <= 8,
            f"line_bytes ({self.line_bytes}) must be 1 to 8 sectors of {self.sector_bytes} bytes",
        )

    def alignment(self, size: int) -> int:
        """What the address of an access of `size` bytes must be a multiple of."""
        return min(size, self.widest_alignment)


@dataclass(frozen=True)
class L1(Section):
    """A multiprocessor's write-through cache, and its port to L2."""

    bytes: Annotated[int, whole(256, 1 << 22)]
    bytes_with_shared: Annotated[int, whole(256, 1 << 23)]  # shared memory in use comes off this
    ways: Ways
    latency: Latency
    bytes_per_cycle: Rate
    lines_per_cycle: Rate
    port_bytes_per_cycle: Rate  # from L2
    store_bytes_per_cycle: Rate  # to L2
    backlog_cycles: Cycles  # how far its requests may run ahead of L2 and DRAM
    keeps_stores: Flag = False  # whether a store takes a line as it passes
    open_lines: Annotated[int, whole(1, 256)] = 1  # if so, later stores join the last so many sent
    interleaved_stores: Annotated[int, whole(2, 256)] = 2  # the most from a warp's to its next
    replay_share: Duration = 0.0  # of the lines that a load awaits, those that arrive apart


@dataclass(frozen=True)
class L2(Section):
    """The write-back cache. A multiprocessor reads through the partition that it belongs to."""

    bytes: Annotated[int, whole(256, 1 << 30)]
    ways: Ways
    partitions: Annotated[int, whole(1, 64)]
    homed: Flag  # whether each line has one partition through which it reaches DRAM
    slices: Annotated[int, whole(1, 256)]  # in each partition
    slice_bytes: Annotated[int, one_of(*_SPANS)]  # so many in a row are in one slice
    home_bytes: Annotated[int, one_of(*_SPANS)]  # and so many have one home
    dirty_ways: Annotated[float, number(1, 64)]  # a set with more sends the oldest to DRAM
    latency: Latency
    far_latency: Cycles  # added by a trip to the home partition
    loaded_latency: Cycles  # added to every load from L2 or beyond when the chip's paths are full
    far_bytes_per_cycle: Rate  # of the link between the partitions, both ways together
    read_bytes_per_cycle: Rate
    write_bytes_per_cycle: Rate
    read_cycles: Duration  # the least that a read or an atomic holds its slice
    write_cycles: Duration  # and a write
    atomic_cycles: Duration  # between integer atomics on one address
    float_atomic_cycles: Duration
    passing_cycles: Duration = 0.0  # for which an atomic holds the slice that passes it home
    contention_cycles: Duration = 0.0  # and a store, if the home partition writes its line too
    contention_span: Cycles = 0  # or did, so lately
    partial_ways: Ways = 64  # a set with more partly written lines sends the oldest too
    merge_cycles: Duration = 0.0  # for which a read to complete such a line holds its slice
    slice_turns: Annotated[int, one_of(1, 2, 4, 8)] = 1  # two slices alternate for so many each
    slice_spread: Duration = 0.0  # how much less or more the latency is, from slice to slice
    farthest_latency: Duration = 0.0  # added for the multiprocessor that is farthest from L2


@dataclass(frozen=True)
class L3(Section):
    """A cache in front of DRAM that keeps what was read. Writes pass through it."""

    bytes: Annotated[int, whole(0, 1 << 30)]  # 0 if there is none
    ways: Ways
    latency: Latency
    bytes_per_cycle: Rate


@dataclass(frozen=True)
class Dram(Section):
    latency: Latency  # of a load that misses the nearest L2 partition, and is at home there
    latency_spread: Duration  # how much less or more it can be, for each span of `channel_bytes`
    bytes_per_cycle: Rate
    channels: Annotated[int, whole(1, 1024)]
    fetch_bytes: Annotated[int, one_of(16, 32, 64, 128, 256)]
    banks: Annotated[int, whole(1, 256)]  # of each channel; a bank keeps one row open
    row_bytes: Annotated[int, one_of(*_SPANS)]  # so many in a row are in one bank
    row_miss_cycles: Duration  # the least that an access holds its channel if its row is not open
    write_batch_bytes: Annotated[int, whole(1, 1 << 20)]  # a channel writes this much at a time
    turnaround: Annotated[float, number(0, 10)]  # share added to a batch that interrupts reads
    channel_bytes: Annotated[int, one_of(*_SPANS)] = 1024  # so many in a row are in one channel
    writing_latency: Cycles = 0  # added to a read, times the share of time spent writing
    refresh_interval: Latency = 1
    refresh_cycles: Cycles = 0  # for which reads wait, once in each interval
    row_open_cycles: Duration = 0.0  # added to a whole line whose row is not open


@dataclass(frozen=True)
class Dispatch(Section):
    """Starting a kernel and its blocks."""

    launch_cycles: Cycles
    argument_cycles: Cycles  # a multiprocessor's first read of the kernel's arguments
    block_interval: Duration  # between two blocks, over the whole chip
    block_latency: Cycles  # from a free place to the first instruction of the block that takes it
    warp_interval: Duration  # between the starts of two of its warps


@dataclass(frozen=True)
class Compiler(Section):
    """Instructions that the vendor's compiler adds to a kernel."""

    entry_instructions: Count  # to every kernel
    argument_instructions: Count  # to one that reads arguments, besides one for each
    shared_instructions: Count  # to one that uses shared memory
    reconverge_instructions: Count  # to a branch at which lanes may part
    longest_predicated: Count  # a branch with no longer arm than this becomes predicates
    unrolled_trips: Ways  # of a plain counted loop in PTX, whose loads then go out together
    load_counters: Count = 0  # for a warp's global loads in flight; 0 if each has its own


@dataclass(frozen=True)
class Operation(Section):
    """The cost of one class of instructions. Classes that name the same pipe compete for it."""

    pipe: Text
    latency: Latency
    interval: Annotated[int, whole(1, 1024)]  # cycles for which it holds the pipe
    slots: Annotated[int, whole(1, 1024)] = 1  # issue slots: more than one for a routine
    holds_warp: Flag = False  # a routine with a branch in it, which nothing else overlaps
    rare_slots: Count = 0  # added to a float division whose result is zero, subnormal or not finite
    rare_latency: Cycles = 0


@dataclass(frozen=True)
class Operations(Section):
    integer: Operation
    multiply: Operation
    move: Operation
    float16: Operation
    float32: Operation
    float64: Operation
    special: Operation
    convert: Operation
    divide_integer: Operation
    divide_float: Operation
    library: Operation
    identity: Operation
    shuffle: Operation
    vote: Operation
    branch: Operation
    barrier: Operation
    fence: Operation
