"""What a pattern of addresses costs: sectors in global memory, wavefronts in shared memory."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusim.engine import events, rows
from gpusim.engine.state import CHUNK, MOST_LINES, OBSERVE, UPDATE, Code, Engine, Pattern
from gpusim.ir.types import U64
from gpusim.native.jit import compiled, count_bits, emitted, inlined, location, lowest_bit
from gpusim.native.lanes import Lanes
from gpusim.native.structs import array_at

# Parts of the engine's scratch, for global accesses: an open hash table from line to its index;
# then for each line its place in that table, its bytes touched (a bit each), and those by sector.
_HASH_SIZE = 512
_PLACES = _HASH_SIZE
_TOUCHED = _PLACES + MOST_LINES
_FILLED = _TOUCHED + 4 * MOST_LINES
# For shared accesses: each bank's number of distinct words, then those words.
_DEPTHS = _FILLED + 8 * MOST_LINES
_WORDS = _DEPTHS + 64
_DEEPEST = 256
SCRATCH_WORDS = _WORDS + 64 * _DEEPEST

_numbers_at = array_at(np.int64)


@compiled
def _line_index(engine: Engine, pattern: Pattern, line: int) -> int:
    scratch = engine.scratch
    place = line * 0x9E3779B1 >> 16 & _HASH_SIZE - 1
    while scratch[place]:
        index: int = scratch[place] - 1
        if events.line_number(pattern.lines[index]) == line:
            return index
        place = place + 1 & _HASH_SIZE - 1
    index = pattern.line_count
    pattern.line_count += 1
    pattern.lines[index] = events.line_word(line, 0, 0, 0)
    scratch[place], scratch[_PLACES + index] = index + 1, place
    for part in range(4):
        scratch[_TOUCHED + 4 * index + part] = 0
    for sector in range(8):
        scratch[_FILLED + 8 * index + sector] = 0
    return index


@compiled
def count_sectors(engine: Engine, code: Code, pattern: Pattern, start: int) -> None:
    """The distinct sectors touched, and the fewest that could hold as many distinct bytes."""
    scratch, unit, distinct = engine.scratch, code.alignment, 0
    pattern.line_count = pattern.event_cost = 0
    for bank in range(engine.banks):
        scratch[_DEPTHS + bank] = 0
    lanes = pattern.lanes
    while lanes:
        address = start + pattern.offsets[lowest_bit(lanes)]
        lanes &= lanes - 1
        end = address + code.size
        while address < end:
            index = _line_index(engine, pattern, address >> engine.line_shift)
            within = address & (1 << engine.line_shift) - 1
            touched, bit = _TOUCHED + 4 * index + (within >> 6), 1 << (within & 63)
            if not scratch[touched] >> (within & 60) & 15:
                depth = _DEPTHS + (address >> 2 & engine.banks - 1)
                scratch[depth] += 1
                pattern.event_cost = max(pattern.event_cost, scratch[depth])
            if not scratch[touched] & bit:
                scratch[touched] |= bit
                scratch[_FILLED + 8 * index + (within >> engine.sector_shift)] += unit
                sector = 1 << (within >> engine.sector_shift)
                pattern.lines[index] |= events.line_word(0, sector, 0, 0)
                distinct += unit
            address += unit
    pattern.cost = 0
    for index in range(pattern.line_count):
        scratch[scratch[_PLACES + index]] = 0
        sectors = events.line_sectors(pattern.lines[index])
        pattern.cost += count_bits(sectors)
        while sectors:
            filled = scratch[_FILLED + 8 * index + lowest_bit(sectors)]
            if filled < 1 << engine.sector_shift:
                share = -(-64 * filled >> engine.line_shift)
                pattern.lines[index] += events.line_word(0, 0, sectors & -sectors, share)
            sectors &= sectors - 1
    pattern.ideal = (distinct - 1 >> engine.sector_shift) + 1
    if UPDATE <= code.mode < OBSERVE:
        apart = distinct == count_bits(pattern.lanes) * code.size
        pattern.event_cost = 1 if apart else _repeats(engine, pattern, start)


@emitted
def _chunk_within(builder: Any, numbers: Any, least: Any, count: Any) -> Any:
    distances: Any = Lanes.load(builder, numbers, U64, CHUNK) - rows.splat(builder, least, U64)
    return (distances < rows.splat(builder, count, U64)).to_bits()


@inlined
def _lanes_within(numbers: NDArray[np.int64], lanes: int, least: int, count: int) -> int:
    """Those of `lanes` whose number is one of the `count` from `least` on."""
    found = _chunk_within(numbers, least, count)
    if lanes >> CHUNK:
        found |= _chunk_within(location(numbers) + 8 * CHUNK, least, count) << CHUNK
    return found & lanes


@compiled
def _repeats(engine: Engine, pattern: Pattern, start: int) -> int:
    """A global atomic's cost. A sector takes as many passes as its fullest address has lanes."""
    most, passes, lanes, size = 1, 0, pattern.lanes, 1 << engine.sector_shift
    while lanes:
        sector = (start + pattern.offsets[lowest_bit(lanes)] & -size) - start
        fullest, others = 1, _lanes_within(pattern.offsets, lanes, sector, size)
        lanes &= ~others
        while others & others - 1:
            same = _lanes_within(pattern.offsets, others, pattern.offsets[lowest_bit(others)], 1)
            fullest, others = max(fullest, count_bits(same)), others & ~same
        most, passes = max(most, fullest), passes + fullest - 1
    return most | passes << 8


@compiled
def count_local_wavefronts(engine: Engine, code: Code, pattern: Pattern) -> None:
    """A GPU interleaves the threads' local words, so each distinct index takes a pass."""
    pattern.line_count, pattern.cost, pattern.ideal = 0, 0, (code.size + 3) >> 2
    lanes, indices = pattern.lanes, _numbers_at(location(engine.scratch) + 8 * _WORDS)
    for lane in range(engine.warp_size):
        indices[lane] = pattern.offsets[lane] % code.thread_stride
    while lanes:
        lanes &= ~_lanes_within(indices, lanes, indices[lowest_bit(lanes)], 1)
        pattern.cost += pattern.ideal
    pattern.event_cost = pattern.cost


@compiled
def _shares_with(pattern: Pattern, distance: int) -> bool:
    """Whether every lane has the address of lane ^ distance, where that lane is active."""
    lanes = pattern.lanes
    while lanes:
        lane = lowest_bit(lanes)
        partner = lane ^ distance
        if pattern.lanes >> partner & 1 and pattern.offsets[partner] != pattern.offsets[lane]:
            return False
        lanes &= lanes - 1
    return True


@compiled
def _fullest_bank(
    engine: Engine, code: Code, pattern: Pattern, start: int, lanes: int, in_turn: bool
) -> int:
    """Its distinct words, or all its words if lanes with one address go `in_turn`."""
    scratch, fullest = engine.scratch, 0
    for bank in range(engine.banks):
        scratch[_DEPTHS + bank] = 0
    while lanes:
        first = start + pattern.offsets[lowest_bit(lanes)] >> 2
        lanes &= lanes - 1
        for word in range(first, first + (code.size + 3 >> 2)):
            bank = word & engine.banks - 1
            depth, seen = scratch[_DEPTHS + bank], _WORDS + _DEEPEST * bank
            index = depth if in_turn else 0
            while index < depth and scratch[seen + index] != word:
                index += 1
            if index == depth:
                scratch[seen + depth], scratch[_DEPTHS + bank] = word, depth + 1
                fullest = max(fullest, depth + 1)
    return fullest


@compiled
def count_wavefronts(engine: Engine, code: Code, pattern: Pattern, start: int) -> None:
    """Each group of lanes takes as many as its fullest bank has words; ideally it takes one."""
    group = code.groups
    if code.paired_groups and (_shares_with(pattern, 1) or _shares_with(pattern, 2)):
        group = code.paired_groups
    pattern.line_count, pattern.cost, pattern.ideal = 0, 0, 0
    is_atomic, together = UPDATE <= code.mode < OBSERVE, 0
    while engine.lane_groups[group]:
        lanes = engine.lane_groups[group] & pattern.lanes
        if lanes:
            pattern.cost += _fullest_bank(engine, code, pattern, start, lanes, is_atomic)
            pattern.ideal += 1
            if is_atomic:
                together += _fullest_bank(engine, code, pattern, start, lanes, False)
        group += 1
    pattern.event_cost = min(pattern.cost, 0xFF) | together << 8
