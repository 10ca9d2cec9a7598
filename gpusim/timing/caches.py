"""Sectored, set-associative caches that evict the least recently used line."""

from __future__ import annotations

from gpusim.native.jit import count_bits, inlined
from gpusim.timing.memory_state import Cache, Way

_DIRTY_SHIFT = 8
_FILLED_SHIFT = 16
_LINE_SHIFT = 24
_MERGING = 0x80 << _FILLED_SHIFT  # in L2, above any amount filled


@inlined
def valid_sectors(key: int) -> int:
    return key & 0xFF


@inlined
def dirty_sectors(key: int) -> int:
    return key >> _DIRTY_SHIFT & 0xFF


@inlined
def partial_sectors(key: int) -> int:
    return dirty_sectors(key) & ~valid_sectors(key)


@inlined
def line_of(key: int) -> int:
    return (key >> _LINE_SHIFT) - 1


@inlined
def mark(way: Way, valid: int, dirty: int) -> None:
    way.key |= valid | dirty << _DIRTY_SHIFT


@inlined
def add_written(way: Way, filled: int, sector_share: int) -> None:
    """Partly written sectors are whole once as much has been written as they hold.

    Both amounts are in 64ths of a line.
    """
    key = way.key
    filled += key >> _FILLED_SHIFT & 0xFF
    partial = partial_sectors(key)
    if filled >= count_bits(partial) * sector_share:
        key, filled = key | partial, 0
    way.key = key & ~(0xFF << _FILLED_SHIFT) | filled << _FILLED_SHIFT


@inlined
def note_merge(way: Way) -> None:
    way.key |= _MERGING


@inlined
def meets_merge(way: Way) -> bool:
    """Whether this is the first write to the line since `note_merge`."""
    key, way.key = way.key, way.key & ~_MERGING
    return key != way.key


@inlined
def store_entry(key: int) -> int:
    return key >> _FILLED_SHIFT & 0xFF


@inlined
def note_store(way: Way, entry: int, sectors: int, joins: bool) -> int:
    """The sectors that a store adds to those which it joins in a line of L1.

    Nothing there is dirty, so those bits and the next hold its open store's sectors and entry.
    """
    earlier = dirty_sectors(way.key) * joins
    way.key &= ~(0xFFFF << _DIRTY_SHIFT)
    way.key |= (earlier | sectors) << _DIRTY_SHIFT | entry << _FILLED_SHIFT
    return sectors & ~earlier


@inlined
def look_up(cache: Cache, which: int, index: int, line: int) -> Way:
    """The way of set `index` of cache `which` that holds `line`. It takes one if it had none."""
    number = which * cache.sets + index
    ways, first, tag = cache.ways, number * cache.associativity, line + 1
    if not ways[first].key:
        cache.used[cache.used_count] = number
        cache.used_count += 1
    key, ready = tag << _LINE_SHIFT, 0
    for position in range(first, first + cache.associativity):
        way = ways[position]
        key, way.key = way.key, key
        ready, way.ready = way.ready, ready
        if key >> _LINE_SHIFT == tag:
            ways[first].key, ways[first].ready = key, ready
            key = 0
        if key == 0:
            break
    cache.evicted, cache.first = key, first
    return ways[first]


@inlined
def replace_ready(cache: Cache, which: int, index: int, line: int, old: int, new: int) -> None:
    """Change when `line` arrives, if it is still there and nothing else has changed that."""
    first = (which * cache.sets + index) * cache.associativity
    for position in range(first, first + cache.associativity):
        way = cache.ways[position]
        if line_of(way.key) == line:
            way.ready = new if way.ready == old else way.ready
            break


@inlined
def clean_beyond(cache: Cache, most: int, most_partial: int) -> int:
    """If the set last looked up has too many dirty ways, clean one and return its old key.

    Those with a partly written sector, which need a mask of bytes, have a limit of their own.
    Beyond that, only such sectors are cleaned, and the key has no others as dirty.
    """
    if min(most, most_partial) >= cache.associativity:
        return 0
    for index in range(cache.first, cache.first + cache.associativity):
        way = cache.ways[index]
        key, dirty = way.key, dirty_sectors(way.key)
        most -= dirty != 0
        most_partial -= partial_sectors(key) != 0
        if min(most, most_partial) < 0:
            kept = 0 if most < 0 else dirty & valid_sectors(key)
            way.key = key & -1 << _LINE_SHIFT | valid_sectors(key) | dirty | kept << _DIRTY_SHIFT
            cache.cleaned = index
            return key ^ kept << _DIRTY_SHIFT
    return 0
