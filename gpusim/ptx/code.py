"""A kernel as stretches of straight code, and the means to add to it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

from gpusim.errors import Frame, Stack
from gpusim.ir.types import BOOL, FLOATS, I32, I64, UNSIGNED, DType
from gpusim.machines.occupancy import round_up
from gpusim.ptx.statements import (
    Address,
    Compound,
    Operand,
    Register,
    Slot,
    Statement,
    Stretch,
    registers_in,
)
from gpusim.ptx.symbols import Linked, Variable

_WITHOUT_RESULT = ("bar", "barrier", "nanosleep")


class Code:
    def __init__(self, linked: Linked) -> None:
        self.linked, self.registers = linked, list[Register]()
        self.stretches = [Stretch()]
        self.parameters: list[Variable] = []
        self.offsets: dict[Variable, int] = {}  # in local memory and among the parameters
        self.variables: dict[Variable, None] = {}  # all that it names, in order
        self.parameter_bytes = self.frame_bytes = 0
        self.first_line: Frame | None = None  # of its source
        self.carry = self.register(BOOL, starts_zero=True)
        self.timer = self.register(I64, starts_zero=True)

    @cached_property
    def has_arrivals(self) -> bool:
        """Whether any warp comes to a barrier without waiting there."""
        return any(".arrive" in s.opcode for stretch in self.stretches for s in stretch.statements)

    def register(self, dtype: DType, name: str = "", starts_zero: bool = False) -> Register:
        if dtype != BOOL and (dtype not in FLOATS or dtype.itemsize < 4):
            dtype = {4: I32, 8: I64}.get(dtype.itemsize, UNSIGNED[dtype.itemsize])
        self.registers.append(Register(name, dtype, len(self.registers), starts_zero))
        return self.registers[-1]

    def allocate(self, variable: Variable, after: int) -> int:
        """Place a local variable past the first `after` bytes of the frame, and return its end."""
        self.offsets[variable] = round_up(after, variable.alignment)
        end = self.offsets[variable] + variable.size
        self.frame_bytes = max(self.frame_bytes, round_up(end, 16))
        return end

    def with_registers(self, statement: Statement) -> Statement:
        """Fill in what it reads and writes."""
        first, *rest = statement.operands or (0,)
        is_memory = isinstance(first, Address) and not isinstance(first.base, Slot)
        if is_memory or (statement.name in _WITHOUT_RESULT and ".red" not in statement.opcode):
            rest, first = [first, *rest], 0
        timer = [self.timer] * any(isinstance(each, str) and "timer" in each for each in rest)
        reads = [each for operand in (*rest, statement.guard) for each in registers_in(operand)]
        reads += timer + [self.carry] * (statement.name in ("addc", "subc", "madc"))
        writes = [*registers_in(first), *timer, *[self.carry] * (".cc" in statement.opcode)]
        is_partial = statement.guard is not None or isinstance(first, Address)
        statement.reads, statement.writes = (*reads, *writes * is_partial), tuple(writes)
        return statement

    def statement(self, like: Statement, opcode: str, *operands: Operand) -> Statement:
        """A new one, at the line of `like`."""
        return self.with_registers(replace(like, opcode=opcode, operands=operands, guard=None))

    def append(self, like: Statement, opcode: str, *operands: Operand) -> None:
        self.stretches[-1].statements.append(self.statement(like, opcode, *operands))

    def move(self, like: Statement, target: Operand, source: Operand) -> None:
        """Copy a register, a number or a whole parameter."""
        if isinstance(target, Slot) and isinstance(source, Slot):
            for pair in zip(target.words, source.words, strict=False):
                self.move(like, *pair)
        elif isinstance(target, Register) and not isinstance(source, Slot):
            kind = "pred" if target.dtype == BOOL else f"b{8 * target.dtype.itemsize}"
            self.append(like, f"mov.{kind}", target, source)
        else:
            raise like.refuse("passes a value in another state space than its function declares")

    def copy_of(self, like: Statement, source: Operand) -> Operand:
        if not isinstance(source, Slot | Register):
            return source
        fresh = [self.register(each.dtype) for each in registers_in(source)]
        copy = Slot(fresh) if isinstance(source, Slot) else fresh[0]
        self.move(like, copy, source)
        return copy

    def start(self, stretch: Stretch) -> None:
        stretch.rank = len(self.stretches)
        self.stretches.append(stretch)

    def enter(self, stretch: Stretch, stack: Stack) -> None:
        """Run on into `stretch`."""
        self.stretches[-1].targets, self.stretches[-1].stack = [stretch], stack
        self.start(stretch)

    def leave(self, target: Stretch | None, like: Statement, guard: Operand | None = None) -> None:
        """Go to `target`, where `guard` is true if there is one."""
        last, rest = self.stretches[-1], Stretch()
        last.targets, last.stack = [target], like.stack
        if guard is not None:
            last.targets, last.test = [target, rest], replace(like, guard=guard)
        self.start(rest)

    @contextmanager
    def when(self, like: Statement, guard: Operand | None) -> Iterator[None]:
        """Branch around what is added meanwhile, where `guard` is false."""
        after = Stretch()
        if guard is not None:
            self.leave(after, like, Compound("!", (guard,)))
        yield
        if guard is not None:
            self.enter(after, like.stack)

    def test(self, like: Statement, comparison: str, a: Operand, b: Operand) -> Register:
        truth = self.register(BOOL)
        self.append(like, f"setp.{comparison}", truth, a, b)
        return truth

    def fail(self, like: Statement, message: str) -> None:
        self.append(like, "fault", message)
        self.leave(None, like)
