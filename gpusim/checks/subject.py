"""What the checks know of a launch before it runs."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gpusim.engine.state import Int32
from gpusim.errors import user_frame
from gpusim.lower.program import Instruction, Operand, Program
from gpusim.machines import Machine
from gpusim.native.structs import Struct, Table

SOURCES = ("checks", "engine", "lower/program.py", "ir/meanings.py")
"""What the compiled watchers are made from."""

# Step.role
OTHER, ACCESS, BRANCH, SYNC_WARP, FENCE, COMMIT, WAIT, SHUFFLE = range(8)
# The bits of Step.effects
READS, WRITES, ATOMIC = 1, 2, 4
BLOCK_SCOPE = 8  # of a fence, or of a global access that is atomic only within its block

_ROLES = {
    "branch": BRANCH,
    "sync_warp": SYNC_WARP,
    "fence": FENCE,
    "async_commit": COMMIT,
    "async_wait": WAIT,
    "shuffle": SHUFFLE,
}
_MASK_OPERANDS = {"sync_warp": 0, "shuffle": 3}


class Step(Struct):
    """What one instruction means for order and for memory."""

    role: Int32
    effects: Int32
    is_async: Int32
    groups: Int32  # that a wait leaves pending
    mask_operand: Int32


@dataclass(frozen=True)
class Span:
    """The device addresses of a global array. `buffer` is -1 if any access may touch it."""

    start: int
    end: int
    buffer: int
    written: bool


def _mask_operand(each: Instruction) -> int:
    """Which of its reads names the lanes that take part, or -1."""
    place = _MASK_OPERANDS.get(each.op, -1)
    return place if place < len(each.reads) else -1


def _step(each: Instruction) -> tuple[int, int, bool, int]:
    if not each.space:
        scope = BLOCK_SCOPE * (each.op == "fence" and each.detail == "block")
        return (
            _ROLES.get(each.op, OTHER),
            scope,
            False,
            each.detail if each.op == "async_wait" else 0,
        )
    mode = each.detail.mode
    if each.op == "atomic":
        effects = ATOMIC | {"load": READS, "store": WRITES}.get(mode, READS | WRITES)
    else:
        effects = (READS if each.op.startswith("load") else WRITES) | ATOMIC * (mode == "volatile")
    return ACCESS, effects | BLOCK_SCOPE * each.detail.block_scope, mode == "async", 0


class Outline:
    """What follows from the program alone."""

    def __init__(self, program: Program) -> None:
        self.program = program
        code = program.instructions
        self.steps = Table(Step, len(code))
        self.steps.rows[:] = [(*_step(each), _mask_operand(each)) for each in code]
        self.has_block_scope = bool((self.steps.rows["effects"] & BLOCK_SCOPE).any())
        self.reads_unwritten = any(word.kind == "undefined" for each in code for word in each.reads)
        self.accesses: dict[tuple[str, frozenset[int]], list[int]] = {}
        for pc, each in enumerate(code):
            if each.space:
                self.accesses.setdefault((each.space, each.detail.buffers), []).append(pc)

    def having(self, *roles: int) -> NDArray[np.bool_]:
        """A flag for each instruction."""
        chosen = sum(1 << role for role in roles) >> self.steps.rows["role"] & 1
        return np.asarray(chosen, np.bool_)

    @cached_property
    def lines(self) -> NDArray[np.int32]:
        """A number for the user's line of each instruction, then of each undefined operand."""
        stacks = [each.stack for each in self.program.instructions] + list(self.program.undefined)
        numbers: dict[tuple[str, int], int] = {}
        places = (user_frame(stack)[:2] for stack in stacks)
        return np.array([numbers.setdefault(place, len(numbers)) for place in places], np.int32)

    def is_used(self, pc: int) -> bool:
        """Whether anything reads what this instruction writes."""
        code = self.program.instructions
        pending, seen = [(pc + 1, row) for row in code[pc].writes], set()
        while pending:
            at, row = item = pending.pop()
            if item in seen:
                continue
            seen.add(item)
            if Operand("register", row) in code[at].reads:
                return True
            if row not in code[at].writes and code[at].op != "exit":
                pending += [(target, row) for target in code[at].targets or (at + 1,)]
        return False


@dataclass(frozen=True)
class Subject:
    program: Program
    machine: Machine
    threads: int  # in a block
    blocks: int
    resident: int
    arrays: list[Span]  # in the order of their allocation numbers

    @property
    def warps(self) -> int:
        return -(-self.threads // self.machine.warp_size)

    @cached_property
    def outline(self) -> Outline:
        if "checks" not in self.program.derived:
            self.program.derived["checks"] = Outline(self.program)
        outline: Outline = self.program.derived["checks"]
        return outline
