"""Register allocation. Each value is defined once, so one walk in block order colours them all."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterable
from itertools import accumulate

from gpusim.lower.program import Instruction, registers_in
from gpusim.lower.select import Pool, Selected


def _reads(instruction: Instruction) -> set[int]:
    witnessed = (word for _, words in instruction.witnesses for word in words)
    return registers_in((*instruction.reads, *witnessed))


def _read_at_end(selected: Selected) -> set[int]:
    return registers_in((*selected.condition, *(source for _, source in selected.moves)))


def _liveness(blocks: list[Selected]) -> tuple[list[set[int]], list[set[int]]]:
    """The registers live into each block, its parameters aside, and out of it."""
    position = {selected.block: index for index, selected in enumerate(blocks)}
    defined = [
        {*each.params, *(register for i in each.instructions for register in i.writes)}
        for each in blocks
    ]
    live_out = [_read_at_end(each) for each in blocks]
    live_in = [
        live.union(*map(_reads, each.instructions)) - own
        for each, live, own in zip(blocks, live_out, defined, strict=True)
    ]
    changed = True
    while changed:
        changed = False
        for index in reversed(range(len(blocks))):
            before = len(live_out[index])
            live_out[index].update(*(live_in[position[t]] for t in blocks[index].block.targets))
            live_in[index] |= live_out[index] - defined[index]
            changed |= len(live_out[index]) > before
    return live_in, live_out


def _families(blocks: list[Selected], pools: list[Pool]) -> dict[int, int]:
    """Joins each parameter with the registers that are moved into it. Maps members to a leader."""
    parent: dict[int, int] = {}

    def leader(register: int) -> int:
        while parent.setdefault(register, register) != register:
            parent[register] = register = parent[parent[register]]
        return register

    for selected in blocks:
        for target, source in selected.moves:
            if source.kind == "register" and pools[source.index] == pools[target]:
                parent[leader(target)] = leader(source.index)
    return {register: leader(register) for register in list(parent)}


class _Colouring:
    """A family's first member reserves its colour for the others, so that the moves vanish."""

    def __init__(self, pools: list[Pool], families: dict[int, int]) -> None:
        self.pools, self.families = pools, families
        self.colours: dict[int, int] = {}
        self.sizes = [0] * len(Pool)
        self.awaited = Counter(families.values())
        self.reserved: dict[int, tuple[Pool, int]] = {}  # by family
        self.holders: Counter[tuple[Pool, int]] = Counter()  # the families that reserve a colour
        self.busy: set[tuple[Pool, int]] = set()
        self.free: list[list[int]] = []

    def _slot(self, register: int) -> tuple[Pool, int]:
        return self.pools[register], self.colours[register]

    def start(self, live: set[int]) -> None:
        self.busy = set(map(self._slot, live))
        self.free = [list(range(size)) for size in self.sizes]

    def release(self, registers: Iterable[int]) -> None:
        for pool, colour in map(self._slot, registers):
            self.busy.discard((pool, colour))
            heapq.heappush(self.free[pool], colour)

    def _lowest_free(self, pool: Pool) -> tuple[Pool, int]:
        while self.free[pool]:
            slot = (pool, heapq.heappop(self.free[pool]))
            if slot not in self.busy and not self.holders[slot]:
                return slot
        self.sizes[pool] += 1
        return pool, self.sizes[pool] - 1

    def assign(self, register: int) -> None:
        family = self.families.get(register, -1)
        slot = self.reserved.get(family)
        if slot is None or slot in self.busy:
            slot = self._lowest_free(self.pools[register])
        self.colours[register] = slot[1]
        self.busy.add(slot)
        if family >= 0:
            if family not in self.reserved:
                self.reserved[family] = slot
                self.holders[slot] += 1
            self.awaited[family] -= 1
            if not self.awaited[family]:
                self.holders[self.reserved.pop(family)] -= 1


def allocate(blocks: list[Selected], pools: list[Pool]) -> tuple[dict[int, int], list[int]]:
    """The row of each virtual register, and the number of rows in each pool."""
    colouring = _Colouring(pools, _families(blocks, pools))
    for selected, live_in, live in zip(blocks, *_liveness(blocks), strict=True):
        deaths = []
        for instruction in reversed(selected.instructions):
            reads = _reads(instruction)
            deaths.append((reads - live, set(instruction.writes) - live))
            live.difference_update(instruction.writes)
            live |= reads
        colouring.start(live_in)
        for register in selected.params:
            colouring.assign(register)
        colouring.release(set(selected.params) - live)
        for instruction, (last_reads, unused) in zip(
            selected.instructions, reversed(deaths), strict=True
        ):
            colouring.release(last_reads)
            for register in instruction.writes:
                colouring.assign(register)
            colouring.release(unused)
    starts = [0, *accumulate(colouring.sizes)]
    rows = {register: starts[pools[register]] + c for register, c in colouring.colours.items()}
    return rows, colouring.sizes
