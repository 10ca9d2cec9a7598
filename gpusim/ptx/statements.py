"""Instructions whose names have been looked up, in blocks of straight code."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from gpusim.errors import CompileError, Frame, Stack
from gpusim.ir.types import DType
from gpusim.ptx.symbols import Variable
from gpusim.ptx.syntax import Real


@dataclass(eq=False, slots=True)
class Register:
    name: str
    dtype: DType  # in which it is kept where paths meet
    number: int
    starts_zero: bool = False  # or else undefined


@dataclass(eq=False, slots=True)
class Slot:
    """A parameter of a call. Its words are kept in registers."""

    words: list[Register]


@dataclass(frozen=True, slots=True)
class Pointer:
    """The address of a variable, within its state space."""

    variable: Variable
    offset: int


@dataclass(frozen=True, slots=True)
class Address:
    base: Operand
    offset: int


@dataclass(frozen=True, slots=True)
class Compound:
    """A vector (`{`), two destinations (`|`), or a negated predicate (`!`)."""

    kind: str
    items: tuple[Operand, ...]


type Operand = int | Real | str | Register | Slot | Pointer | Address | Compound
"""A string is a special register, or `_` for a result that is not wanted."""


def registers_in(operand: Operand | None) -> Iterator[Register]:
    if isinstance(operand, Register):
        yield operand
    elif isinstance(operand, Address):
        yield from registers_in(operand.base)
    elif isinstance(operand, Slot):
        yield from operand.words
    elif isinstance(operand, Compound):
        for item in operand.items:
            yield from registers_in(item)


@dataclass(eq=False, slots=True)
class Statement:
    opcode: str  # with its modifiers
    operands: tuple[Operand, ...]
    stack: Stack
    origin: Frame  # in the PTX
    guard: Operand | None = None
    reads: tuple[Register, ...] = ()
    writes: tuple[Register, ...] = ()
    rolled: bool = False  # its loop may not be unrolled

    @property
    def name(self) -> str:
        return self.opcode.partition(".")[0]

    def refuse(self, cause: str) -> CompileError:
        in_source = self.stack[-1][:2] != self.origin[:2]
        where = f" (line {self.origin.line} of {self.origin.file})" * in_source
        return CompileError(f"{self.opcode}{where} {cause}", self.stack)


@dataclass(eq=False, slots=True)
class Stretch:
    """Straight code, and then a jump, or a branch that takes its first target when true.

    A target of None is the thread's exit.
    """

    statements: list[Statement] = field(default_factory=list)
    targets: list[Stretch | None] = field(default_factory=lambda: [None])
    test: Statement | None = None  # its guard is the branch's condition
    stack: Stack = ()  # of the jump or branch
    rank: int = 0  # its place in the text

    @property
    def successors(self) -> list[Stretch]:
        return [target for target in self.targets if target]
