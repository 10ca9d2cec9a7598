"""Inlines a kernel's calls, and cuts it into stretches of straight code."""

from __future__ import annotations

from gpusim.errors import CompileError, Frame
from gpusim.ir.types import I32
from gpusim.ptx import instructions, names, syntax
from gpusim.ptx.call_graph import CallGraph, split_call
from gpusim.ptx.code import Code
from gpusim.ptx.lines import Lines
from gpusim.ptx.namespaces import Call
from gpusim.ptx.recursion import Recursion, tie_calls
from gpusim.ptx.statements import Address, Operand, Register, Slot, Statement, Stretch, registers_in
from gpusim.ptx.symbols import Linked, Variable
from gpusim.ptx.syntax import Declaration, Instruction, Name, Routine, Unit
from gpusim.ptx.system_calls import SYSTEM_CALLS

MOST_STATEMENTS = 1 << 18

_CONTROL = frozenset({"bra", "brx", "call", "ret", "exit"})


class _Flattener:
    def __init__(self, linked: Linked, kernel: Routine, unit: Unit) -> None:
        self.code = code = Code(linked)
        self.graph, self.origin = CallGraph(linked), Frame(unit.file, kernel.line, "")
        self.depth, self.size = code.register(I32, starts_zero=True), 0
        self.recursions: list[Recursion] = []
        self.unfinished: dict[Routine, Recursion] = {}
        self.call = Call(code, kernel, Lines(unit, kernel, (), False), None)

    def run(self) -> Code:
        call, code = self.call, self.code
        self._limit(self.graph.size(call.routine))
        for declared in call.routine.parameters:
            call.declare_kernel_parameter(declared)
        self._walk(call.routine.body or [])
        code.first_line = call.lines.first
        code.stretches[-1].stack = call.at(self.origin.line).stack
        tie_calls(code, self.recursions)
        return code

    def _limit(self, size: int) -> None:
        if size > MOST_STATEMENTS:
            message = (
                f"this kernel has over {MOST_STATEMENTS:,} instructions, with its calls inlined"
            )
            raise CompileError(message, (self.origin,))

    def _walk(self, body: syntax.Body) -> None:
        call = self.call
        with call.inside(body) as labels:
            for item in body:
                if isinstance(item, Instruction):
                    self._instruction(item)
                elif isinstance(item, syntax.Location):
                    call.lines.advance(item)
                elif isinstance(item, syntax.Label):
                    if item.name not in labels:
                        raise call.at(item.line, item.name).refuse("is a label twice")
                    self.code.enter(labels.pop(item.name), call.lines.stack(item.line))
                elif isinstance(item, Declaration):
                    call.declare(item)
                elif isinstance(item, list):
                    self._walk(item)

    def _instruction(self, item: Instruction) -> None:
        call, code, statement = self.call, self.code, self.call.at(item.line, item.opcode)
        self.size += 1
        self._limit(self.size)
        if statement.name not in _CONTROL:
            instructions.require_known(statement)
        guard = None if item.guard is None else call.operand(item.guard, statement)
        if statement.name in _CONTROL:
            self._control(item, statement, guard)
            return
        operands = [call.operand(term, statement) for term in item.operands]
        if statement.name == "mov" and operands and isinstance(operands[-1], Slot):
            operands[-1] = self._spilt(operands[-1], statement)
        if instructions.takes_guard(statement.name):
            statement.operands, statement.guard = tuple(operands), guard
            code.stretches[-1].statements.append(code.with_registers(statement))
        else:
            with code.when(statement, guard):
                code.append(statement, item.opcode, *operands)

    def _spilt(self, slot: Slot, like: Statement) -> Operand:
        """A parameter whose address is taken is copied to local memory."""
        copy = Variable("a parameter", "local", "b8", 4 * len(slot.words), 16, True)
        address = self.call.allocate(copy, like)
        for index, word in enumerate(slot.words):
            self.code.append(like, "st.local.b32", Address(address, 4 * index), word)
        return address

    def _control(self, item: Instruction, statement: Statement, guard: Operand | None) -> None:
        call, code = self.call, self.code
        opcode, operands = item.opcode.removesuffix(".uni"), item.operands
        if opcode == "call":
            with code.when(statement, guard):
                self._call(item, statement)
        elif opcode in ("ret", "exit") and not operands:
            code.leave(call.after if opcode == "ret" else None, statement, guard)
        elif opcode == "bra" and len(operands) == 1:
            code.leave(call.named(operands[0], Stretch, statement, "a label"), statement, guard)
        elif opcode == "brx.idx" and len(operands) == 2:
            table = call.named(operands[1], syntax.BranchTargets, statement, "a table of labels")
            index = call.operand(operands[0], statement)
            with code.when(statement, guard):
                for number, name in enumerate(table.names):
                    target = call.named(Name(name), Stretch, statement, "a label")
                    code.leave(target, statement, code.test(statement, "eq.b32", index, number))
                code.fail(statement, "the index is past the end of the table of branches")
        else:
            raise statement.refuse("is not supported with these modifiers and operands")

    def _call(self, item: Instruction, site: Statement) -> None:
        call, code = self.call, self.code
        returned, function, given = split_call(item.operands)
        results, arguments = ([call.operand(t, site) for t in terms] for terms in (returned, given))
        pointer = call.look_up(function.text) if isinstance(function, Name) else None
        if isinstance(pointer, Register):
            self._call_through(pointer, results, arguments, site)
            return
        routine = call.named(function, Routine, site, "a function")
        if routine.body is not None and not routine.is_kernel:
            self._inline(routine, results, arguments, site)
        elif routine.name in SYSTEM_CALLS:
            code.append(site, f"system.{routine.name}", (*results, "_")[0], *arguments)
        else:
            raise site.refuse(
                f"is to {names.readable(routine.name)}, which this module does not define; "
                "memory allocation and launches from a kernel are not supported"
            )

    def _call_through(
        self, pointer: Register, results: list[Operand], arguments: list[Operand], site: Statement
    ) -> None:
        """Try each function whose address is taken, and whose parameters fit."""
        code, after = self.code, Stretch()
        sizes = tuple(
            tuple(
                sum(-(-r.dtype.itemsize // 4) for r in registers_in(each)) or 1 for each in listed
            )
            for listed in (results, arguments)
        )
        for routine in self.graph.pointed_to:
            if self.graph.sizes_of(routine) == sizes:
                address = code.linked.function_address(routine)
                with code.when(site, code.test(site, "eq.b64", pointer, address)):
                    self._inline(routine, results, arguments, site)
                    code.leave(after, site)
        code.fail(site, "the pointer that is called is not to a function with these parameters")
        code.start(after)

    def _inline(
        self, routine: Routine, results: list[Operand], arguments: list[Operand], site: Statement
    ) -> None:
        code, caller, first = self.code, self.call, len(self.code.registers)
        if (len(results), len(arguments)) != (len(routine.results), len(routine.parameters)):
            raise site.refuse(f"does not fit the parameters of {names.qualified(routine.name)}")
        if routine in self.unfinished:
            self.unfinished[routine].call(site, results, arguments)
            return
        lines = Lines(self.graph.homes[routine], routine, site.stack, caller.lines.has_source)
        self.call = call = Call(code, routine, lines, caller)
        own_results, own = (
            [*map(call.declare, ds)] for ds in (routine.results, routine.parameters)
        )
        for pair in zip(own, arguments, strict=True):
            code.move(site, *pair)
        if self.graph.is_recursive(routine):
            call.depth = self.depth
            self.unfinished[routine] = Recursion(code, self.depth, first, own, own_results)
            self.unfinished[routine].begin(site)
        self._walk(routine.body or [])
        code.enter(call.after or Stretch(), site.stack)
        if recursion := self.unfinished.pop(routine, None):
            recursion.end(site)
            self.recursions.append(recursion)
        for pair in zip(results, own_results, strict=True):
            code.move(site, *pair)
        self.call = caller


def flatten(linked: Linked, kernel: Routine, unit: Unit) -> Code:
    return _Flattener(linked, kernel, unit).run()
