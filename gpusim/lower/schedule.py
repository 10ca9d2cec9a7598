"""Moves loads up their block, so that their latencies overlap as on a compiled kernel."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterator
from itertools import product

from gpusim.ir import ops
from gpusim.ir.nodes import Instr, Value
from gpusim.lower.graph import Graph
from gpusim.lower.idioms import has_branch
from gpusim.lower.pressure import Pressure, words_in_flight

UNCHANGING = ("invariant", "constant")
"""The modes of loads that may pass a store. Any others could be of the same array."""

_MOST_IN_FLIGHT = {"shared": 16, "global": 32}  # words
_PASSIVE = ("check", "identity", "launch_constant", "undefined")


def _is_load(instr: Instr, space: str) -> bool:
    return instr.op == "load" and instr.detail.space == space and not instr.is_atomic


def _stops_loads(instr: Instr, space: str, used: set[Value]) -> bool:
    """No load passes a synchronisation. A sum in another space that nobody reads here is none."""
    if instr.op == "atomic" and instr.detail.space != space and instr.detail.mode == "add":
        return not used.isdisjoint(instr.results)
    if instr.op in ("load", "store"):
        return instr.is_atomic
    return has_branch(instr) or (instr.op not in ops.ARITHMETIC and instr.op not in _PASSIVE)


def _regions(instrs: list[Instr], space: str, used: set[Value]) -> Iterator[list[Instr]]:
    """The stretches within which loads from `space` may move."""
    region: list[Instr] = []
    has_store = False
    for instr in instrs:
        may_alias = has_store and _is_load(instr, space) and instr.detail.mode not in UNCHANGING
        if may_alias or (_is_load(instr, space) and instr.detail.follows_branch):
            yield region
            region, has_store = [], False
        region.append(instr)
        has_store |= instr.op == "store" and instr.detail.space == space
        if _stops_loads(instr, space, used):
            yield region
            region, has_store = [], False
    yield region


class _Hoisting:
    """Each load goes out as soon as its results fit beside those that are not yet used up."""

    def __init__(self, region: list[Instr], space: str, room: int) -> None:
        self.space, self.room = space, room
        self.waiting = {instr: index for index, instr in enumerate(region)}
        self.loads = deque(instr for instr in region if _is_load(instr, space))
        self.checks = deque(instr for instr in region if instr.op == "check")
        self.readers = Counter(arg for instr in region for arg in instr.args)
        self.in_flight: set[Value] = set()
        self.blocker: Instr | None = None
        self.ordered: list[Instr] = []
        for instr in region:
            while self.loads and self._send(self.loads[0], is_due=self.loads[0] is instr):
                self.loads.popleft()
            if instr in self.waiting:
                self._emit(instr)

    def _emit(self, instr: Instr) -> None:
        del self.waiting[instr]
        self.ordered.append(instr)
        self.readers.subtract(instr.args)
        self.in_flight.difference_update(arg for arg in instr.args if not self.readers[arg])

    def _send(self, load: Instr, is_due: bool) -> bool:
        """Emit a load after all that it needs. Checks stay in order and before their loads."""
        is_full = len(self.in_flight) + len(load.results) > self.room
        if self.blocker in self.waiting or (is_full and not is_due):
            return False
        while self.checks and self.checks[0] not in self.waiting:
            self.checks.popleft()
        pending, needed = [load], set()
        for check in self.checks:
            if self.waiting[check] > self.waiting[load]:
                break
            pending.append(check)
        while pending:
            instr = pending.pop()
            if instr in self.waiting and instr not in needed:
                needed.add(instr)
                pending += [value.source for value in instr.args + instr.witnesses if value.source]
        in_order = sorted(needed, key=self.waiting.__getitem__)
        if others := [i for i in in_order if i.op == "load" and not _is_load(i, self.space)]:
            self.blocker = others[-1]  # a store here may change what those read
            return False
        for instr in in_order:
            self._emit(instr)
        self.in_flight.update(value for value in load.results if self.readers[value])
        return True


def hoist_loads(graph: Graph, pressure: Pressure) -> Graph:
    used = {value for block in graph for value in block.uses()}
    for block, (space, most) in product(graph, _MOST_IN_FLIGHT.items()):
        if any(_is_load(instr, space) for instr in block.instrs):
            room = min(words_in_flight(pressure.room, pressure.live[block]), most)
            regions = _regions(block.instrs, space, used)
            block.instrs = [i for part in regions for i in _Hoisting(part, space, room).ordered]
    return graph
