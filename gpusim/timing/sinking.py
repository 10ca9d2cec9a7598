"""Guarded loads that overlap.

Once short branches are predicates, a compiler sends all their loads out first, and puts the
arithmetic on what they load afterwards.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from gpusim.lower.issue_slots import IssueSlots
from gpusim.lower.program import Instruction


@dataclass
class Sinking:
    sunk: set[int] = field(default_factory=set)  # the pcs of that arithmetic
    # By pc and register: the instruction of the same arm whose result that is. The arm's next
    # use of the register must not wait for it, so such a result gets a place of its own.
    temporaries: dict[tuple[int, int], int] = field(default_factory=dict)


def _add_arm(code: list[Instruction], arm: list[int], found: Sinking) -> None:
    late: dict[int, int] = {}  # by register, its writer
    for pc in arm:
        reads = [read.index for read in code[pc].reads if read.kind == "register"]
        waiting = {(pc, register): late[register] for register in reads if register in late}
        found.temporaries |= waiting
        if not code[pc].space and (waiting or code[pc].op == "move"):
            found.sunk.add(pc)
        for register in code[pc].writes:
            late.pop(register, None)
            if waiting or code[pc].space:
                late[register] = pc


def sinking(code: list[Instruction], plan: IssueSlots) -> Sinking:
    found = Sinking()
    for skipped in plan.predicated.values():
        arm = [pc for pc in skipped if code[pc].counted]
        if all((code[pc].op, code[pc].space) == ("load", "global") for pc in arm if code[pc].space):
            _add_arm(code, arm, found)
    return found
