"""The path of one cache line of a global access beyond L1: the port, L2 and DRAM.

Ports, slices, the link between partitions and channels are queues. Their backlogs drain side by
side, so a request sets out when the slowest of those on its path takes it up, and then needs that
path's latency. The line, its route and its multiprocessor are in the `MemorySystem`.
"""

from __future__ import annotations

from gpusim.engine import events
from gpusim.native.jit import compiled, count_bits, inlined, lowest_bit
from gpusim.timing.caches import (
    add_written,
    clean_beyond,
    dirty_sectors,
    look_up,
    mark,
    meets_merge,
    note_merge,
    partial_sectors,
    valid_sectors,
)
from gpusim.timing.dram import luck, read_line, serve, write_back
from gpusim.timing.hashes import scramble
from gpusim.timing.memory_state import MemorySystem, Way
from gpusim.timing.routes import home_of, l2_set, slice_of

FLOAT_SUMS = 1024  # sectors whose sums are followed apart
_RECENT = 512  # cycles over which the load is averaged


@inlined
def open_window(memory: MemorySystem, start: int) -> None:
    """Requests also hinder each other in switches and buffers that have no queue here.

    That delay is taken to grow with the square of the load. DRAM's writes add one in proportion.
    """
    work = max(memory.link_work, memory.dram_work / memory.channel_count)
    work = max(work, memory.slice_work / memory.slice_count)
    kept, span = max(1 - (start - memory.now) / _RECENT, 0.0), max(start - memory.now, _RECENT)
    memory.load = memory.load * kept + work / span
    memory.write_load = memory.write_load * kept + memory.write_work / memory.channel_count / span
    memory.congestion = memory.loaded_latency * min(memory.load, 1.0) ** 2
    memory.interference = memory.writing_latency * min(memory.write_load, 1.0)
    memory.link_work = memory.dram_work = memory.slice_work = memory.write_work = 0.0
    memory.now = start
    phase = (start + memory.refresh_interval // 2) % memory.refresh_interval
    memory.refreshed = start - phase + memory.refresh_cycles


@inlined
def _slice(memory: MemorySystem, partition: int) -> int:
    return partition * memory.partition_slices + slice_of(memory.route)


@inlined
def _use_slice(memory: MemorySystem, partition: int, request: float, data: float) -> float:
    """A slice takes up requests, and moves their data, side by side."""
    number = _slice(memory, partition)
    begin = serve(memory, memory.slices[number], request)
    return max(begin, serve(memory, memory.slice_data[number], data))


@inlined
def _home(memory: MemorySystem) -> int:
    return home_of(memory, memory.route, memory.partition)


@compiled
def _l2_way(memory: MemorySystem, partition: int) -> Way:
    way = look_up(memory.l2, partition, l2_set(memory.route), memory.line)
    if dirty_sectors(memory.l2.evicted):
        write_back(memory, memory.l2.evicted)
    return way


@inlined
def _cross_link(memory: MemorySystem, packets: int, time: float) -> float:
    memory.link_work += packets * memory.link_cycles
    return max(time, serve(memory, memory.link[0], packets * memory.link_cycles))


@inlined
def _go_home(memory: MemorySystem, packets: int, request: float, time: float) -> float:
    """When a write reaches its line's home. From another partition, a slice passes it on."""
    if _home(memory) == memory.partition:
        return time
    near = memory.slices[_slice(memory, memory.partition)]
    return _cross_link(memory, packets, max(time, serve(memory, near, request)))


@inlined
def _contend(memory: MemorySystem, way: Way, time: float) -> None:
    """A store is slow to pass on while its line is being written from the home partition too."""
    if _home(memory) == memory.partition:
        way.ready = max(way.ready, int(time) + memory.contention_span)
    elif way.ready > time:
        _use_slice(memory, memory.partition, memory.contention_cycles, memory.contention_cycles)


@inlined
def _fill(memory: MemorySystem, way: Way, sectors: int, time: float) -> int:
    """When `sectors` of a line at home are ready, after fetching any that are absent."""
    valid = valid_sectors(way.key)
    if sectors & ~valid:
        fetched = memory.fetches[sectors & ~valid] & ~valid
        mark(way, fetched, 0)
        way.ready = max(way.ready, read_line(memory, memory.line, fetched, time))
    return max(way.ready, int(time) + memory.l2.latency)


@inlined
def _read_slice(memory: MemorySystem, partition: int, sectors: int) -> float:
    data = count_bits(sectors) * memory.read_cycles
    memory.slice_work += max(memory.least_read_cycles, data)
    return _use_slice(memory, partition, memory.least_read_cycles, data)


@inlined
def _read_l2(memory: MemorySystem, sectors: int, time: float) -> int:
    memory.l2.sectors += count_bits(sectors)
    partition, home = memory.partition, _home(memory)
    time = max(time, _read_slice(memory, partition, sectors))
    near = way = _l2_way(memory, partition)
    if home != partition:
        sectors &= ~valid_sectors(near.key)
        if not sectors:
            return max(near.ready, int(time) + memory.l2.latency)
        mark(near, sectors, 0)
        time = _cross_link(memory, count_bits(sectors), time)
        time = max(time, _read_slice(memory, home, sectors))
        way = _l2_way(memory, home)
    memory.l2.misses += count_bits(sectors & ~valid_sectors(way.key))
    ready = _fill(memory, way, sectors, time)
    if home != partition:
        ready += memory.far_latency
        near.ready = max(near.ready, ready)
    return ready


@inlined
def _send(memory: MemorySystem, packets: int, time: float) -> float:
    """When a request leaves its multiprocessor. A packet is a sector, or a request's details."""
    port = memory.ports[2 * memory.multiprocessor + 1]
    return max(time, serve(memory, port, packets * memory.store_port_cycles))


@inlined
def fetch_line(memory: MemorySystem, sectors: int, time: float) -> int:
    """When the sectors reach the registers from beyond L1."""
    cycles = count_bits(sectors) * memory.port_cycles
    time = _send(memory, 1, time) + memory.congestion * luck(memory, memory.line)
    time = max(time, serve(memory, memory.ports[2 * memory.multiprocessor], cycles))
    return _read_l2(memory, sectors, time)


@inlined
def _merge(memory: MemorySystem, reads: int) -> None:
    cycles = reads * memory.merge_cycles
    _use_slice(memory, _home(memory), cycles, cycles)
    if memory.homed:  # what waits for the slice stands in the way of the rest
        serve(memory, memory.link[0], cycles / memory.slice_count)


@inlined
def _dirty(memory: MemorySystem, way: Way, valid: int, sectors: int) -> None:
    """Mark sectors of the way that was last looked up as written.

    Reading a partly written line to complete it holds the slice. From an open row that goes on
    unseen, unless another write comes for the line.
    """
    reads, before = int(meets_merge(way)), way.key
    mark(way, valid, sectors)
    grew = not dirty_sectors(before) or (partial_sectors(way.key) and not partial_sectors(before))
    most = int(memory.dirty_ways + (l2_set(memory.route) & 7) / 8)  # a fraction is of the sets
    key = clean_beyond(memory.l2, most, memory.partial_ways) if grew else 0
    partial = count_bits(partial_sectors(key))
    if key and not write_back(memory, key):
        reads += 1 if partial * memory.sector_share == 64 else partial  # a whole line is one read
    elif partial:
        note_merge(memory.l2.ways[memory.l2.cleaned])
    if reads:
        _merge(memory, reads)


@inlined
def store_line(memory: MemorySystem, word: int, sent: int, joins: bool, time: float) -> int:
    """When L2 has acknowledged the store. The mask of partly written sectors is one more packet.

    One that `joins` an earlier store is no request of its own, and adds only `sent` sectors.
    """
    sectors, partial = events.line_sectors(word), events.line_partial_sectors(word)
    home, requests = _home(memory), int(not joins)
    if sent:
        packets = sent + requests * (partial != 0)
        time = _send(memory, packets, time)
        time = _go_home(memory, packets, requests * memory.least_read_cycles, time)
        data = packets * memory.write_cycles
        time = max(time, _use_slice(memory, home, requests * memory.least_write_cycles, data))
    way = _l2_way(memory, home)
    if requests:
        _contend(memory, way, time)
    unknown = partial & ~valid_sectors(way.key)
    _dirty(memory, way, sectors & ~partial, sectors)
    if unknown:
        add_written(way, events.line_filled(word), memory.sector_share)
    return int(time + memory.congestion) + memory.l2.latency


@compiled
def update_line(
    memory: MemorySystem,
    sectors: int,
    partial: int,
    passes: float,
    floats: int,
    time: float,
) -> int:
    """When an atomic's old values are back.

    Its sectors need `passes` more after their first, and `floats` sums wait each for the last
    in their sector.
    """
    partition, home, line = memory.partition, _home(memory), memory.line
    count = count_bits(sectors)
    packets = count + (count > 1)
    whole = count_bits(sectors & ~partial)
    time = _go_home(memory, packets, memory.least_read_cycles, _send(memory, packets, time))
    if home != partition:  # the slice that passes it on does no atomic of its own meanwhile
        passing = 2 * memory.write_cycles if whole else (1 + passes) * memory.passing_cycles
        time = max(time, serve(memory, memory.slice_data[_slice(memory, partition)], passing))
    cycles = whole * memory.write_cycles + (count - whole + passes) * memory.atomic_cycles
    if floats:
        sums = memory.float_sums[scramble(line << 3 | lowest_bit(sectors)) % FLOAT_SUMS]
        time = max(time, serve(memory, sums, floats * memory.float_atomic_cycles))
        cycles = max(cycles, (floats - 1) * memory.float_atomic_cycles)
    time = max(time, _use_slice(memory, home, memory.least_read_cycles, cycles))
    way = _l2_way(memory, home)
    if sectors & ~valid_sectors(way.key):  # it comes round again, once they are there
        _use_slice(memory, home, memory.least_read_cycles, cycles)
    ready = _fill(memory, way, sectors, time + cycles - memory.atomic_cycles)
    _dirty(memory, way, 0, sectors)
    return ready + memory.far_latency * (home != partition)
