"""Laying out the timing model's state for one launch."""

from __future__ import annotations

import mmap
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpusim.machines import Machine, Occupancy
from gpusim.machines.occupancy import shared_footprint
from gpusim.machines.parts import L2
from gpusim.native.structs import Struct, Table, address_of
from gpusim.timing import memory_state, spares, state
from gpusim.timing.dram import DELAYS
from gpusim.timing.memory import FLOAT_SUMS
from gpusim.timing.multiprocessors import run_range
from gpusim.timing.queues import PAGE_WORDS, SPARE_PAGES
from gpusim.timing.state import NEVER, NONE, WINDOW
from gpusim.timing.tables import Tables

_MAPPED_BYTES = 1 << 21
_OTHER_PROMISES = 4  # that an op may make, besides one for each late read
_NO_WAYS = np.zeros(0, memory_state.Way.dtype)
_WAITS = -np.log(np.linspace(0.02, 0.85, DELAYS))  # a queue's, which are nearly exponential
_LUCKS = _WAITS / _WAITS.mean()
_SHUFFLE = 257  # a prime above any number of slices
_GOLDEN = 0.618034  # its multiples spread evenly
_NO_BLOCKS = np.array([NONE], np.int64)


def _zeros(length: int, dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that cost nothing until they are touched, which `np.zeros` does not promise."""
    size = length * np.dtype(dtype).itemsize
    if size < _MAPPED_BYTES:
        return np.zeros(length, dtype)
    return np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), dtype)


class _Rows[S: Struct](Table[S]):
    """A table over rows that exist already."""

    def __init__(self, rows: NDArray[Any]) -> None:
        self.rows, self.address = rows, address_of(rows)


def _table[S: Struct](struct: type[S], length: int) -> Table[S]:
    return _Rows(_zeros(length, struct.dtype))


def build_chip(
    tables: Tables,
    machine: Machine,
    occupancy: Occupancy,
    shared_bytes: int,
    blocks: int,
    pool_bytes: int,
) -> state.Chip:
    """An idle chip with empty caches, of just the multiprocessors that the launch will use."""
    unit, dispatch = machine.multiprocessor, machine.dispatch
    warps = occupancy.warps_per_multiprocessor // occupancy.blocks_per_multiprocessor
    places = min(blocks, occupancy.resident_blocks)
    count = min(blocks, machine.multiprocessors)
    scheduler_calendars = 1 + len(tables.pipes)
    calendars = state.ISSUE_SLOTS + unit.schedulers * scheduler_calendars
    multiprocessors = Table(state.Multiprocessor, count)
    for field in ("oldest", "started", "first_retired"):
        multiprocessors.rows[field] = NONE
    multiprocessors.rows["partition"] = np.arange(count) % machine.l2.partitions
    shared_in_use = occupancy.blocks_per_multiprocessor * shared_footprint(unit, shared_bytes)
    has_arguments = (tables.ops["kind"] >= state.LOAD).any()
    l1, line = machine.l1, machine.memory.line_bytes
    l1_bytes = min(l1.bytes, l1.bytes_with_shared - shared_in_use)
    late_reads = int((tables.ops["more_end"] - tables.ops["late_reads"]).max())
    promise_rows = state.MOST_PROMISES + late_reads + _OTHER_PROMISES
    return state.Chip(
        inbox=_inbox(tables, warps, blocks, occupancy.resident_blocks, pool_bytes),
        memory=_memory_system(machine, count),
        offer=state.Offer(),
        l1=_cache(count, l1_bytes // line, l1.ways, l1.latency),
        keeps_stores=l1.keeps_stores,
        interleaved_stores=max(min(l1.interleaved_stores, -(-places // count) * warps), 2),
        open_lines=l1.open_lines,
        open_stores=_table(memory_state.OpenStore, count * l1.open_lines),
        backlog_cycles=l1.backlog_cycles,
        line_cycles=1 / l1.lines_per_cycle,
        replay_share=l1.replay_share,
        wavefront_cycles=4 * machine.shared.banks / l1.bytes_per_cycle,
        requests=_Rows(spares.borrow(count * state.MOST_REQUESTS, memory_state.Request.dtype)),
        serving_order=np.empty(count * state.MOST_REQUESTS, np.int32),
        promises=_Rows(spares.borrow(count * promise_rows, state.Promise.dtype)),
        promise_rows=promise_rows,
        ops=_Rows(tables.ops.copy()),
        more_rows=tables.more_rows,
        scoreboards=_zeros(places * warps * tables.rows, np.int64),
        rows=tables.rows,
        first_register_row=tables.first_register_row,
        op_bits=len(tables.ops).bit_length(),
        warps=_table(state.Warp, places * warps),
        wakes=_zeros(places * warps, np.int64),
        block_warps=warps,
        places=_table(state.Place, places),
        place_count=places,
        multiprocessors=multiprocessors,
        multiprocessor_wakes=np.full(count, NEVER, np.int64),
        multiprocessor_count=count,
        schedulers=unit.schedulers,
        scheduler_calendars=scheduler_calendars,
        calendars=calendars,
        calendar_rows=np.zeros(2 * count * calendars, np.int64),
        queue_entries=unit.queue_entries,
        wavefront_latency=machine.shared.wavefront_latency,
        block_interval=dispatch.block_interval,
        block_latency=dispatch.block_latency,
        warp_interval=dispatch.warp_interval,
        in_order_accesses=unit.in_order_accesses,
        waits_for_stores=unit.waits_for_stores,
        argument_cycles=dispatch.argument_cycles if has_arguments else 0,
        fetch_interval=unit.fetch_interval,
        fetch_latency=unit.fetch_latency,
        first_free=NONE,
        range_entry=run_range.address,
        start=-WINDOW,
        agenda=_table(state.Appointment, places + 1),
        logged_blocks=_NO_BLOCKS,
    )


def build_helper(chip: state.Chip, tables: Tables) -> state.Chip:
    """For a second thread. The chip must be at rest."""
    return chip.copy(
        inbox=chip.inbox.copy(free_pages=0),
        l1=chip.l1.copy(sectors=0, misses=0, used=np.empty_like(chip.l1.used), used_count=0),
        ops=_Rows(tables.ops.copy()),
        agenda=_table(state.Appointment, chip.place_count + 1),
        load_store_cycles=0,
        blocked_cycles=0,
        may_park=False,
    )


def add_counts(chip: state.Chip, helper: state.Chip) -> None:
    for name in state.OP_COUNTS:
        chip.ops.rows[name] += helper.ops.rows[name]
    chip.load_store_cycles += helper.load_store_cycles
    chip.blocked_cycles += helper.blocked_cycles
    l1, other = chip.l1, helper.l1
    l1.sectors, l1.misses = l1.sectors + other.sectors, l1.misses + other.misses
    l1.used[l1.used_count :][: other.used_count] = other.used[: other.used_count]
    l1.used_count += other.used_count


def build_router(machine: Machine, chip: state.Chip) -> memory_state.Router:
    l2, line = machine.l2, machine.memory.line_bytes
    return memory_state.Router(
        l1_sets=chip.l1.sets,
        l2_sets=chip.memory.l2.sets,
        homes=l2.partitions if l2.homed else 1,
        slices=l2.slices,
        home_shift=_shift(l2.home_bytes // line),
        slice_shift=_shift(l2.slice_bytes // line),
        turn_shift=_shift(l2.slice_turns),
    )


def log_issues(chip: state.Chip, blocks: NDArray[np.int64], limit: int) -> None:
    """Keep the first `limit` instructions that these blocks issue."""
    chip.logged_blocks = np.append(blocks, _NO_BLOCKS)
    chip.issues, chip.issue_limit = _table(state.Issue, limit), limit


def _inbox(tables: Tables, warps: int, blocks: int, slots: int, pool_bytes: int) -> state.Inbox:
    # Every resident warp keeps one page even when it has no events.
    pages = pool_bytes // (8 * PAGE_WORDS) + min(blocks, slots) * warps + SPARE_PAGES
    streams = min(blocks, pages // warps)
    return state.Inbox(
        entries=tables.entries,
        pool=spares.borrow(pages * PAGE_WORDS, np.int64),
        free_pages=pages,
        free_page=NONE,
        queues=_table(state.Queue, streams * warps),
        warps=warps,
        streams=_table(state.Stream, streams),
        free_stream=NONE,
        first_pending=NONE,
        slot_streams=np.full(slots, NONE, np.int32),
        slots=slots,
        unstarted=blocks,
    )


def _cache(copies: int, lines: int, ways: int, latency: int) -> memory_state.Cache:
    sets = max(lines // ways, 1) if copies else 0
    rows = spares.borrow(copies * sets * ways, memory_state.Way.dtype) if sets else _NO_WAYS
    used = np.empty(copies * sets + 1, np.int32)
    return memory_state.Cache(
        ways=_Rows(rows), associativity=ways, sets=sets, latency=latency, used=used
    )


def dismantle(chip: state.Chip) -> None:
    """Leave a finished chip's large arrays to the next, with its caches emptied."""
    for array in (chip.inbox.pool, chip.requests.rows, chip.promises.rows):
        spares.hand_back(array)
    for level in (chip.l1, chip.memory.l2, chip.memory.l3):
        if level.sets:
            rows, ways = level.ways.rows, level.associativity
            sets = rows[: len(rows) // ways * ways].view(f"V{ways * rows.itemsize}")
            sets.put(level.used[: level.used_count], np.zeros(1, sets.dtype))
            spares.hand_back(rows)


@cache
def _fetches(sectors: int) -> NDArray[np.uint8]:
    """Each mask of sectors, widened to the aligned groups of `sectors` that it touches."""
    groups = [(1 << sectors) - 1 << first for first in range(0, 8, sectors)]
    return np.array([sum(g for g in groups if g & mask) for mask in range(256)], np.uint8)


@cache
def _delays(spread: float) -> NDArray[np.int64]:
    return np.rint(np.linspace(-spread, spread, DELAYS)).astype(np.int64)


@cache
def _distances(multiprocessors: int, l2: L2) -> NDArray[np.int32]:
    """Each multiprocessor has other slices near it. A third are nearer to L2 than the first."""
    numbers = np.arange(multiprocessors)[:, None]
    ranks = (np.arange(l2.slices) * _SHUFFLE + numbers) % l2.slices
    by_slice = l2.slice_spread * (2 * ranks + 1 - l2.slices) / l2.slices
    by_multiprocessor = l2.farthest_latency * ((numbers * _GOLDEN + 1 / 3) % 1 * 1.5 - 0.5)
    return np.array(np.rint(by_slice + by_multiprocessor).ravel(), np.int32)


def _shift(lines: int) -> int:
    return lines.bit_length() - 1


def _memory_system(machine: Machine, count: int) -> memory_state.MemorySystem:
    l1, l2, l3, dram = machine.l1, machine.l2, machine.l3, machine.dram
    line, sector = machine.memory.line_bytes, machine.memory.sector_bytes
    slices = l2.partitions * l2.slices
    return memory_state.MemorySystem(
        l2=_cache(l2.partitions, l2.bytes // l2.partitions // line, l2.ways, l2.latency),
        l3=_cache(bool(l3.bytes), l3.bytes // line, l3.ways, l3.latency),
        l3_banks=Table(memory_state.Server, dram.channels),
        ports=Table(memory_state.Server, 2 * count),
        slices=Table(memory_state.Server, slices),
        slice_data=Table(memory_state.Server, slices),
        float_sums=Table(memory_state.Server, FLOAT_SUMS),
        channels=Table(memory_state.Server, dram.channels),
        link=Table(memory_state.Server, 1),
        open_rows=_zeros(dram.channels * dram.banks, np.int64),
        banks=dram.channels * dram.banks,
        row_shift=_shift(dram.row_bytes // line),
        channel_shift=_shift(dram.channel_bytes // line),
        dirty_ways=l2.dirty_ways,
        partial_ways=l2.partial_ways,
        sector_share=64 * sector // line,
        slice_count=slices,
        partition_slices=l2.slices,
        channel_count=dram.channels,
        homed=l2.homed,
        loaded_latency=l2.loaded_latency,
        far_latency=l2.far_latency,
        distances=_distances(machine.multiprocessors, l2),
        dram_latency=dram.latency,
        dram_delays=_delays(dram.latency_spread),
        lucks=_LUCKS,
        writing_latency=dram.writing_latency,
        refresh_interval=dram.refresh_interval,
        refresh_cycles=dram.refresh_cycles,
        fetches=_fetches(dram.fetch_bytes // sector),
        store_port_cycles=sector / l1.store_bytes_per_cycle,
        l3_cycles=sector * dram.channels / l3.bytes_per_cycle,
        port_cycles=sector / l1.port_bytes_per_cycle,
        read_cycles=sector * slices / l2.read_bytes_per_cycle,
        write_cycles=sector * slices / l2.write_bytes_per_cycle,
        dram_cycles=sector * dram.channels / dram.bytes_per_cycle,
        link_cycles=sector / l2.far_bytes_per_cycle,
        row_miss_cycles=dram.row_miss_cycles,
        row_open_cycles=dram.row_open_cycles,
        least_read_cycles=l2.read_cycles,
        least_write_cycles=l2.write_cycles,
        float_atomic_cycles=l2.float_atomic_cycles,
        passing_cycles=l2.passing_cycles,
        contention_cycles=l2.contention_cycles,
        contention_span=l2.contention_span,
        merge_cycles=l2.merge_cycles,
        turnaround=dram.turnaround,
        atomic_cycles=l2.atomic_cycles,
        write_batch_cycles=dram.write_batch_bytes * dram.channels / dram.bytes_per_cycle,
    )
