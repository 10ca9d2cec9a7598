"""The global accesses that the assembler might merge with another, or drop."""

from __future__ import annotations

from collections import defaultdict

from gpusim.cuda.plan import Plan
from gpusim.ir.nodes import Instr, Value


def _births(plan: Plan) -> dict[Value, int]:
    return {
        value: position
        for position, block in enumerate(plan.graph)
        for value in (*block.params, *(each for instr in block.instrs for each in instr.results))
    }


def _updates(instr: Instr, earlier: list[Instr]) -> bool:
    """Whether it stores something new, where there has only been one load."""
    load, *others = earlier
    is_pair = (load.op, instr.op) == ("load", "store") and not others
    return is_pair and set(load.results).isdisjoint(instr.args)


def mergeable(plan: Plan) -> set[Instr]:
    """Those that repeat an address, if only from trip to trip, and those beside a vector.

    A vector's alignment tells the assembler that narrower accesses can be joined.
    """
    accesses = [
        (position, instr)
        for position, block in enumerate(plan.graph)
        for instr in block.instrs
        if instr.op in ("load", "store") and instr.detail.space == "global"
    ]
    sizes = defaultdict[frozenset[int], set[int]](set)
    for _, instr in accesses:
        sizes[instr.detail.buffers].add(instr.detail.size)
    born, found = _births(plan), set[Instr]()
    by_address = defaultdict[tuple[Value, int], list[Instr]](list)
    for position, instr in accesses:
        earlier = by_address[instr.args[0], instr.detail.offset]
        if (
            (earlier and not _updates(instr, earlier))
            or len(sizes[instr.detail.buffers]) > 1
            or born.get(instr.args[0], 0) < plan.headers.get(position, 0)
        ):
            found.add(instr)
        earlier.append(instr)
    return found
