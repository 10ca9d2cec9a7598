"""Looks up a kernel's names, inlines its calls, and cuts it into stretches of straight code."""

from __future__ import annotations

import itertools
import re
from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from gpusim.errors import CompileError, Frame
from gpusim.ir.types import BOOL, FLOATS, I32, I64, U32, UNSIGNED, DType
from gpusim.machines.occupancy import round_up
from gpusim.ptx import instructions, names, symbols, syntax
from gpusim.ptx.sources import Lines
from gpusim.ptx.statements import (
    Address,
    Compound,
    Operand,
    Pointer,
    Register,
    Slot,
    Statement,
    Stretch,
    registers_in,
)
from gpusim.ptx.symbols import TYPES, VECTORS, Linked, Variable
from gpusim.ptx.syntax import Declaration, Group, Name, Routine, Term, Unit

MOST_STATEMENTS = 1 << 18
MOST_PARAMETER_BYTES = 32764
SYSTEM_CALLS = ("vprintf", "__assertfail")

_NUMBERED = re.compile(r"(.*?)(0|[1-9]\d{0,8})")
_COMPONENTS = {name: index % 4 for index, name in enumerate("xyzwrgba")}
_CONTROL = frozenset({"bra", "brx", "call", "ret", "exit"})


@dataclass
class Call:
    """A routine that is being inlined."""

    routine: Routine
    unit: Unit
    lines: Lines
    after: Stretch | None
    frame_end: int  # of its local variables and its callers'
    scope: ChainMap[str, Any] = field(default_factory=ChainMap)


class Flattener:
    def __init__(self, linked: Linked, kernel: Routine, unit: Unit) -> None:
        self.linked, self.registers, self.size = linked, 0, 0
        self.stretches = [Stretch()]
        self.offsets: dict[Variable, int] = {}  # in local memory and among the parameters
        self.variables: dict[Variable, None] = {}  # all that it names, in order
        self.frame_bytes = 0
        self.carry, self.timer = self.register("", I32, True), self.register("", I64, True)
        self.calls = [Call(kernel, unit, Lines(unit, kernel, (), False), None, 0)]
        self.parameters = [symbols.describe(each, unit) for each in kernel.parameters]
        end = 0
        for declared, variable in zip(kernel.parameters, self.parameters, strict=True):
            self.offsets[variable] = round_up(end, variable.alignment)
            end = self.offsets[variable] + variable.size
            if variable.space != "param" or not variable.size or end > MOST_PARAMETER_BYTES:
                cause = f"must be in .param space, within its first {MOST_PARAMETER_BYTES:,} bytes"
                raise symbols.refuse_declaration(declared, unit, cause)
            self.calls[0].scope[declared.name] = variable
        self.parameter_bytes = round_up(end, 8)
        self._walk(kernel.body or [])
        self.first_line = self.calls[0].lines.first
        self.stretches[-1].stack = self.calls[0].lines.stack(kernel.line)

    def register(self, name: str, dtype: DType, starts_zero: bool = False) -> Register:
        if dtype not in FLOATS or dtype.itemsize < 4:
            kept = {4: I32, 8: I64}.get(dtype.itemsize, UNSIGNED[dtype.itemsize])
            dtype = BOOL if dtype == BOOL else kept
        self.registers += 1
        return Register(name, dtype, self.registers, starts_zero)

    # Names

    def _walk(self, body: syntax.Body) -> None:
        call = self.calls[-1]
        labels = {item.name: Stretch() for item in body if isinstance(item, syntax.Label)}
        scope: dict[str, Any] = dict(labels)
        for label, table in itertools.pairwise(body):
            if isinstance(label, syntax.Label) and isinstance(table, syntax.BranchTargets):
                scope[label.name] = table
        call.scope = call.scope.new_child(scope)
        for item in body:
            if isinstance(item, syntax.Instruction):
                self._instruction(item)
            elif isinstance(item, syntax.Location):
                call.lines.advance(item)
            elif isinstance(item, syntax.Label):
                if item.name not in labels:
                    place = Frame(call.unit.file, item.line, "")
                    raise CompileError(f"the label {item.name} is defined twice", (place,))
                self._enter(labels.pop(item.name), item.line)
            elif isinstance(item, Declaration):
                self._declare(item)
            elif isinstance(item, list):
                self._walk(item)
        call.scope = call.scope.parents

    def _declare(self, declared: Declaration) -> None:
        call = self.calls[-1]
        variable = symbols.describe(declared, call.unit)
        meaning: Any = variable
        if variable.space == "reg":
            meaning = self._new_register(declared.name, declared)
            if declared.count is not None:
                call.scope[f"{declared.name}<>"] = (declared, {})
                return
        elif variable.space == "param":
            if variable.size > MOST_PARAMETER_BYTES:
                raise symbols.refuse_declaration(declared, call.unit, "is too large to pass")
            meaning = Slot([self.register("", U32, True) for _ in range(0, variable.size, 4)])
        elif variable.space == "local":
            self._allocate(variable)
        else:
            meaning = self.linked.variable(declared, call.unit)
        call.scope[declared.name] = meaning

    def _allocate(self, variable: Variable) -> None:
        call = self.calls[-1]
        self.offsets[variable] = round_up(call.frame_end, variable.alignment)
        call.frame_end = self.offsets[variable] + variable.size
        self.frame_bytes = max(self.frame_bytes, round_up(call.frame_end, 16))

    def _new_register(self, name: str, declared: Declaration) -> Operand:
        dtype = next(TYPES[each] for each in declared.attributes if each in TYPES)
        width = max(VECTORS.get(each, 1) for each in declared.attributes)
        parts = tuple(self.register(name, dtype) for _ in range(width))
        return Compound("{", parts) if width > 1 else parts[0]

    def _look_up(self, name: str) -> Any:
        call, numbered = self.calls[-1], _NUMBERED.fullmatch(name)
        for scope in call.scope.maps:
            if name in scope:
                return scope[name]
            declared, made = (
                scope.get(f"{numbered[1]}<>", (None, None)) if numbered else (None, None)
            )
            if numbered and declared and int(numbered[2]) < declared.count:
                if name not in made:
                    made[name] = self._new_register(name, declared)
                return made[name]
        if found := self.linked.find(name, call.unit):
            symbol, home = found
            return symbol if isinstance(symbol, Routine) else self.linked.variable(symbol, home)
        whole, _, component = name.rpartition(".")
        vector = self._look_up(whole) if whole and component in _COMPONENTS else None
        if isinstance(vector, Compound) and _COMPONENTS[component] < len(vector.items):
            return vector.items[_COMPONENTS[component]]
        return None

    def _operand(self, term: Term, statement: Statement) -> Operand:
        if isinstance(term, Group):
            if term.kind == "[" and len(term.items) == 1:
                (base,) = term.items
                if isinstance(base, Name):
                    return Address(self._operand(Name(base.text), statement), base.offset)
                return Address(self._operand(base, statement), 0)
            return Compound(term.kind, tuple(self._operand(i, statement) for i in term.items))
        if not isinstance(term, Name):
            return term
        found = self._look_up(term.text)
        if isinstance(found, Variable):
            self.variables[found] = None
            return Pointer(found, term.offset)
        if isinstance(found, Routine):
            return self.linked.function_address(found)
        if isinstance(found, Register | Compound | Slot) and not term.offset:
            return found
        if found is None and term.text[0] in "%_" and not term.offset:
            if term.text.startswith("%envreg"):
                self.linked.grid_workspace()
            return term.text
        raise statement.refuse(f"cannot use {term.text}, which is not a register or a variable")

    # Straight code

    def _enter(self, stretch: Stretch, line: int) -> None:
        """Run on into `stretch`."""
        last = self.stretches[-1]
        last.targets, last.stack = [stretch], self.calls[-1].lines.stack(line)
        self._start(stretch)

    def _start(self, stretch: Stretch) -> None:
        stretch.rank = len(self.stretches)
        self.stretches.append(stretch)

    def _leave(self, target: Stretch | None, statement: Statement) -> None:
        """Go to `target` where the statement's guard is true."""
        last, rest = self.stretches[-1], Stretch()
        last.targets, last.stack = [target], statement.stack
        if statement.guard is not None:
            last.targets, last.test = [target, rest], statement
        self._start(rest)

    def _append(self, like: Statement, opcode: str, *operands: Operand) -> None:
        self.stretches[-1].statements.append(
            self.with_registers(replace(like, opcode=opcode, operands=operands, guard=None))
        )

    def with_registers(self, statement: Statement) -> Statement:
        first, *rest = statement.operands or (0,)
        is_memory = isinstance(first, Address) and not isinstance(first.base, Slot)
        if is_memory or not instructions.has_result(statement.opcode):
            rest, first = [first, *rest], 0
        writes = list(registers_in(first))
        reads = [each for operand in (*rest, statement.guard) for each in registers_in(operand)]
        hidden = [self.timer] * any(isinstance(each, str) and "timer" in each for each in rest)
        reads += hidden + [self.carry] * (statement.name in ("addc", "subc", "madc"))
        writes += hidden + [self.carry] * (".cc" in statement.opcode)
        is_partial = statement.guard is not None or isinstance(first, Address)
        statement.reads, statement.writes = (*reads, *writes * is_partial), tuple(writes)
        return statement

    def _instruction(self, item: syntax.Instruction) -> None:
        call = self.calls[-1]
        origin = Frame(call.unit.file, item.line, "")
        statement = Statement(item.opcode, (), call.lines.stack(item.line), origin)
        self.size += 1
        if self.size > MOST_STATEMENTS:
            raise statement.refuse(
                f"takes the kernel past {MOST_STATEMENTS:,} instructions, with its calls inlined"
            )
        if statement.name not in _CONTROL:
            instructions.require_known(statement)
        if item.guard is not None:
            statement.guard = self._operand(item.guard, statement)
        if statement.name in _CONTROL:
            self._control(item, statement)
            return
        statement.operands = tuple(self._operand(term, statement) for term in item.operands)
        if statement.name == "mov" and isinstance((0, *statement.operands)[-1], Slot):
            self._spill(statement)
        if statement.guard is None or instructions.takes_guard(statement.name):
            self.stretches[-1].statements.append(self.with_registers(statement))
        else:
            self._when(statement, lambda: self._append(statement, item.opcode, *statement.operands))

    def _when(self, statement: Statement, emit: Callable[[], None]) -> None:
        """Branch around what `emit` adds, unless the statement has no guard."""
        if statement.guard is None:
            emit()
            return
        after = Stretch()
        self._leave(after, replace(statement, guard=Compound("!", (statement.guard,))))
        emit()
        self._enter(after, statement.origin.line)

    def _spill(self, move: Statement) -> None:
        """A parameter whose address is taken is copied to local memory."""
        slot = move.operands[-1]
        assert isinstance(slot, Slot)
        copy = Variable("a parameter", "local", "b8", 4 * len(slot.words), 16, True)
        self._allocate(copy)
        self.variables[copy] = None
        for index, word in enumerate(slot.words):
            self._append(move, "st.local.b32", Address(Pointer(copy, 0), 4 * index), word)
        move.operands = (*move.operands[:-1], Pointer(copy, 0))

    # Control

    def _named(self, term: Term, kind: type, statement: Statement, what: str) -> Any:
        found = self._look_up(term.text) if isinstance(term, Name) else None
        if not isinstance(found, kind):
            raise statement.refuse(f"needs {what}, not {getattr(term, 'text', 'this operand')}")
        return found

    def _control(self, item: syntax.Instruction, statement: Statement) -> None:
        opcode, operands = item.opcode.removesuffix(".uni"), item.operands
        if opcode == "call":
            self._when(statement, lambda: self._call(item.operands, statement))
        elif opcode in ("ret", "exit") and not operands:
            self._leave(self.calls[-1].after if opcode == "ret" else None, statement)
        elif opcode == "bra" and len(operands) == 1:
            self._leave(self._named(operands[0], Stretch, statement, "a label"), statement)
        elif opcode == "brx.idx" and len(operands) == 2:
            table = self._named(operands[1], syntax.BranchTargets, statement, "a table of labels")
            targets = [self._named(Name(n), Stretch, statement, "a label") for n in table.names]
            index = self._operand(operands[0], statement)
            self._when(
                statement, lambda: self._switch(statement, "b32", index, dict(enumerate(targets)))
            )
        else:
            raise statement.refuse("is not supported with these modifiers and operands")

    def _switch(self, like: Statement, kind: str, key: Operand, cases: dict[int, Stretch]) -> None:
        """Any other key is a fault."""
        for number, target in cases.items():
            equal = self.register("", BOOL)
            self._append(like, f"setp.eq.{kind}", equal, key, number)
            self._leave(target, replace(like, guard=equal))
        self._append(like, "trap")
        self._leave(None, replace(like, guard=None))

    def _call(self, terms: Sequence[Term], statement: Statement) -> None:
        def listed(rest: Sequence[Term]) -> list[Operand]:
            first = rest[0] if rest else Group("(", ())
            items = first.items if isinstance(first, Group) else (first,) * isinstance(first, int)
            return [self._operand(term, statement) for term in items]

        at = int(bool(terms) and isinstance(terms[0], Group))
        results, arguments = listed(terms[:at]), listed(terms[at + 1 :])
        what = "a function's name (calls through pointers are not supported)"
        routine = self._named((*terms, 0)[at], Routine, statement, what)
        if routine.body is not None:
            self._inline(routine, results, arguments, statement)
        elif routine.name in SYSTEM_CALLS:
            self._append(statement, routine.name, (*results, "_")[0], *arguments)
        else:
            raise statement.refuse(
                f"is to {names.readable(routine.name)}, which this module does not define; "
                "memory allocation and launches from a kernel are not supported"
            )

    def _inline(
        self, routine: Routine, results: list[Operand], arguments: list[Operand], site: Statement
    ) -> None:
        name, caller = names.qualified(routine.name), self.calls[-1]
        if any(call.routine is routine for call in self.calls):
            raise site.refuse(f"to {name} is recursive, which is not supported; write a loop")
        if (len(results), len(arguments)) != (len(routine.results), len(routine.parameters)):
            raise site.refuse(f"does not match the parameters and results of {name}")
        unit = next(u for u in self.linked.units if u.symbols.get(routine.name) is routine)
        lines = Lines(unit, routine, site.stack, caller.lines.has_source)
        after = Stretch()
        call = Call(routine, unit, lines, after, caller.frame_end)
        self.calls.append(call)
        returned = []
        for declared, given in zip(
            routine.results + routine.parameters, results + arguments, strict=True
        ):
            self._declare(declared)
            own = call.scope.get(declared.name)
            if isinstance(own, Slot) and isinstance(given, Slot):
                call.scope[declared.name] = given
            elif not isinstance(own, Register) or isinstance(given, Slot):
                raise site.refuse(f"passes {declared.name} in another state space than {name} has")
            elif declared in routine.results:
                returned.append((given, own))
            else:
                self._move(site, own, given, own.dtype)
        self._walk(routine.body or [])
        self.calls.pop()
        self._enter(after, site.origin.line)
        for given, own in returned:
            self._move(site, given, own, own.dtype)

    def _move(self, like: Statement, target: Operand, source: Operand, dtype: DType) -> None:
        kind = "pred" if dtype == BOOL else f"b{8 * dtype.itemsize}"
        self._append(like, f"mov.{kind}", target, source)
