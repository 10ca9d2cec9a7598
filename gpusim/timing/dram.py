"""What lies behind L2: DRAM's channels and rows, and any cache in front of them."""

from __future__ import annotations

from gpusim.native.jit import compiled, count_bits, inlined
from gpusim.timing.caches import (
    dirty_sectors,
    line_of,
    look_up,
    mark,
    scramble,
    spread,
    valid_sectors,
)
from gpusim.timing.state import MemorySystem, Server

DELAYS = 256


@inlined
def serve(memory: MemorySystem, server: Server, cycles: float) -> float:
    """Queue `cycles` of work, and return when it begins.

    The requests of one window do not come in order of time, so each may use any of the window.
    """
    begin = max(server.free, memory.now)
    server.free = begin + cycles
    server.busy += cycles
    memory.accepted = max(memory.accepted, begin)
    return begin


@inlined
def _open_row(memory: MemorySystem, row: int) -> float:
    """The cycles that it takes."""
    bank = scramble(row) * memory.banks >> 16
    was_open = memory.open_rows[bank] == row + 1
    memory.open_rows[bank] = row + 1
    return 0.0 if was_open else memory.row_miss_cycles


@inlined
def read_line(memory: MemorySystem, line: int, sectors: int, time: float) -> int:
    """When sectors that L2 lacks reach the registers."""
    row = line >> memory.row_shift
    number = spread(row, memory.channel_count)
    if memory.l3.sets:
        way = look_up(memory.l3, 0, line)
        bank = memory.l3_banks[number]
        time = max(time, serve(memory, bank, count_bits(sectors) * memory.l3_cycles))
        memory.l3.sectors += count_bits(sectors)
        sectors &= ~valid_sectors(way.key)
        if not sectors:
            return int(time) + memory.l3.latency
        memory.l3.misses += count_bits(sectors)
        mark(way, sectors, 0)
    memory.dram_read_sectors += count_bits(sectors)
    channel = memory.channels[number]
    channel.latest = 1
    cycles = max(count_bits(sectors) * memory.dram_cycles, _open_row(memory, row))
    delay: int = memory.dram_delays[scramble(row) % DELAYS]
    memory.dram_work += cycles
    ready = int(max(time, serve(memory, channel, cycles))) + memory.dram_latency + delay
    memory.first_return = memory.first_return or min(ready, int(time) + memory.dram_latency)
    return ready


@compiled
def write_back(memory: MemorySystem, key: int) -> None:
    """Hand a line of L2 to its channel. A sector that was only partly written is read first."""
    dirty, row = dirty_sectors(key), line_of(key) >> memory.row_shift
    partial = dirty & ~valid_sectors(key)
    memory.dram_write_sectors += count_bits(dirty)
    memory.dram_read_sectors += count_bits(partial)
    channel, opening = memory.channels[spread(row, memory.channel_count)], _open_row(memory, row)
    channel.unwritten += max(count_bits(memory.fetches[dirty]) * memory.dram_cycles, opening)
    if partial:
        channel.unwritten += max(count_bits(memory.fetches[partial]) * memory.dram_cycles, opening)
        channel.latest = 1
    if channel.unwritten >= memory.write_batch_cycles:
        memory.dram_work += channel.unwritten
        serve(memory, channel, channel.unwritten * (1 + channel.latest * memory.turnaround))
        channel.unwritten, channel.latest = 0.0, 0
