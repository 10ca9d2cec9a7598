"""From ordered stretches to nested control flow, and from registers to values assigned once."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from gpusim.ir.nodes import If, Jump, Loop, Node, Scope, Value
from gpusim.ir.types import BOOL
from gpusim.ptx import instructions
from gpusim.ptx.emitter import Emitter
from gpusim.ptx.flow import Flow, live_registers
from gpusim.ptx.statements import Register, Stretch


@dataclass
class _Arrival:
    """An edge that waits for its target. It may be the one jump of a branch, `fork`."""

    position: int
    values: dict[Register, Value]
    jump: Jump
    fork: If | None


class Structurer:
    """Appends each stretch to one list, and wraps its tail in a scope or loop when one ends."""

    def __init__(self, emitter: Emitter, flow: Flow) -> None:
        self.emitter, self.flow, self.live = emitter, flow, live_registers(flow.order)
        self.position = {stretch: index for index, stretch in enumerate(flow.order)}
        latches = set(flow.latches.values())
        self.entries = Counter(t for s in flow.order if s not in latches for t in s.successors)
        self.arrivals: dict[Stretch, list[_Arrival]] = {}
        self.body = emitter.nodes
        # The positions whose nodes start at the top level of the body, and where.
        self.marks: list[tuple[int, int]] = []
        self.loops: list[tuple[Loop, list[Register], int]] = []

    def run(self) -> list[Node]:
        for position, stretch in enumerate(self.flow.order):
            if stretch in self.arrivals:
                self._arrive(self.arrivals.pop(stretch))
            self.marks.append((position, len(self.body)))
            if stretch in self.flow.latches:
                self._open_loop(stretch)
            self.emitter.products.clear()
            for statement in stretch.statements:
                instructions.translate(self.emitter, statement)
            self.emitter.stack = stretch.stack
            if self.flow.latches.get(stretch.targets[0] or stretch) is stretch:
                self._close_loop()
            else:
                self._leave(stretch, position)
        return self.body

    def _cut(self, position: int) -> list[Node]:
        """Take the nodes from that stretch's on, with all of any construct that holds it."""
        while self.marks[-1][0] > position:
            self.marks.pop()
        start = self.marks[-1][1]
        tail, self.body[start:] = self.body[start:], []
        return tail

    def _arrive(self, arrivals: list[_Arrival]) -> None:
        emitter, first = self.emitter, arrivals[0]
        emitter.values = first.values
        if len(arrivals) == 1 and self._make_arm(first):
            return
        differing = [
            register
            for register in dict.fromkeys(r for each in arrivals for r in each.values)
            if any(each.values.get(register) is not first.values.get(register) for each in arrivals)
        ]
        scope = Scope(self._cut(first.position), tuple(Value(r.dtype) for r in differing))
        for each in arrivals:
            emitter.values, emitter.stack = each.values, each.jump.stack
            each.jump.target, each.jump.args = scope, tuple(map(emitter.held, differing))
        emitter.values = first.values | dict(zip(differing, scope.values, strict=True))
        self.body.append(scope)

    def _make_arm(self, arrival: _Arrival) -> bool:
        """What a branch skips to come here becomes its arm, so that the passes see a diamond."""
        fork = arrival.fork
        at = next((i for i in reversed(range(len(self.body))) if self.body[i] is fork), None)
        if fork is None or at is None:
            return False
        skipped, self.body[at + 1 :] = self.body[at + 1 :], []
        fork.then, fork.otherwise = ([], skipped) if fork.then else (skipped, [])
        while self.marks[-1][0] > arrival.position:
            self.marks.pop()
        return True

    def _open_loop(self, header: Stretch) -> None:
        emitter, latch = self.emitter, self.flow.latches[header]
        inside = self.flow.order[self.position[header] : self.position[latch]]
        written = dict.fromkeys(r for each in inside for s in each.statements for r in s.writes)
        carried = [register for register in written if self.live[header] >> register.number & 1]
        emitter.stack = latch.stack
        initial = tuple(map(emitter.held, carried))
        loop = Loop([], tuple(Value(each.dtype) for each in carried), initial, latch.stack)
        emitter.values.update(zip(carried, loop.values, strict=True))
        self.loops.append((loop, carried, self.position[header]))

    def _close_loop(self) -> None:
        loop, carried, start = self.loops.pop()
        self.body.append(Jump(loop, tuple(map(self.emitter.held, carried)), loop.stack))
        loop.body = self._cut(start)
        self.body.append(loop)

    def _leave(self, stretch: Stretch, position: int) -> None:
        emitter, arms = self.emitter, [self.body]
        fork = None
        if stretch.test:
            emitter.statement = stretch.test
            fork = If(emitter.read(stretch.test.guard or 0, BOOL), [], [], stretch.stack)
            self.body.append(fork)
            arms = [fork.then, fork.otherwise]
        following = self.flow.order[position + 1 : position + 2]
        runs_on = [t in following and self.entries[following[0]] == 1 for t in stretch.targets]
        for target, arm, is_next in zip(stretch.targets, arms, runs_on, strict=True):
            if is_next:
                continue
            arm.append(jump := Jump(None, (), stretch.stack))
            if target:
                values = self._needed_in(target)
                arrival = _Arrival(position, values, jump, fork if any(runs_on) else None)
                self.arrivals.setdefault(target, []).append(arrival)
        if any(runs_on):
            emitter.values = self._needed_in(following[0])

    def _needed_in(self, stretch: Stretch) -> dict[Register, Value]:
        live = self.live[stretch]
        return {r: value for r, value in self.emitter.values.items() if live >> r.number & 1}
