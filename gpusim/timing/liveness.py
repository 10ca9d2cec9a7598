"""Atomics whose results no counted instruction reads.

A GPU gives such an atomic no register, so whatever the engine next keeps there must not wait.
"""

from __future__ import annotations

from gpusim.lower.program import Instruction


def unread_atomics(instructions: list[Instruction]) -> set[int]:
    """The pcs of the atomics whose old value is dropped."""
    atomics = [pc for pc, each in enumerate(instructions) if each.op == "atomic" and each.writes]
    if not atomics:
        return set()
    reads = [
        sum({1 << operand.index for operand in each.reads if operand.kind == "register"})
        * each.counted
        for each in instructions
    ]
    writes = [sum({1 << register for register in each.writes}) for each in instructions]
    live = [0] * (len(instructions) + 1)  # before each instruction, a bit for each register
    changed = True
    while changed:
        changed = False
        for pc, each in reversed(list(enumerate(instructions))):
            after = 0
            for successor in each.targets or [pc + 1] * (each.op != "exit"):
                after |= live[successor]
            before = reads[pc] | after & ~writes[pc]
            changed |= before != live[pc]
            live[pc] = before
    return {pc for pc in atomics if not writes[pc] & live[pc + 1]}
