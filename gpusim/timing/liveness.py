"""Which registers hold a value that a counted instruction will read."""

from __future__ import annotations

from collections.abc import Iterable

from gpusim.lower.program import Instruction, registers_in


def mask_of(registers: Iterable[int]) -> int:
    return sum({1 << register for register in registers})


def registers_read(each: Instruction) -> set[int]:
    return registers_in(each.reads)


def live_registers(code: list[Instruction]) -> list[int]:
    """Before each instruction and after the last, a bit for each register."""
    reads = [mask_of(registers_read(each)) * each.counted for each in code]
    writes = [mask_of(each.writes) for each in code]
    live = [0] * (len(code) + 1)
    has_loops = changed = any(t <= pc for pc, each in enumerate(code) for t in each.targets)
    while True:
        for pc, each in reversed(list(enumerate(code))):
            after = 0
            for successor in each.targets or [pc + 1] * (each.op != "exit"):
                after |= live[successor]
            before = reads[pc] | after & ~writes[pc]
            changed |= before != live[pc]
            live[pc] = before
        if not (changed and has_loops):
            return live
        changed = False


def unread_atomics(code: list[Instruction], live: list[int]) -> set[int]:
    """A GPU gives such an atomic no register, so whatever is next kept there must not wait."""
    atomics = (pc for pc, each in enumerate(code) if each.op == "atomic" and each.writes)
    return {pc for pc in atomics if not mask_of(code[pc].writes) & live[pc + 1]}


def joining_writes(code: list[Instruction], live: list[int]) -> set[int]:
    """Those that leave a value for where paths meet. Other lanes may still be waiting for it."""
    found, wanted = set(), 0
    for pc, each in reversed(list(enumerate(code))):
        if each.targets:
            wanted = live[each.targets[0]] if each.op == "jump" and each.targets[0] > pc else 0
        if wanted & mask_of(each.writes):
            found.add(pc)
            wanted &= ~mask_of(each.writes)
    return found
