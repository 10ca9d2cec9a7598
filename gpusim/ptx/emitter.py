"""What an instruction's translation works with: its modifiers, its operands and the registers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from gpusim.errors import CompileError, Frame, Stack
from gpusim.ir import ops, types
from gpusim.ir.build import Builder, defined_by, float_constant, result_type
from gpusim.ir.costs import Native
from gpusim.ir.details import Report
from gpusim.ir.nodes import TRUE, If, Instr, Interval, Node, Value, constant
from gpusim.ir.types import BOOL, FLOATS, I32, I64, INTEGERS, U32, DType
from gpusim.ptx import special, symbols
from gpusim.ptx.code import Code
from gpusim.ptx.regions import Region, Regions, Shape
from gpusim.ptx.statements import Compound, Operand, Pointer, Register, Statement
from gpusim.ptx.symbols import Variable
from gpusim.ptx.syntax import Real


@dataclass(frozen=True)
class Request:
    """An access whose pointer has not been traced yet. An empty `space` is the generic one."""

    space: str
    size: int
    dtype: DType  # of its elements
    mode: str = ""
    lanes: int = 32  # those that give an address
    block_scope: bool = False
    skips_l1: bool = False
    may_unroll: bool = False  # the loop that it is in


class Emitter(Builder):
    """An instruction must take each of its modifiers: one that is left over is refused."""

    def __init__(self, code: Code, shape: Shape, reads: Counter[Register]) -> None:
        self.code, self.read_counts = code, reads
        self.shape: Shape = shape
        self.regions: Regions = Regions(shape, code.variables, code.parameter_bytes)
        self.nodes: list[Node] = []
        self.prologue: list[Node] = []  # what is the same wherever it is used
        self.values: dict[Register, Value] = {}
        self.once: dict[Any, Value] = {}
        self.cleared: set[Variable] = set()
        self.origins: dict[Value, Region] = {}  # the values that are a region's address
        self.parameter_offsets: dict[Value, int] = {}  # those that point into the parameters
        self.products: dict[Value, tuple[Value, Value]] = {}  # that a later sum may absorb
        self.statement = Statement("", (), (), Frame("", 0, ""))
        self.stack: Stack = ()
        self.native: Native | None = None
        self.modifiers: list[str] = []
        self.operands: list[Operand] = []
        self.guard: Value = TRUE

    # Instructions of the IR

    def emit(
        self,
        op: str,
        args: tuple[Value, ...] = (),
        results: tuple[Value, ...] = (),
        detail: Any = None,
        witnesses: tuple[Value, ...] = (),
    ) -> None:
        self.nodes.append(Instr(op, args, results, self.stack, detail, witnesses, self.native))

    def view(self, value: Value, dtype: DType) -> Value:
        earlier = defined_by(value, "move")
        if earlier and earlier.args[0].dtype == dtype != value.dtype and value not in self.origins:
            return earlier.args[0]
        return super().view(value, dtype)

    def op(self, name: str, *args: Value | float) -> Value:
        """Arithmetic in which a Python number takes the type of the last value."""
        dtype = next(arg.dtype for arg in reversed(args) if isinstance(arg, Value))
        make = float_constant if dtype in FLOATS else lambda number, t: constant(t, int(number))
        values = tuple(arg if isinstance(arg, Value) else make(arg, dtype) for arg in args)
        signature = (*(value.dtype for value in values), result_type(name, values))
        if signature not in ops.SIGNATURES[name]:
            raise self.refuse("is not supported for this type")
        return self.compute(name, *values)

    def check(self, holds: Value, kind: str, message: str) -> None:
        self.emit("check", (holds,), detail=Report(kind, (message,)))

    @contextmanager
    def into(self, nodes: list[Node]) -> Iterator[None]:
        outer, self.nodes = self.nodes, nodes
        yield
        self.nodes = outer

    def branch(self, condition: Value) -> If:
        """Neither arm may write a register."""
        fork = If(condition, [], [], self.stack)
        self.nodes.append(fork)
        return fork

    def identity(self, name: str, bounds: Interval) -> Value:
        if bounds[0] == bounds[1]:
            return constant(I32, bounds[0])
        return self._once(name, "identity", name, bounds)

    def block_extent(self, axis: int) -> Value:
        extent = self.shape.block[axis]
        return self._once(f"extent {axis}", "launch_constant", extent, (extent, extent))

    def _once(self, name: str, op: str, detail: str | int, bounds: Interval) -> Value:
        if name not in self.once:
            self.once[name] = Value(I32, bounds)
            self.prologue.append(Instr(op, (), (self.once[name],), self.stack, detail))
        return self.once[name]

    def clear_at_start(self, variable: Variable, words: int) -> None:
        """Have the block's first threads zero the first words of a shared variable, once."""
        if variable in self.cleared:
            return
        self.cleared.add(variable)
        with self.into(self.prologue):
            thread = self.identity("thread", (0, self.regions.threads - 1))
            place = self.op("add", self.address_of(Pointer(variable, 0)), self.op("mul", thread, 4))
            args = (place, self.op("lt", thread, words), constant(U32, 0))
            self.emit("store", args, (), Request("shared", 4, U32))
            self.emit("barrier")

    # Modifiers

    def refuse(self, cause: str) -> CompileError:
        return self.statement.refuse(cause)

    def take(self, *choices: str) -> str:
        """The first of these modifiers that the instruction has, or an empty string."""
        found = next((each for each in self.modifiers if each in choices), "")
        if found:
            self.modifiers.remove(found)
        return found

    def need(self, *choices: str) -> str:
        if found := self.take(*choices):
            return found
        raise self.refuse(f"is supported only with one of .{', .'.join(choices)}")

    def dtype(self, *choices: str) -> DType:
        return symbols.TYPES[self.need(*choices)]

    # Operands

    def expect(self, count: int) -> list[Operand]:
        if len(self.operands) != count:
            raise self.refuse(f"takes {count} operands, not {len(self.operands)}")
        return self.operands

    def sources(self, *dtypes: DType) -> list[Value]:
        """All the operands after the destination."""
        return list(map(self.read, self.expect(1 + len(dtypes))[1:], dtypes))

    def parts(self, operand: Operand, count: int) -> Sequence[Operand]:
        is_vector = isinstance(operand, Compound) and operand.kind == "{"
        items = operand.items if isinstance(operand, Compound) and is_vector else (operand,)
        if len(items) != count:
            raise self.refuse(f"needs a vector of {count} operands, not {len(items)}")
        return items

    def held(self, register: Register) -> Value:
        if register in self.values:
            return self.values[register]
        if register.starts_zero:
            return constant(register.dtype, 0)
        if register not in self.once:
            self.once[register] = Value(register.dtype)
            self.prologue.append(Instr("undefined", (), (self.once[register],), self.stack))
        return self.once[register]

    def read(self, operand: Operand, dtype: DType) -> Value:
        """A wider register gives its low bits."""
        value: Value | None = None
        if isinstance(operand, Register):
            value = self.held(operand)
        elif isinstance(operand, int | Real):
            value = symbols.literal(operand, dtype)
        elif isinstance(operand, str):
            value = special.read(self, operand)
        elif isinstance(operand, Pointer) and dtype in INTEGERS and dtype.itemsize >= 4:
            return self.convert(self.address_of(operand), dtype)
        elif isinstance(operand, Compound) and operand.kind == "!":
            value = self.negate(self.read(operand.items[0], BOOL))
        if value is None or (value.dtype == BOOL) != (dtype == BOOL):
            raise self.refuse(f"has an operand that is not a {dtype}")
        if value.dtype.itemsize < dtype.itemsize:
            raise self.refuse(f"has a {8 * value.dtype.itemsize}-bit operand for a {dtype}")
        if value.dtype.itemsize > dtype.itemsize:
            whole = self.view(value, types.SIGNED[value.dtype.itemsize])
            value = self.convert(
                whole, I32 if dtype.itemsize == 4 else types.UNSIGNED[dtype.itemsize]
            )
        return self.view(value, dtype)

    def write(self, operand: Operand, value: Value) -> None:
        """A wider register gets an integer extended. Lanes whose guard is false keep theirs."""
        if operand == "_":
            return
        if not isinstance(operand, Register) or (value.dtype == BOOL) != (operand.dtype == BOOL):
            raise self.refuse(f"needs a register for its {value.dtype} result")
        size = operand.dtype.itemsize
        if value.dtype.itemsize > size:
            raise self.refuse(f"cannot put a {value.dtype} in the {8 * size}-bit {operand.name}")
        if value.dtype.itemsize < size:
            if value.dtype in FLOATS:
                value = self.view(value, types.UNSIGNED[value.dtype.itemsize])
            value = self.convert(value, types.SIGNED[size])
        value = self.view(value, operand.dtype)
        if self.guard is not TRUE:
            value = self.compute("select", self.guard, value, self.held(operand))
        self.values[operand] = value

    def result(self, value: Value) -> None:
        self.write(self.operands[0], value)

    def results(self, values: Iterable[Value]) -> None:
        """For `a|b`, of which the second may be left out."""
        first = self.operands[0]
        is_pair = isinstance(first, Compound) and first.kind == "|"
        targets = first.items if isinstance(first, Compound) and is_pair else (first,)
        for target, value in zip(targets, values, strict=False):
            self.write(target, value)

    def address_of(self, pointer: Pointer) -> Value:
        """Within the variable's state space."""
        variable, regions, offset = pointer.variable, self.regions, pointer.offset
        if variable.space == "local" and variable not in regions.by_variable:
            with self.into(self.prologue):
                thread = self.identity("thread", (0, regions.threads - 1))
                frame = self.op("mul", thread, self.code.frame_bytes)
                start = self.op("add", frame, self.code.offsets[variable])
            regions.add(variable, start, variable.size)
        if variable.space == "param":
            region, offset = regions.parameter_copy, offset + self.code.offsets[variable]
        else:
            region = regions.by_variable[variable]
        # A move of its own keeps it apart from any equal number.
        dtype = I32 if region.start.dtype == I32 else I64
        address = self.action("move", region.start, dtype=dtype)
        self.origins[address] = region
        address = self.op("add", address, offset) if offset else address
        if variable.space == "param":
            self.parameter_offsets[address] = offset
        return address
