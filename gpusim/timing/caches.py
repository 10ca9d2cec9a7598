"""Sectored, set-associative caches that evict the least recently used line."""

from __future__ import annotations

from gpusim.native.jit import inlined
from gpusim.timing.state import Cache, Way

_DIRTY_SHIFT = 8
_LINE_SHIFT = 16
_LINE_MASK = (1 << 46) - 1


@inlined
def scramble(number: int) -> int:
    """Bits that look random, for spreading addresses as a GPU's address hash does."""
    number *= 0x2545F4914F6CDD1D
    return (number ^ number >> 29) * 0x5851F42D4C957F2D


@inlined
def pick(bits: int, count: int) -> int:
    """A number below `count`, from the low 16 of `bits`."""
    return (bits & 0xFFFF) * count >> 16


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
def _set_of(cache: Cache, line: int) -> int:
    # Rotating the low bits by a hash of the rest spreads power-of-two strides over the sets, and
    # still lets a contiguous range fill them evenly.
    low = (cache.sets & -cache.sets) - 1
    high = line & ~low
    return (high | (line + (scramble(high) >> 32)) & low) % cache.sets


@inlined
def look_up(cache: Cache, which: int, line: int) -> Way:
    """The way of cache number `which` that holds `line`, which takes one if it had none."""
    line &= _LINE_MASK
    first = (which * cache.sets + _set_of(cache, line)) * cache.associativity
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
