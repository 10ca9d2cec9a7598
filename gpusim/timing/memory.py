"""The path of one cache line of a global access: L1, the port, L2 and DRAM.

Ports, slices, the link between partitions and channels are queues. Their backlogs drain side by
side, so a request sets out when the slowest of those on its path takes it up, and then needs that
path's latency.
"""

from __future__ import annotations

from gpusim.native.jit import compiled, count_bits, inlined
from gpusim.timing.caches import (
    dirty_sectors,
    line_of,
    look_up,
    mark,
    owner,
    spread,
    valid_sectors,
)
from gpusim.timing.state import MemorySystem, Server, Way


@inlined
def _serve(memory: MemorySystem, server: Server, cycles: float) -> float:
    """Queue `cycles` of work, and return when it begins.

    The requests of one window do not come in order of time, so each may use any of the window.
    """
    begin = max(server.free, memory.now)
    server.free = begin + cycles
    server.busy += cycles
    memory.accepted = max(memory.accepted, begin)
    return begin


@inlined
def _slice(memory: MemorySystem, partition: int, line: int) -> Server:
    count = memory.partition_slices
    return memory.slices[partition * count + spread(line, count)]


@inlined
def _channel(memory: MemorySystem, line: int) -> Server:
    return memory.channels[spread(line, memory.channel_count)]


@inlined
def _home(memory: MemorySystem, partition: int, line: int) -> int:
    """The partition through which `line` reaches DRAM, as seen from `partition`."""
    return owner(memory.l2, line, memory.partitions) if memory.homed else partition


@inlined
def _write_back(memory: MemorySystem, key: int) -> None:
    """Hand an evicted line to its channel. A sector that was only partly written is read first."""
    dirty = dirty_sectors(key)
    written, completed = count_bits(dirty), count_bits(dirty & ~valid_sectors(key))
    memory.dram_write_sectors += written
    memory.dram_read_sectors += completed
    channel = _channel(memory, line_of(key))
    channel.unwritten += (written + completed) * memory.dram_cycles
    if channel.unwritten >= memory.write_batch_cycles:
        _serve(memory, channel, channel.unwritten)
        channel.unwritten = 0.0


@compiled
def _l2_way(memory: MemorySystem, partition: int, line: int) -> Way:
    way = look_up(memory.l2, partition, line)
    if dirty_sectors(memory.l2.evicted):
        _write_back(memory, memory.l2.evicted)
    return way


@inlined
def _open_row(memory: MemorySystem, line: int) -> float:
    """The cycles that it takes to open the DRAM row of `line`."""
    row = line // memory.row_lines
    bank = spread(row, memory.banks)
    was_open = memory.open_rows[bank] == row + 1
    memory.open_rows[bank] = row + 1
    return 0.0 if was_open else memory.row_miss_cycles


@inlined
def _cross_link(memory: MemorySystem, sectors: int, time: float) -> float:
    return max(time, _serve(memory, memory.link[0], count_bits(sectors) * memory.link_cycles))


@inlined
def _fill(memory: MemorySystem, way: Way, line: int, sectors: int, time: float) -> int:
    """When `sectors` of a line at home are ready, after fetching any that are absent."""
    valid = valid_sectors(way.key)
    if sectors & ~valid:
        fetched = count_bits(memory.fetches[sectors & ~valid] & ~valid)
        memory.dram_read_sectors += fetched
        mark(way, memory.fetches[sectors & ~valid], 0)
        cycles = max(fetched * memory.dram_cycles, _open_row(memory, line))
        begin = _serve(memory, _channel(memory, line), cycles)
        way.ready = max(way.ready, int(max(time, begin)) + memory.dram_latency)
    return max(way.ready, int(time) + memory.l2.latency)


@inlined
def _read_slice(memory: MemorySystem, partition: int, line: int, sectors: int) -> float:
    cycles = max(memory.request_cycles, count_bits(sectors) * memory.read_cycles)
    return _serve(memory, _slice(memory, partition, line), cycles)


@inlined
def _read_l2(memory: MemorySystem, partition: int, line: int, sectors: int, time: float) -> int:
    memory.l2.sectors += count_bits(sectors)
    home = _home(memory, partition, line)
    time = max(time, _read_slice(memory, partition, line, sectors))
    near = way = _l2_way(memory, partition, line)
    if home != partition:
        sectors &= ~valid_sectors(near.key)
        if not sectors:
            return max(near.ready, int(time) + memory.l2.latency)
        mark(near, sectors, 0)
        time = max(_cross_link(memory, sectors, time), _read_slice(memory, home, line, sectors))
        way = _l2_way(memory, home, line)
    memory.l2.misses += count_bits(sectors & ~valid_sectors(way.key))
    ready = _fill(memory, way, line, sectors, time)
    if home != partition:
        ready += memory.far_latency
        near.ready = max(near.ready, ready)
    return ready


@inlined
def _cross_port(memory: MemorySystem, port: int, sectors: int, time: float) -> float:
    return max(time, _serve(memory, memory.ports[port], count_bits(sectors) * memory.port_cycles))


@inlined
def _send_home(
    memory: MemorySystem, multiprocessor: int, line: int, sectors: int, time: float
) -> tuple[int, float]:
    """The partition that takes a write to `line`, and when the write sets out for it."""
    partition = multiprocessor % memory.partitions
    home = _home(memory, partition, line)
    time = _cross_port(memory, 2 * multiprocessor + 1, sectors, time)
    return home, time if home == partition else _cross_link(memory, sectors, time)


@compiled
def fetch_line(
    memory: MemorySystem, multiprocessor: int, line: int, sectors: int, time: float
) -> int:
    """When the sectors reach the registers from beyond L1."""
    time = _cross_port(memory, 2 * multiprocessor, sectors, time)
    return _read_l2(memory, multiprocessor % memory.partitions, line, sectors, time)


@inlined
def load_line(
    memory: MemorySystem, multiprocessor: int, line: int, sectors: int, time: float
) -> int:
    """When the sectors reach the registers, or an earlier time if L1 already has them."""
    way = look_up(memory.l1, multiprocessor, line)
    missing = sectors & ~valid_sectors(way.key)
    memory.l1.sectors += count_bits(sectors)
    if missing:
        memory.l1.misses += count_bits(missing)
        mark(way, missing, 0)
        way.ready = max(way.ready, fetch_line(memory, multiprocessor, line, missing, time))
    return way.ready


@inlined
def store_line(
    memory: MemorySystem, multiprocessor: int, line: int, sectors: int, partial: int, time: float
) -> int:
    """When L2 has acknowledged the store. It stays there until it is evicted."""
    home, time = _send_home(memory, multiprocessor, line, sectors, time)
    cycles = count_bits(sectors & ~partial) * memory.write_cycles
    cycles += count_bits(sectors & partial) * memory.partial_write_cycles
    time = max(time, _serve(memory, _slice(memory, home, line), max(memory.request_cycles, cycles)))
    way = _l2_way(memory, home, line)
    # Events do not say which bytes were written: a second partial write counts as the rest.
    mark(way, sectors & (~partial | dirty_sectors(way.key)), sectors)
    return int(time) + memory.l2.latency


@inlined
def update_line(
    memory: MemorySystem, multiprocessor: int, line: int, sectors: int, repeats: int, time: float
) -> int:
    """When an atomic's old values are back. `repeats` of its lanes hit one address, in turn."""
    home, time = _send_home(memory, multiprocessor, line, sectors, time)
    cycles = max(repeats * memory.atomic_cycles, count_bits(sectors) * memory.write_cycles)
    time = max(time, _serve(memory, _slice(memory, home, line), cycles))
    way = _l2_way(memory, home, line)
    ready = _fill(memory, way, line, sectors, time + cycles - memory.atomic_cycles)
    mark(way, 0, sectors)
    return ready
