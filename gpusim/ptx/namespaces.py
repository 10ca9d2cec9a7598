"""What the names in one inlined call of a routine mean."""

from __future__ import annotations

import itertools
import re
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from gpusim.errors import Frame
from gpusim.ir.types import I64, U32
from gpusim.machines.occupancy import round_up
from gpusim.ptx import symbols, syntax
from gpusim.ptx.code import Code
from gpusim.ptx.lines import Lines
from gpusim.ptx.recursion import DEEPEST
from gpusim.ptx.statements import (
    Address,
    Compound,
    Operand,
    Pointer,
    Register,
    Slot,
    Statement,
    Stretch,
)
from gpusim.ptx.symbols import TYPES, VECTORS, Variable
from gpusim.ptx.syntax import Declaration, Group, Name, Routine, Term

MOST_PARAMETER_BYTES = 32764

_NUMBERED = re.compile(r"(.*?)(0|[1-9]\d{0,8})")
_COMPONENTS = {name: index % 4 for index, name in enumerate("xyzwrgba")}


class Call:
    """`after` is where it returns to. Within a recursion, `depth` counts the calls in progress."""

    def __init__(self, code: Code, routine: Routine, lines: Lines, caller: Call | None) -> None:
        self.code, self.routine, self.lines, self.unit = code, routine, lines, lines.unit
        self.after: Stretch | None = Stretch() if caller else None
        self.frame_end: int = caller.frame_end if caller else 0
        self.depth: Register | None = caller.depth if caller else None
        self.scope: ChainMap[str, Any] = ChainMap()

    def at(self, line: int, opcode: str = "") -> Statement:
        origin, rolled = Frame(self.unit.file, line, ""), line in self.unit.rolled
        return Statement(opcode, (), self.lines.stack(line), origin, rolled=rolled)

    @contextmanager
    def inside(self, body: syntax.Body) -> Iterator[dict[str, Stretch]]:
        """Enter a pair of braces. Gives their labels, which may be used before they are defined."""
        labels = {item.name: Stretch() for item in body if isinstance(item, syntax.Label)}
        self.scope = self.scope.new_child(dict(labels))
        for label, table in itertools.pairwise(body):
            if isinstance(label, syntax.Label) and isinstance(table, syntax.BranchTargets):
                self.scope[label.name] = table
        yield labels
        self.scope = self.scope.parents

    def declare_kernel_parameter(self, declared: Declaration) -> None:
        code, variable = self.code, symbols.describe(declared, self.unit)
        end = sum(code.offsets[last] + last.size for last in code.parameters[-1:])
        code.offsets[variable] = round_up(end, variable.alignment)
        code.parameter_bytes = round_up(code.offsets[variable] + variable.size, 8)
        is_within = 0 < variable.size <= MOST_PARAMETER_BYTES - code.offsets[variable]
        if variable.space != "param" or not is_within:
            cause = f"must be in .param space, within its first {MOST_PARAMETER_BYTES:,} bytes"
            raise symbols.refuse_declaration(declared, self.unit, cause)
        code.parameters.append(variable)
        self.scope[declared.name] = variable

    def declare(self, declared: Declaration) -> Any:
        variable, name = symbols.describe(declared, self.unit), declared.name
        meaning: Any
        if variable.space == "reg" and declared.count is not None:
            name, meaning = f"{name}<>", (declared, {})  # each is made when it is first used
        elif variable.space == "reg":
            meaning = self._new_register(name, declared)
        elif variable.space == "param":
            if variable.size > MOST_PARAMETER_BYTES:
                raise symbols.refuse_declaration(declared, self.unit, "is too large to pass")
            meaning = Slot([self.code.register(U32, "", True) for _ in range(0, variable.size, 4)])
        elif variable.space == "local":
            if name.startswith("__local_depot"):
                variable.name = f"the local arrays of {self.lines.function}"
            meaning = self.allocate(variable, self.at(declared.line))
        else:
            meaning = self.code.linked.variable(declared, self.unit)
        self.scope[name] = meaning
        return meaning

    def allocate(self, variable: Variable, like: Statement) -> Operand:
        """The address of a new local variable. A recursion has a copy of it for each depth."""
        size = round_up(variable.size, variable.alignment)
        variable = replace(variable, size=size * (DEEPEST + 1)) if self.depth else variable
        self.frame_end = self.code.allocate(variable, self.frame_end)
        if not self.depth:
            return Pointer(variable, 0)
        address = self.code.register(I64)
        self.code.append(like, "mad.wide.s32", address, self.depth, size, Pointer(variable, 0))
        return address

    def _new_register(self, name: str, declared: Declaration) -> Operand:
        dtype = next(TYPES[each] for each in declared.attributes if each in TYPES)
        width = max(VECTORS.get(each, 1) for each in declared.attributes)
        parts = tuple(self.code.register(dtype, name) for _ in range(width))
        return Compound("{", parts) if width > 1 else parts[0]

    def look_up(self, name: str) -> Any:
        numbered = _NUMBERED.fullmatch(name)
        for scope in self.scope.maps:
            if name in scope:
                return scope[name]
            if numbered and (family := f"{numbered[1]}<>") in scope:
                declared, made = scope[family]
                if name not in made and int(numbered[2]) < declared.count:
                    made[name] = self._new_register(name, declared)
                if name in made:
                    return made[name]
        if found := self.code.linked.find(name, self.unit):
            symbol, home = found
            return (
                symbol if isinstance(symbol, Routine) else self.code.linked.variable(symbol, home)
            )
        whole, _, component = name.rpartition(".")
        vector = self.look_up(whole) if whole and component in _COMPONENTS else None
        if isinstance(vector, Compound) and _COMPONENTS[component] < len(vector.items):
            return vector.items[_COMPONENTS[component]]
        return None

    def named[Kind](self, term: Term, kind: type[Kind], statement: Statement, what: str) -> Kind:
        found = self.look_up(term.text) if isinstance(term, Name) else None
        if not isinstance(found, kind):
            raise statement.refuse(f"needs {what}, not {getattr(term, 'text', 'this operand')}")
        return found

    def operand(self, term: Term, statement: Statement) -> Operand:
        if isinstance(term, Group):
            if term.kind != "[" or len(term.items) != 1:
                return Compound(term.kind, tuple(self.operand(i, statement) for i in term.items))
            if isinstance(base := term.items[0], Name):
                return Address(self.operand(Name(base.text), statement), base.offset)
            return Address(self.operand(base, statement), 0)
        if not isinstance(term, Name):
            for span, variable in self.code.linked.adopted.items():
                if isinstance(term, int) and term in span:
                    return Pointer(variable, term - span.start)
            return term
        found = self.look_up(term.text)
        if isinstance(found, Variable | Pointer):
            variable = found if isinstance(found, Variable) else found.variable
            self.code.variables[variable] = None
            return Pointer(variable, term.offset)
        if isinstance(found, Routine):
            return self.code.linked.function_address(found)
        if isinstance(found, Register | Compound | Slot) and not term.offset:
            return found
        if found is None and term.text[0] in "%_" and not term.offset:
            if term.text in symbols.RESERVED:
                self.code.variables[self.code.linked.reserved(term.text)] = None
            return term.text
        raise statement.refuse(f"cannot use {term.text}, which is not a register or a variable")
