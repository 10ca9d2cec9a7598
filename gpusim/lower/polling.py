"""Loops that wait for another thread.

Lanes that spin in such a loop let the lanes beyond it go on, or a lock would never be released.
Those that go ahead must still wait for the spinners wherever the whole warp takes part, and a
`converge` instruction marks each such place. Its detail has a bit for each loop that leads there.
"""

from __future__ import annotations

from gpusim.ir import ops
from gpusim.ir.nodes import Instr, Value
from gpusim.ir.types import INTEGERS
from gpusim.lower.graph import Block, Graph, incoming_values, loops

_BITS = 62


def _exit_conditions(body: Graph) -> list[Value]:
    repeating = {body[-1]}
    for block in reversed(body):
        if repeating.intersection(block.targets):
            repeating.add(block)
    return [
        block.condition
        for block in body
        if block.condition and block in repeating and not repeating.issuperset(block.targets)
    ]


def _polls(body: Graph, incoming: dict[Value, list[Value]]) -> bool:
    """Whether leaving depends on an atomic, or on reading one address and on no counter."""
    instrs = {instr for block in body for instr in block.instrs}
    params = {param for block in body for param in block.params}
    conditions = [block.condition for block in body if block.condition]
    pending, seen = _exit_conditions(body), set()
    rereads = counts = False
    while pending:
        value = pending.pop()
        if value in seen:
            continue
        seen.add(value)
        if value in params:
            is_counter = value in body[0].params and value.dtype in INTEGERS
            counts |= is_counter
            pending += incoming[value] + ([] if is_counter else conditions)
        elif value.source and value.source in instrs:
            if value.source.is_atomic:
                return True
            address = value.source.args[0] if value.source.op == "load" else value
            rereads |= address.source not in instrs and address not in params
            pending += value.source.args
    return rereads and not counts


def mark_polling(graph: Graph) -> dict[Block, int]:
    """Insert the `converge` instructions, and return the last block and bit of each such loop."""
    incoming, extents = incoming_values(graph), loops(graph)
    latches = [
        graph[end] for start, end in extents.items() if _polls(graph[start : end + 1], incoming)
    ]
    bits = {latch: 1 << index % _BITS for index, latch in enumerate(latches)}
    if not bits:
        return bits
    starting: dict[Block, int] = {}  # the loops that a block follows or lies in
    for start, end in extents.items():
        starting[graph[start]] = bits.get(graph[end], 0)
    for block in graph:
        for target in block.targets:
            starting[target] = starting.get(target, 0) | starting.get(block, 0)
        block.instrs = _with_meetings(block.instrs, starting.get(block, 0))
    for start, end in extents.items():
        # No lane starts another trip alone if it would meet the others in that trip.
        body, latch = graph[start : end + 1], graph[end]
        inner = sum({bits.get(block, 0) for block in body[:-1]})
        if inner and any(instr.op in ops.CONVERGENT for block in body for instr in block.instrs):
            latch.instrs.append(Instr("converge", (), (), latch.stack, inner))
    return bits


def _with_meetings(instrs: list[Instr], loop_bits: int) -> list[Instr]:
    marked = []
    for instr in instrs:
        if loop_bits and instr.op in ops.CONVERGENT:
            marked.append(Instr("converge", (), (), instr.stack, loop_bits))
        marked.append(instr)
    return marked
