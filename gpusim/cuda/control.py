"""Writes a kernel's control flow, so that the card's lanes part and meet as the simulator's do.

A thread branches straight to its next block, unless there is a *meeting* on the way: the start of
a nest, or the end of a loop, where it matters which lanes are together. All the threads of the
surrounding nest come to a meeting, each lane with a variable that names its next block, and take a
ballot on who goes in. So every mask comes from the source's structure, and none from how the card
happened to schedule. Where a thread must go in for the sake of other lanes, its own are predicated
off.

A lane that spins in a polling loop gives way: the warp goes on to the end, and then passes all the
blocks again.
"""

from __future__ import annotations

from functools import reduce
from typing import Any, NamedTuple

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
from gpusim.cuda.instructions import Writer
from gpusim.cuda.lanes import Lanes, Parts
from gpusim.cuda.meetings import Meetings
from gpusim.cuda.plan import Plan, Shape
from gpusim.ir.nodes import TRUE, Constant, Function, Value

PATIENCE_SECONDS = 10
"""How long a warp may wait for another thread before the launch gives up."""

_ELSEWHERE = -1  # stands for the blocks of lanes that are only being carried through a nest


class _Path(NamedTuple):
    """Threads on their way between blocks."""

    end: Any  # the LLVM block that they have reached, which has no terminator yet
    bound: set[int]  # the blocks that their lanes may be bound for


class _Nest(NamedTuple):
    first: int
    threads: Register  # those of the nest around it
    passing: list[_Path]  # those that stay outside
    carried: set[int]  # what `_ELSEWHERE` stands for inside


class KernelWriter:
    """`parameters` are 64-bit words. The last is the address of a flag that says "gave up"."""

    def __init__(
        self, builder: Any, parameters: Parts, function: Function, plan: Plan, shape: Shape
    ) -> None:
        self.builder, self.plan, self.shape = builder, plan, shape
        self.ptx = ptx = Assembler(builder)
        self.meetings = Meetings(plan, shape)
        self.writer = Writer(ptx, function, self.meetings, shape)
        self.flag = parameters[-1]
        self.registers: dict[Value, Parts] = {
            each: [builder.trunc(parameters[each.index], register_type(each.dtype))] * shape.parts
            for each in function.parameters
        }
        self.variables: dict[Value, Parts] = {}
        self.next_block = [ptx.variable(WORD) for _ in range(shape.parts)]
        self.nests: list[_Nest] = []
        self.loops: dict[int, Any] = {}  # the LLVM block at the top of each open one
        # The innermost nest's threads: their mask, or None if none was taken, and where they are.
        self.threads: Register = WHOLE_WARP
        self.paths: list[_Path] = []
        self.exit = builder.append_basic_block("exit")

    def write(self) -> None:
        plan, builder = self.plan, self.builder
        self._start_lanes()
        if plan.polling:
            bound = self._gather()
            started, again = self._now(), self._begin("pass")
            self._leave(bound | {_ELSEWHERE})
        for position, block in enumerate(plan.graph):
            repeats = position in plan.loop_ends and position not in plan.polling
            if repeats and plan.polling:
                self._open_loop(position)
            self._open_nest(position)
            if repeats and not plan.polling:
                self._open_loop(position)
            self._write_block(position)
            while self.nests and plan.nest_ends[self.nests[-1].first] == position:
                if self.nests[-1].first in self.loops and not plan.polling:
                    self._close_loop(self.nests[-1].first)
                self._close_nest()
            for header in map(plan.position.__getitem__, block.targets):
                if plan.polling and header in self.loops and plan.loop_ends[header] == position:
                    self._close_loop(header)
        self._gather()
        if plan.polling:
            unfinished = self._either([builder.not_(each) for each in self._at(plan.done)])
            with builder.if_then(self.ptx.any(unfinished, WHOLE_WARP)):
                builder.cbranch(self._gives_up(started), self.exit, again)
        builder.branch(self.exit)
        builder.position_at_end(self.exit)

    def _start_lanes(self) -> None:
        shape = self.shape
        if shape.is_ragged:
            count, threads = WORD(shape.threads), self.writer.threads
            exist = [self.builder.icmp_unsigned("<", thread, count) for thread in threads]
            self._jump([0, self.plan.done], exist, {0}, 0)
        else:
            self._jump([0], [], {0}, 0)

    def _begin(self, name: str) -> Any:
        block = self.builder.append_basic_block(name)
        self.builder.branch(block)
        self.builder.position_at_end(block)
        return block

    def _leave(self, bound: set[int]) -> None:
        """Stop writing for the threads in hand."""
        self.paths.append(_Path(self.builder.block, bound))

    def _gather(self) -> set[int]:
        """Go on writing for all the nest's threads together. Returns where they are bound."""
        builder, paths, self.paths = self.builder, self.paths, []
        joined = builder.append_basic_block("joined")
        for path in paths:
            builder.position_at_end(path.end)
            builder.branch(joined)
        builder.position_at_end(joined)
        return {position for path in paths for position in path.bound}

    def _send_if(self, condition: Register, target: Any, others: set[int]) -> None:
        onwards = self.builder.append_basic_block("onwards")
        self.builder.cbranch(condition, target, onwards)
        self.paths.append(_Path(onwards, others))

    def _send(self, position: int, target: Any) -> None:
        """Each thread with a lane that is bound for `position` branches to `target`."""
        paths, self.paths = self.paths, []
        for path in paths:
            self.builder.position_at_end(path.end)
            if path.bound == {position}:
                self.builder.branch(target)
            elif position in path.bound:
                self._send_if(self._wants(position), target, path.bound - {position})
            else:
                self.paths.append(path)

    def _at(self, position: int) -> Parts:
        builder = self.builder
        return [builder.icmp_signed("==", builder.load(v), WORD(position)) for v in self.next_block]

    def _active(self, position: int, bound: set[int]) -> Parts:
        return [ALWAYS] * self.shape.parts if bound <= {position} else self._at(position)

    def _wants(self, position: int) -> Register:
        return self._either(self._at(position))

    def _either(self, conditions: Parts) -> Register:
        return reduce(self.builder.or_, conditions)

    def _open_nest(self, position: int) -> None:
        meetings, ptx, around = self.meetings, self.ptx, self.threads
        inside, carried = self.builder.append_basic_block("nest"), set[int]()
        passing = {each for path in self.paths for each in path.bound} - {position}
        diverges = bool(passing) and position not in meetings.uniform
        if diverges and position in meetings.whole:
            self._gather()
            enters = ptx.both(ptx.any(self._wants(position), around), self._no_spinners(position))
            self._send_if(enters, inside, passing)
            carried = passing
        elif diverges and position in meetings.masked:
            self._gather()
            self.threads = ptx.ballot(enters := self._wants(position), around)
            self._send_if(enters, inside, passing)
            carried = passing if self.shape.parts > 1 else carried
        else:
            if self.shape.parts > 1 or position in meetings.joins:
                self._hold_together()
            self._send(position, inside)
            if diverges:
                self.threads = None
        self.nests.append(_Nest(position, around, self.paths, carried))
        self.paths = [_Path(inside, {position, _ELSEWHERE} if carried else {position})]

    def _hold_together(self) -> None:
        """The assembler reunites threads where all their paths cross."""
        bound = self._gather()
        self.ptx.act("", [])  # or LLVM would take the paths apart again
        self._leave(bound)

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
        inner = [
            _Path(end, bound - {_ELSEWHERE} | nest.carried if _ELSEWHERE in bound else bound)
            for end, bound in self.paths
        ]
        self.threads, self.paths = nest.threads, nest.passing + inner

    def _open_loop(self, header: int) -> None:
        bound = self._gather()
        self.loops[header] = self._begin("loop")
        if header in self.meetings.rolled_loops:
            self.ptx.act(r".pragma \22nounroll\22;", [])  # LLVM's spelling of quotes
        if header in self.meetings.voting_loops:
            bound.add(_ELSEWHERE)
        elif header not in self.meetings.uniform:
            self.threads = None
        self._leave(bound)

    def _close_loop(self, header: int) -> None:
        top = self.loops.pop(header)
        if header in self.meetings.voting_loops:
            bound = self._gather()
            self._send_if(self.ptx.any(self._wants(header), WHOLE_WARP), top, bound - {header})
        else:
            if header in self.meetings.joining_loops:
                self._hold_together()
            self._send(header, top)

    def _write_block(self, position: int) -> None:
        plan, block, bound = self.plan, self.plan.graph[position], self._gather()
        active = self._active(position, bound)
        all_present = position < self.meetings.first_absence
        lanes = Lanes(self.ptx, self.threads, all_present, active, self.writer.lanes)
        for instr in block.instrs:
            results = self.writer.write(instr, list(map(self._read, instr.args)), lanes)
            for value, parts in zip(instr.results, results, strict=False):
                if plan.outlives_nest(value, position):
                    self._assign(self._variables(value), parts, active)
                else:
                    self.registers[value] = parts
        if block.args:
            passed = list(map(self._read, block.args))
            for param, parts in zip(block.targets[0].params, passed, strict=True):
                self._assign(self._variables(param), parts, active)
        choices = self._read(block.condition) if block.condition else []
        self._jump(plan.targets[position], choices, bound, position)

    def _jump(self, targets: list[int], choices: Parts, bound: set[int], position: int) -> None:
        """From `position` to the first target, or where a lane's choice is false to the second."""
        builder, active = self.builder, self._active(position, bound)
        if choices and self.shape.parts == 1 and active[0] is ALWAYS:
            arms = [builder.append_basic_block("arm") for _ in targets]
            builder.cbranch(choices[0], *arms)
            for arm, target in zip(arms, targets, strict=True):
                builder.position_at_end(arm)
                self._jump([target], [], bound, position)
            return
        chosen = [builder.select(choice, *map(WORD, targets)) for choice in choices]
        self._assign(self.next_block, chosen or [WORD(targets[0])] * len(active), active)
        self._leave(bound - {position} | set(targets))
        if position in self.meetings.uniform:
            for target in self.meetings.exits.intersection(targets):
                self._send(target, self.exit)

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
