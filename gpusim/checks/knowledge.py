"""Vector clocks over a whole grid, as tries that share what they have in common.

A clock maps a key to a time, and is named by its root; 0 is the empty one. A clock never changes,
so handing one on is free, and joining two costs only as much as they differ.
"""

from __future__ import annotations

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from gpusim.native.jit import as_int, compiled, inlined
from gpusim.native.structs import Struct

_BITS, _FANOUT = 3, 8
_FRAME = 16  # of a join: two nodes, the next child, and from _FANOUT on the joined children
_DEEPEST = 16
_RECENT_BITS = 12


class Clocks(Struct):
    nodes: NDArray[np.int64]  # each has _FANOUT children, or at level 0 times
    count: int
    room: int
    top: int  # the roots' level
    full: int
    recent: NDArray[np.int32]  # joins: two nodes and the result, at a hash of the two
    frames: Annotated[NDArray[np.int64], _FRAME * _DEEPEST]


def make_clocks(keys: int, room: int) -> Clocks:
    nodes = np.zeros(_FANOUT * room, np.int64)
    recent = np.zeros(3 << _RECENT_BITS, np.int32)
    return Clocks(recent=recent, nodes=nodes, count=1, room=room, top=keys.bit_length() // _BITS)


@inlined
def time_of(clocks: Clocks, clock: int, key: int) -> int:
    for level in range(clocks.top, -1, -1):
        clock = clocks.nodes[_FANOUT * clock + (key >> _BITS * level & _FANOUT - 1)]
    return clock


@compiled
def _copy(clocks: Clocks, children: NDArray[np.int64], first: int) -> int:
    """A new node; or if there is no room, the empty one."""
    if clocks.count == clocks.room:
        clocks.full = 1
        return 0
    for child in range(_FANOUT):
        clocks.nodes[_FANOUT * clocks.count + child] = children[first + child]
    clocks.count += 1
    return clocks.count - 1


@compiled
def raised(clocks: Clocks, clock: int, key: int, time: int, unshared: int) -> int:
    """With at least `time` at `key`. Nodes from `unshared` on are the caller's alone to change."""
    if time_of(clocks, clock, key) >= time:
        return clock
    root = node = clock if clock >= unshared else _copy(clocks, clocks.nodes, _FANOUT * clock)
    for level in range(clocks.top, 0, -1):
        at = _FANOUT * node + (key >> _BITS * level & _FANOUT - 1)
        node = clocks.nodes[at]
        if node < unshared:
            node = _copy(clocks, clocks.nodes, _FANOUT * node)
        if clocks.full:
            return 0
        clocks.nodes[at] = node
    if not clocks.full:
        clocks.nodes[_FANOUT * node + (key & _FANOUT - 1)] = time
    return root


@inlined
def _has(clocks: Clocks, node: int, frame: int) -> bool:
    differences = 0
    for child in range(_FANOUT):
        differences |= clocks.nodes[_FANOUT * node + child] ^ clocks.frames[frame + _FANOUT + child]
    return differences == 0


@inlined
def _recent(older: int, newer: int) -> int:
    mixed = (older << 32 | newer) * 0x1E3779B97F4A7C15
    return 3 * (mixed >> 64 - _RECENT_BITS & (1 << _RECENT_BITS) - 1)


@inlined
def _known_join(clocks: Clocks, older: int, newer: int) -> int:
    """Or -1. Threads that poll one location ask for much the same joins."""
    if not older or older == newer:
        return newer
    at = _recent(older, newer)
    if clocks.recent[at] == older and clocks.recent[at + 1] == newer:
        return as_int(clocks.recent[at + 2])
    return -1


@compiled
def _join(clocks: Clocks, older: int, newer: int) -> int:
    frames, recent, level = clocks.frames, clocks.recent, clocks.top
    frame = _FRAME * level
    frames[frame], frames[frame + 1], frames[frame + 2] = older, newer, 0
    while True:
        older, newer, child = frames[frame], frames[frame + 1], frames[frame + 2]
        if child < _FANOUT:
            a, b = clocks.nodes[_FANOUT * older + child], clocks.nodes[_FANOUT * newer + child]
            older, newer = min(a, b), max(a, b)
            result = _known_join(clocks, older, newer) if level else newer
            if result < 0:
                level, frame = level - 1, frame - _FRAME
                frames[frame], frames[frame + 1], frames[frame + 2] = older, newer, 0
                continue
        else:
            result = newer if _has(clocks, newer, frame) else older
            if not _has(clocks, result, frame):
                result = _copy(clocks, frames, frame + _FANOUT)
            at = _recent(older, newer)
            recent[at], recent[at + 1], recent[at + 2] = older, newer, result
            if level == clocks.top:
                return result
            level, frame = level + 1, frame + _FRAME
        frames[frame + _FANOUT + frames[frame + 2]] = result
        frames[frame + 2] += 1


@inlined
def join(clocks: Clocks, a: int, b: int) -> int:
    """The later time at every key."""
    older, newer = min(a, b), max(a, b)
    result = _known_join(clocks, older, newer)
    return _join(clocks, older, newer) if result < 0 else result
