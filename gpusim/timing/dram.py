"""What lies behind L2: DRAM's channels and rows, and any cache in front of them."""

from __future__ import annotations

from gpusim.native.jit import compiled, count_bits, inlined
from gpusim.timing.caches import (
    dirty_sectors,
    line_of,
    look_up,
    mark,
    partial_sectors,
    valid_sectors,
)
from gpusim.timing.hashes import scramble, set_of, spread
from gpusim.timing.memory_state import MemorySystem, Server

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
def luck(memory: MemorySystem, line: int) -> float:
    """What a request's delays under load are multiplied by. Neighbouring lines share theirs."""
    factor: float = memory.lucks[(scramble(line >> memory.channel_shift) >> 8) % DELAYS]
    return factor


@inlined
def _shuffled(span: int) -> int:
    """An index of delays. It looks random, but a long range of spans takes each equally often."""
    index = (span + scramble(span // DELAYS)) * 167 % DELAYS
    return (index ^ index >> 4) * 109 % DELAYS


@inlined
def _open_row(memory: MemorySystem, row: int) -> bool:
    """Whether it was open already."""
    bank = scramble(row) * memory.banks >> 16
    was_open: bool = memory.open_rows[bank] == row + 1
    memory.open_rows[bank] = row + 1
    return was_open


@inlined
def _transfer(memory: MemorySystem, sectors: int, was_open: bool) -> float:
    """The cycles for which these sectors of a line hold their channel."""
    cycles = count_bits(sectors) * memory.dram_cycles
    opening = count_bits(sectors) * memory.sector_share / 64 * memory.row_open_cycles
    return cycles if was_open else max(cycles + opening, memory.row_miss_cycles)


@inlined
def _channel(memory: MemorySystem, line: int) -> int:
    return spread(line >> memory.channel_shift, memory.channel_count)


@inlined
def read_line(memory: MemorySystem, line: int, sectors: int, time: float) -> int:
    """When sectors that L2 lacks reach the registers."""
    row = line >> memory.row_shift
    number = _channel(memory, line)
    if memory.l3.sets:
        way = look_up(memory.l3, 0, set_of(line, memory.l3.sets), line)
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
    channel.has_read = 1
    cycles = _transfer(memory, sectors, _open_row(memory, row))
    delay: int = memory.dram_delays[_shuffled(line >> memory.channel_shift)]
    memory.dram_work += cycles
    held_up = max(time, memory.refreshed) + memory.interference * luck(memory, line)
    ready = int(max(held_up, serve(memory, channel, cycles))) + memory.dram_latency + delay
    memory.first_return = memory.first_return or min(ready, int(time) + memory.dram_latency)
    return ready


@compiled
def write_back(memory: MemorySystem, key: int) -> bool:
    """Hand a line of L2 to its channel. A sector that was only partly written is read first.

    Returns whether its row was open.
    """
    dirty, line = dirty_sectors(key), line_of(key)
    partial = partial_sectors(key)
    memory.dram_write_sectors += count_bits(dirty)
    memory.dram_read_sectors += count_bits(partial)
    channel = memory.channels[_channel(memory, line)]
    was_open = _open_row(memory, line >> memory.row_shift)
    channel.unwritten += _transfer(memory, memory.fetches[dirty], was_open)
    if partial:
        channel.unwritten += _transfer(memory, memory.fetches[partial], was_open)
    if channel.unwritten >= memory.write_batch_cycles:
        memory.dram_work += channel.unwritten
        memory.write_work += channel.unwritten
        serve(memory, channel, channel.unwritten * (1 + channel.has_read * memory.turnaround))
        channel.unwritten, channel.has_read = 0.0, 0
    return was_open
