"""Sectored, set-associative caches that evict the least recently used line."""

from __future__ import annotations

from gpusim.native.jit import inlined
from gpusim.timing.state import Cache, Way

_DIRTY_SHIFT = 8
_LINE_SHIFT = 16


@inlined
def _scramble(number: int) -> int:
    """Sixteen bits that look random."""
    number *= 0x2545F4914F6CDD1D
    return (number ^ number >> 29) * 0x5851F42D4C957F2D >> 48 & 0xFFFF


@inlined
def spread(number: int, count: int) -> int:
    """Which of `count` units serves `number`, in the manner of a GPU's address hash.

    Each group of `count` numbers is rotated by its own amount, so a contiguous range loads the
    units evenly and no stride favours one.
    """
    group = number // count
    unit = number - group * count + (_scramble(group) * count >> 16)
    return unit - count if unit >= count else unit


@inlined
def valid_sectors(key: int) -> int:
    return key & 0xFF


@inlined
def dirty_sectors(key: int) -> int:
    return key >> _DIRTY_SHIFT & 0xFF


@inlined
def line_of(key: int) -> int:
    return (key >> _LINE_SHIFT) - 1


@inlined
def mark(way: Way, valid: int, dirty: int) -> None:
    way.key |= valid | dirty << _DIRTY_SHIFT


@inlined
def _folded(cache: Cache, line: int) -> int:
    # Rotating the low bits by a hash of the rest spreads power-of-two strides over the sets, and
    # still lets a contiguous range fill them evenly.
    low = (cache.sets & -cache.sets) - 1
    high = line & ~low
    return high | (line + _scramble(high)) & low


@inlined
def owner(cache: Cache, line: int, count: int) -> int:
    """Which of `count` caches `line` belongs to. The lines of one set take turns."""
    row, index = divmod(_folded(cache, line), cache.sets)
    return (row + _scramble(index)) % count


@inlined
def look_up(cache: Cache, which: int, line: int) -> Way:
    """The way of cache number `which` that holds `line`, which takes one if it had none."""
    first = (which * cache.sets + _folded(cache, line) % cache.sets) * cache.associativity
    ways, tag = cache.ways, line + 1
    key, ready = tag << _LINE_SHIFT, 0
    for index in range(first, first + cache.associativity):
        way = ways[index]
        key, way.key = way.key, key
        ready, way.ready = way.ready, ready
        if key >> _LINE_SHIFT == tag:
            ways[first].key, ways[first].ready = key, ready
            key = 0
        if key == 0:
            break
    cache.evicted = key
    return ways[first]
