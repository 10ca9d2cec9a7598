"""Writes a kernel's control flow, so that the card's lanes part and meet as the simulator's do.

Each lane has a variable that names its next block, and the warp passes the blocks in order. The
threads that want a nest take a ballot and branch into it; the rest wait at the next ballot. So
every mask comes from the source's structure, and none from how the card happened to schedule.
The whole warp goes through loops and barriers, and a lane that does not want the block that its
thread is in is predicated off. A uniform block needs neither ballot nor predicates.

A lane that spins in a polling loop gives way instead: the warp goes on to the end, and then
passes all the blocks again.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from typing import Any

from gpusim.cuda.assembly import (
    ALWAYS,
    DOUBLE,
    PREDICATE,
    WHOLE_WARP,
    WORD,
    Assembler,
    Register,
    register_type,
)
from gpusim.cuda.instructions import Shape, Writer
from gpusim.cuda.lanes import Lanes, Parts
from gpusim.cuda.plan import Plan
from gpusim.ir.nodes import TRUE, Constant, Function, Value

PATIENCE_SECONDS = 10
"""How long a warp may wait for another thread before the launch gives up."""

_ELSEWHERE = -1  # stands for the blocks of lanes that are only being carried through a nest


@dataclass
class _Nest:
    first: int
    last: int
    threads: Register  # those of the nest around it
    passing: set[int]  # the blocks that the lanes which stay outside are bound for
    after: Any = None  # the LLVM block where they go


class KernelWriter:
    """`parameters` are 64-bit words. The last is the address of a flag that says "gave up"."""

    def __init__(
        self, builder: Any, parameters: Parts, function: Function, plan: Plan, shape: Shape
    ) -> None:
        self.builder, self.plan, self.shape = builder, plan, shape
        self.ptx = ptx = Assembler(builder)
        self.writer = Writer(ptx, function, plan, shape)
        self.flag = parameters[-1]
        self.registers: dict[Value, Parts] = {
            each: [builder.trunc(parameters[each.index], register_type(each.dtype))] * shape.parts
            for each in function.parameters
        }
        self.variables: dict[Value, Parts] = {}
        self.next_block = [ptx.variable(WORD) for _ in range(shape.parts)]
        self.nests: list[_Nest] = []
        self.loops: dict[int, Any] = {}  # the LLVM block at the top of each open one
        # The threads that reach the code being written, and where their lanes may be bound.
        self.threads: Register = WHOLE_WARP
        self.bound = {0}
        self.uniform = set() if shape.threads % shape.warp_size else plan.uniform

    def write(self) -> None:
        plan, builder = self.plan, self.builder
        self._start_lanes()
        if plan.polling:
            started, again = self._now(), self._begin("pass")
            self.bound.add(_ELSEWHERE)
        for position, block in enumerate(plan.graph):
            repeats = position in plan.loop_ends and position not in plan.polling
            if repeats and plan.polling:
                self._open_loop(position)
            self._open_nest(position)
            if repeats and not plan.polling:
                self._open_loop(position)
            self._write_block(position)
            while self.nests and self.nests[-1].last == position:
                if self.nests[-1].first in self.loops and not plan.polling:
                    self._close_loop(self.nests[-1].first)
                self._close_nest()
            for header in map(plan.position.__getitem__, block.targets):
                if plan.polling and header in self.loops and plan.loop_ends[header] == position:
                    self._close_loop(header)
        if plan.polling:
            unfinished = self._either([builder.not_(each) for each in self._at(plan.done)])
            with builder.if_then(self.ptx.any(unfinished, WHOLE_WARP)):
                self._repeat_if(builder.not_(self._gives_up(started)), again)

    def _start_lanes(self) -> None:
        builder, shape = self.builder, self.shape
        for variable, thread in zip(self.next_block, self.writer.threads, strict=True):
            first = WORD(0)
            if shape.threads % shape.warp_size:
                exists = builder.icmp_unsigned("<", thread, WORD(shape.threads))
                first = builder.select(exists, first, WORD(self.plan.done))
                self.bound.add(self.plan.done)
            builder.store(first, variable)

    def _begin(self, name: str) -> Any:
        block = self.builder.append_basic_block(name)
        self.builder.branch(block)
        self.builder.position_at_end(block)
        return block

    def _repeat_if(self, condition: Register, top: Any) -> None:
        onwards = self.builder.append_basic_block("onwards")
        self.builder.cbranch(condition, top, onwards)
        self.builder.position_at_end(onwards)

    def _at(self, position: int) -> Parts:
        builder = self.builder
        return [builder.icmp_signed("==", builder.load(v), WORD(position)) for v in self.next_block]

    def _either(self, conditions: Parts) -> Register:
        return reduce(self.builder.or_, conditions)

    def _carries_idle_lanes(self, position: int) -> bool:
        together = self.shape.parts > 1 or self.plan.needs_whole_warp(position)
        return together and position not in self.uniform

    def _open_nest(self, position: int) -> None:
        plan, ptx, builder = self.plan, self.ptx, self.builder
        block = plan.graph[position]
        nest = _Nest(position, plan.nest_ends[position], self.threads, self.bound - {position})
        self.nests.append(nest)
        is_idle = not block.instrs and nest.last == position
        needs_no_vote = not nest.passing or position in self.uniform
        if needs_no_vote and position and position - 1 not in self.uniform and not is_idle:
            ptx.reconverge(self.threads)
        if not nest.passing:
            return
        enters = self._either(self._at(position))
        if not needs_no_vote and plan.needs_whole_warp(position):
            enters = ptx.both(ptx.any(enters, self.threads), self._no_spinners(position))
        elif not needs_no_vote and not is_idle:
            self.threads = ptx.ballot(enters, self.threads)
        inside, nest.after = (builder.append_basic_block(name) for name in ("nest", "after"))
        builder.cbranch(enters, inside, nest.after)
        builder.position_at_end(inside)
        self.bound = {position, _ELSEWHERE} if self._carries_idle_lanes(position) else {position}

    def _no_spinners(self, position: int) -> Register:
        """Lanes wait at a `converge` for those that spin in the loops that lead to it."""
        instrs = self.plan.graph[position].instrs
        if not instrs or instrs[0].op != "converge":
            return ALWAYS
        awaited = -1 if any(instr.op == "barrier" for instr in instrs) else instrs[0].detail
        headers = [header for header, bit in self.plan.polling.items() if bit & awaited]
        spinning = self._either([each for header in headers for each in self._at(header)])
        return self.builder.not_(self.ptx.any(spinning, WHOLE_WARP))

    def _close_nest(self) -> None:
        nest = self.nests.pop()
        self.threads, self.bound = nest.threads, self.bound - {_ELSEWHERE} | nest.passing
        if nest.after:
            self.builder.branch(nest.after)
            self.builder.position_at_end(nest.after)

    def _open_loop(self, header: int) -> None:
        self.loops[header] = self._begin("loop")
        if header not in self.uniform:
            self.bound.add(_ELSEWHERE)

    def _close_loop(self, header: int) -> None:
        again = self._either(self._at(header))
        if header not in self.uniform:
            again = self.ptx.any(again, WHOLE_WARP)
        self._repeat_if(again, self.loops.pop(header))
        self.bound.discard(header)

    def _write_block(self, position: int) -> None:
        plan, block = self.plan, self.plan.graph[position]
        active = [ALWAYS] * self.shape.parts if self.bound == {position} else self._at(position)
        lanes = Lanes(self.ptx, self.threads, active, self.writer.lanes)
        for instr in block.instrs:
            results = self.writer.write(instr, list(map(self._read, instr.args)), lanes)
            for value, parts in zip(instr.results, results, strict=False):
                if plan.outlives_nest(value, position):
                    self._assign(self._variables(value), parts, active)
                else:
                    self.registers[value] = parts
        targets = [plan.position[target] for target in block.targets] or [plan.done]
        chosen = [WORD(targets[0])] * self.shape.parts
        if block.condition:
            choices = self._read(block.condition)
            chosen = [self.builder.select(choice, *map(WORD, targets)) for choice in choices]
        elif block.args:
            passed = list(map(self._read, block.args))
            for param, parts in zip(block.targets[0].params, passed, strict=True):
                self._assign(self._variables(param), parts, active)
        self._assign(self.next_block, chosen, active)
        self.bound = self.bound - {position} | set(targets)

    def _read(self, value: Value) -> Parts:
        if isinstance(value, Constant):
            is_true = value.dtype == TRUE.dtype and value.bits
            return [
                ALWAYS if is_true else register_type(value.dtype)(value.bits)
            ] * self.shape.parts
        return self.registers.get(value) or list(map(self.builder.load, self._variables(value)))

    def _variables(self, value: Value) -> Parts:
        if value not in self.variables:
            kind = register_type(value.dtype)
            self.variables[value] = [self.ptx.variable(kind) for _ in range(self.shape.parts)]
        return self.variables[value]

    def _assign(self, variables: Parts, parts: Parts, active: Parts) -> None:
        builder = self.builder
        for variable, new, wanted in zip(variables, parts, active, strict=True):
            kept = new if wanted is ALWAYS else builder.select(wanted, new, builder.load(variable))
            builder.store(kept, variable)

    def _now(self) -> Register:
        return self.ptx.act("mov.u64 $0, %globaltimer;", [DOUBLE])[0]

    def _gives_up(self, started: Register) -> Register:
        """The card may hold fewer blocks at once than the simulated machine, and must not hang."""
        snippet = (
            f"sub.s64 x0, $1, $2; setp.gt.s64 p0, x0, {PATIENCE_SECONDS * 10**9}; "
            "@p0 st.relaxed.gpu.global.u32 [$3], 1; ld.relaxed.gpu.global.u32 w0, [$3]; "
            "setp.ne.u32 $0, w0, 0;"
        )
        (raised,) = self.ptx.act(snippet, [PREDICATE], self._now(), started, self.flag)
        return self.ptx.any(raised, WHOLE_WARP)
