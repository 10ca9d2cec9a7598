"""The path of one cache line of a global access: L1, the port, L2 and DRAM.

Ports, slices, the link between partitions and channels are queues. Their backlogs drain side by
side, so a request sets out when the slowest of those on its path takes it up, and then needs that
path's latency.
"""

from __future__ import annotations

from gpusim.native.jit import compiled, count_bits, inlined
from gpusim.timing.caches import (
    clean_beyond,
    dirty_sectors,
    look_up,
    mark,
    owner,
    spread,
    valid_sectors,
)
from gpusim.timing.dram import read_line, serve, write_back
from gpusim.timing.state import MemorySystem, Server, Way

_RECENT = 512  # cycles over which the load is averaged


@inlined
def open_window(memory: MemorySystem, start: int) -> None:
    """Requests also hinder each other in switches and buffers that have no queue here.

    That delay is taken to grow with the square of the load.
    """
    work = max(memory.link_work, memory.dram_work / memory.channel_count)
    kept = max(1 - (start - memory.now) / _RECENT, 0.0)
    memory.load = memory.load * kept + work / max(start - memory.now, _RECENT)
    memory.congestion = int(memory.loaded_latency * min(memory.load, 1.0) ** 2)
    memory.now, memory.link_work, memory.dram_work = start, 0.0, 0.0


@inlined
def _slice(memory: MemorySystem, partition: int, line: int) -> Server:
    count = memory.partition_slices
    return memory.slices[partition * count + spread(line >> memory.slice_shift, count)]


@inlined
def _home(memory: MemorySystem, partition: int, line: int) -> int:
    """The partition through which `line` reaches DRAM, as seen from `partition`."""
    if not memory.homed:
        return partition
    return owner(memory.l2, line, memory.partitions, memory.home_shift)


@compiled
def _l2_way(memory: MemorySystem, partition: int, line: int) -> Way:
    way = look_up(memory.l2, partition, line)
    if dirty_sectors(memory.l2.evicted):
        write_back(memory, memory.l2.evicted)
    return way


@inlined
def _cross_link(memory: MemorySystem, packets: int, time: float) -> float:
    memory.link_work += packets * memory.link_cycles
    return max(time, serve(memory, memory.link[0], packets * memory.link_cycles))


@inlined
def _fill(memory: MemorySystem, way: Way, line: int, sectors: int, time: float) -> int:
    """When `sectors` of a line at home are ready, after fetching any that are absent."""
    valid = valid_sectors(way.key)
    if sectors & ~valid:
        fetched = memory.fetches[sectors & ~valid] & ~valid
        mark(way, fetched, 0)
        way.ready = max(way.ready, read_line(memory, line, fetched, time))
    return max(way.ready, int(time) + memory.l2.latency)


@inlined
def _read_slice(memory: MemorySystem, partition: int, line: int, sectors: int) -> float:
    cycles = max(memory.least_read_cycles, count_bits(sectors) * memory.read_cycles)
    return serve(memory, _slice(memory, partition, line), cycles)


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
        time = _cross_link(memory, count_bits(sectors), time)
        time = max(time, _read_slice(memory, home, line, sectors))
        way = _l2_way(memory, home, line)
    memory.l2.misses += count_bits(sectors & ~valid_sectors(way.key))
    ready = _fill(memory, way, line, sectors, time)
    if home != partition:
        ready += memory.far_latency
        near.ready = max(near.ready, ready)
    return ready


@inlined
def _send(memory: MemorySystem, multiprocessor: int, packets: int, time: float) -> float:
    """When a request leaves its multiprocessor. A packet is a sector, or a request's details."""
    port = memory.ports[2 * multiprocessor + 1]
    return max(time, serve(memory, port, packets * memory.store_port_cycles))


@compiled
def fetch_line(
    memory: MemorySystem, multiprocessor: int, line: int, sectors: int, time: float
) -> int:
    """When the sectors reach the registers from beyond L1."""
    cycles = count_bits(sectors) * memory.port_cycles
    time = _send(memory, multiprocessor, 1, time) + memory.congestion
    time = max(time, serve(memory, memory.ports[2 * multiprocessor], cycles))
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
def _dirty(memory: MemorySystem, way: Way, valid: int, sectors: int) -> None:
    """Mark sectors of the way that was last looked up as written."""
    was_clean = not dirty_sectors(way.key)
    mark(way, valid, sectors)
    key = clean_beyond(memory.l2, memory.dirty_ways) if was_clean else 0
    if key:
        write_back(memory, key)


@inlined
def store_line(
    memory: MemorySystem, multiprocessor: int, line: int, sectors: int, partial: int, time: float
) -> int:
    """When L2 has acknowledged the store. The mask of partly written sectors is one more packet."""
    partition, packets = multiprocessor % memory.partitions, count_bits(sectors) + (partial != 0)
    home = _home(memory, partition, line)
    time = _send(memory, multiprocessor, packets, time)
    if home != partition:
        time = _cross_link(memory, packets, time)
    cycles = max(memory.least_write_cycles, packets * memory.write_cycles)
    time = max(time, serve(memory, _slice(memory, home, line), cycles))
    way = _l2_way(memory, home, line)
    # Events do not say which bytes were written: a second partial write counts as the rest.
    _dirty(memory, way, sectors & (~partial | dirty_sectors(way.key)), sectors)
    return int(time) + memory.l2.latency + memory.congestion


@compiled
def update_line(
    memory: MemorySystem,
    multiprocessor: int,
    line: int,
    sectors: int,
    partial: int,
    passes: float,
    floats: int,
    time: float,
) -> int:
    """When an atomic's old values are back.

    Its sectors need `passes` more after their first, and `floats` sums wait each for the last.
    """
    partition, count = multiprocessor % memory.partitions, count_bits(sectors)
    home, packets = _home(memory, partition, line), count + (count > 1)
    time = _send(memory, multiprocessor, packets, time)
    if home != partition:
        time = _cross_link(memory, packets, time)
    server = _slice(memory, home, line)
    whole = count_bits(sectors & ~partial)
    cycles = whole * memory.write_cycles + (count - whole + passes) * memory.atomic_cycles
    cycles = max(cycles, (floats - (server.latest != line)) * memory.float_atomic_cycles)
    server.latest = line
    time = max(time, serve(memory, server, cycles))
    way = _l2_way(memory, home, line)
    ready = _fill(memory, way, line, sectors, time + cycles - memory.atomic_cycles)
    _dirty(memory, way, 0, sectors)
    return ready + memory.far_latency * (home != partition)
