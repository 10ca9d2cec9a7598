"""Sectored, set-associative caches that evict the least recently used line."""

from __future__ import annotations

from gpusim.native.jit import inlined
from gpusim.timing.state import Cache, Way

_DIRTY_SHIFT = 8
_LINE_SHIFT = 16


@inlined
def scramble(number: int) -> int:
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
    unit = number - group * count + (scramble(group) * count >> 16)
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
    # Flipping the low bits by a hash of the rest spreads power-of-two strides over the sets, and
    # still lets a contiguous range fill them evenly.
    low = (cache.sets & -cache.sets) - 1
    return line ^ scramble(line & ~low) & low


@inlined
def owner(cache: Cache, line: int, count: int, shift: int) -> int:
    """Which of `count` caches `line` belongs to, in spans of `1 << shift` lines.

    The lines of one set take turns.
    """
    row, index = divmod(_folded(cache, line), cache.sets)
    return (row + scramble(index >> shift)) % count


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
    cache.evicted, cache.first = key, first
    return ways[first]


@inlined
def clean_beyond(cache: Cache, most: int) -> int:
    """If the set last looked up has over `most` dirty ways, clean one and return its old key.

    A line with a partly written sector counts twice, as it keeps a mask of bytes too.
    """
    for index in range(cache.first, cache.first + cache.associativity):
        way = cache.ways[index]
        key, dirty = way.key, dirty_sectors(way.key)
        most -= (dirty != 0) + (dirty & ~valid_sectors(key) != 0)
        if most < 0:
            way.key = key ^ dirty << _DIRTY_SHIFT | dirty
            return key
    return 0
