"""The accesses that the assembler might merge with another, or drop."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator

from gpusim.cuda.plan import Plan
from gpusim.ir import ops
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


def _repeated_loads(plan: Plan) -> Iterator[Instr]:
    """Those whose address is computed as an earlier one's is, if only in a branch's other arm."""
    firsts: dict[Hashable, Instr] = {}
    twins: dict[Value, Value] = {}
    for instr in plan.instructions:
        args = [twins.get(arg, arg) for arg in instr.args]
        if instr.op in ops.ARITHMETIC:
            first = firsts.setdefault((instr.op, instr.results[0].dtype, *args), instr)
            twins[instr.results[0]] = first.results[0]
        elif instr.op == "load":
            place = (instr.detail.space, args[0], instr.detail.offset)
            if firsts.setdefault(place, instr) is not instr:
                yield instr


def mergeable(plan: Plan, plain_loads: set[Instr]) -> set[Instr]:
    """Those that repeat an address, if only from trip to trip, and those that could be a vector.

    For that it must know their alignment: in shared memory, or beside a wider access. It leaves
    shared accesses alone unless they are plain.
    """
    accesses = [
        (position, instr)
        for position, block in enumerate(plan.graph)
        for instr in block.instrs
        if instr.op in ("load", "store") and instr.detail.space != "local"
    ]
    sizes = defaultdict[frozenset[int], set[int]](set)
    for _, instr in accesses:
        sizes[instr.detail.buffers].add(instr.detail.size)
    born, found = _births(plan), plain_loads.intersection(_repeated_loads(plan))
    by_address = defaultdict[tuple[Value, int], list[Instr]](list)
    for position, instr in accesses:
        is_global = instr.detail.space == "global"
        earlier = by_address[instr.args[0], instr.detail.offset if is_global else 0]
        if (is_global or instr in plain_loads) and (
            (earlier and not _updates(instr, earlier))
            or len(sizes[instr.detail.buffers]) > 1
            or born.get(instr.args[0], 0) < plan.headers.get(position, 0)
        ):
            found.add(instr)
        earlier.append(instr)
    return found
