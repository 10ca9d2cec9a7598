"""The machine program: what the engine executes and the timing model issues."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpusim.errors import Stack, user_frame
from gpusim.ir.costs import Cost

RUN_ENDERS = frozenset({"jump", "branch", "exit", "barrier", "converge"})
"""A *run* is the instructions from one of these operations' targets up to the next of them."""

IDENTITIES = (
    *(f"{name}.{axis}" for name in ("block", "grid", "thread") for axis in "xyz"),
    *("lane", "warp", "thread"),
)
"""What an identity operand's index names. The program's lane tables follow these."""

ALLOCATION_SHIFT = 40
"""An address has its allocation's number above this bit, and its place on the device below."""

ON_DEVICE = (1 << ALLOCATION_SHIFT) - 1
"""The bits of a simulated address that say where it is, and not which array it came from."""

SHARED, LOCAL, FIRST_ARRAY = 1, 2, 3
WINDOWS = {"shared": SHARED << ALLOCATION_SHIFT - 32, "local": LOCAL << ALLOCATION_SHIFT - 32}
"""The high word of an address in a block's own memory."""


@dataclass(frozen=True, slots=True)
class Operand:
    """One 32-bit word in every lane. A 64-bit value is two operands, the low word first."""

    kind: str  # "register", "constant" (index is its bits), "parameter", "identity" or "undefined"
    index: int

    def __str__(self) -> str:
        return hex(self.index) if self.kind == "constant" else f"{self.kind[0]}{self.index}"


def registers_in(operands: Iterable[Operand]) -> set[int]:
    return {operand.index for operand in operands if operand.kind == "register"}


@dataclass(slots=True)
class Instruction:
    """One warp instruction.

    A memory operation reads an address (two words), a guard and then its data. `offset` is added
    to the address, and each lane moves `size` bytes in `space`. An asynchronous copy is a global
    load whose detail has the mode "async", then a shared store that is not counted.
    """

    op: str
    cost: Cost
    writes: tuple[int, ...] = ()  # registers
    reads: tuple[Operand, ...] = ()
    stack: Stack = ()
    counted: bool = True  # false for checks and what only they need: no GPU would issue it
    types: tuple[np.dtype[Any], ...] = ()  # of the values read, then of those written
    space: str = ""  # "global", "shared" or "local"
    size: int = 0
    offset: int = 0
    targets: tuple[int, ...] = ()  # where it may go; a branch takes the first when true
    detail: Any = None  # as the IR's instruction has it
    witnesses: tuple[tuple[np.dtype[Any], tuple[Operand, ...]], ...] = ()  # values for messages
    slots: int = 1  # machine instructions: none if another absorbs it, two for a 64-bit sum
    helpers: int = 0  # simple instructions around those
    uniform: bool = False  # all lanes agree on its address, its condition or its result
    overlaps: bool = False  # a load of a loop that an assembler would unroll

    def __str__(self) -> str:
        suffix = [self.space, str(self.size)] if self.space else [t.name for t in self.types[:1]]
        mode = [self.detail] if isinstance(self.detail, str) else []
        operands = [f"r{register}" for register in self.writes] + list(map(str, self.reads))
        operands += [f"{self.offset:+}"] * bool(self.offset) + [f"@{pc}" for pc in self.targets]
        return f"{'.'.join([self.op, *mode, *suffix])} {', '.join(operands)}".rstrip()


@dataclass(eq=False)
class Program:
    instructions: list[Instruction]
    rows: int  # registers that the engine keeps: predicates and those of checks too
    registers: int  # 32-bit registers that a GPU would need for each thread
    shared_bytes: int  # for each block
    local_bytes: int  # for each thread
    lane_tables: tuple[tuple[int, ...], ...] = ()  # constants that differ by lane
    undefined: tuple[Stack, ...] = ()  # where each "undefined" operand arose; it reads as zero
    derived: dict[Any, Any] = field(default_factory=dict)  # tables that later stages make from it

    def __str__(self) -> str:
        """The listing. Instructions that are never counted or timed are in parentheses."""
        return "\n".join(
            f"{pc:5}  {str(each) if each.counted else f'({each})':<60}"
            f"  # line {user_frame(each.stack).line}"
            for pc, each in enumerate(self.instructions)
        )
