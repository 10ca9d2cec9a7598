"""Orders a kernel's stretches so that lanes which part meet again as early as they can.

Every edge then points forwards, except one from each loop's last stretch to its first.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from gpusim.errors import Frame
from gpusim.ir.types import BOOL, I32
from gpusim.ptx.code import Code
from gpusim.ptx.statements import Register, Statement, Stretch, registers_in

Edges = Callable[[Stretch], Iterable[Stretch]]


def _finishing_order(starts: Iterable[Stretch], edges: Edges, seen: set[Stretch]) -> list[Stretch]:
    """What can be reached and is not yet `seen`, depth first, each after all that it leads to."""
    order, path = [], [(Stretch(), iter(starts))]
    while path:
        child = next((each for each in path[-1][1] if each not in seen), None)
        if child:
            seen.add(child)
            path.append((child, iter(edges(child))))
        else:
            order.append(path.pop()[0])
    return order[:-1]


def _predecessors(stretches: list[Stretch]) -> dict[Stretch, list[Stretch]]:
    found: dict[Stretch, list[Stretch]] = {stretch: [] for stretch in stretches}
    for stretch in stretches:
        for target in stretch.successors:
            if target in found:
                found[target].append(stretch)
    return found


def _redirect(sources: Iterable[Stretch], old: Stretch, new: Stretch | None) -> None:
    for source in sources:
        source.targets = [new if target is old else target for target in source.targets]


def _bypass_empty(entry: Stretch) -> None:
    """Go straight to where a stretch that only jumps or exits would lead."""
    order = _finishing_order([entry], lambda stretch: stretch.successors, set())
    beyond: dict[Stretch | None, Stretch | None] = {}
    for stretch in order:
        if not stretch.statements and not stretch.test:
            beyond[stretch] = beyond.get(stretch.targets[0], stretch.targets[0])
    for stretch in order:
        stretch.targets = [beyond.get(target, target) for target in stretch.targets]


@dataclass
class Flow:
    order: list[Stretch] = field(default_factory=list)
    latches: dict[Stretch, Stretch] = field(default_factory=dict)  # by header


class _Arranger:
    def __init__(self, code: Code) -> None:
        self.code, self.flow, entry = code, Flow(), code.stretches[0]
        _bypass_empty(entry)
        reached = _finishing_order([entry], lambda stretch: stretch.successors, set())
        barriers = [s for s in reached if any(t.name in ("bar", "barrier") for t in s.statements)]
        self.before_barrier = set(
            _finishing_order(barriers, _predecessors(reached).__getitem__, set())
        )
        self.arrange(entry, reached, None)

    def arrange(self, entry: Stretch, region: list[Stretch], latch: Stretch | None) -> None:
        """List `region`, which is the kernel or a loop without its `latch`."""
        inside, sources = set(region), _predecessors(region)

        def lateness(stretch: Stretch) -> tuple[bool, bool, int]:
            """Threads that leave ahead of a barrier finish before the others wait there. A short
            way out comes before the rest, or a long run of them would nest deeply."""
            goes_on = any(len(sources.get(target, ())) == 1 for target in stretch.successors)
            return stretch in self.before_barrier, goes_on, stretch.rank

        def onward(stretch: Stretch) -> list[Stretch]:
            return sorted(
                (each for each in stretch.successors if each in inside), key=lateness, reverse=True
            )

        seen: set[Stretch] = set()
        for first in reversed(_finishing_order([entry], onward, set())):
            cycle = _finishing_order([first], sources.__getitem__, seen)
            if len(cycle) > 1 or (cycle and first in first.successors):
                self.loop(cycle, sources)
            else:
                self.flow.order += cycle
        self.flow.order += [latch] if latch else []

    def loop(self, cycle: list[Stretch], sources: dict[Stretch, list[Stretch]]) -> None:
        inside = set(cycle)
        entries = [each for each in cycle if not inside.issuperset(sources[each])]
        header = entries[0] if len(entries) == 1 else self.one_entry(entries, cycle, sources)
        last = max((each for each in cycle if header in each.targets), key=lambda s: s.rank)
        latch = self.flow.latches[header] = Stretch([], [header], None, last.stack, last.rank)
        _redirect(cycle, header, latch)
        self.arrange(header, cycle, latch)

    def one_entry(
        self, entries: list[Stretch], cycle: list[Stretch], sources: dict[Stretch, list[Stretch]]
    ) -> Stretch:
        """Give a loop with several entries a header that picks among them."""
        inside, choice, stack = set(cycle), self.code.register(I32), entries[0].stack
        like, header = Statement("", (), stack, Frame("", 0, "")), entries[-1]

        for number, entry in enumerate(entries[:-1]):
            equal = self.code.register(BOOL)
            test = self.code.statement(like, "setp.eq.b32", equal, choice, number)
            header = Stretch([test], [entry, header], replace(like, guard=equal), stack, entry.rank)
            cycle.append(header)
        for number, entry in enumerate(entries):
            for source in dict.fromkeys(sources[entry]):
                setter = Stretch(
                    [self.code.statement(like, "mov.b32", choice, number)], [header], None, stack
                )
                (cycle if source in inside else self.flow.order).append(setter)
                _redirect([source], entry, setter)
        return header


def arrange(code: Code) -> Flow:
    return _Arranger(code).flow


def bits_of(registers: Iterable[Register]) -> int:
    return sum({1 << register.number for register in registers})


def live_registers(order: list[Stretch]) -> dict[Stretch, int]:
    """For each stretch, a bit for each register that may be read before it is written again."""
    live, written = {}, {}
    for stretch in order:
        needed = set(registers_in(stretch.test.guard if stretch.test else None))
        made = set[Register]()
        for statement in reversed(stretch.statements):
            needed.difference_update(statement.writes)
            needed.update(statement.reads)
            made.update(statement.writes)
        live[stretch], written[stretch] = bits_of(needed), bits_of(made)
    changed = True
    while changed:
        changed = False
        for stretch in reversed(order):
            before = live[stretch]
            for target in stretch.successors:
                live[stretch] |= live[target] & ~written[stretch]
            changed |= live[stretch] != before
    return live


def read_counts(order: list[Stretch]) -> Counter[Register]:
    return Counter(each for stretch in order for s in stretch.statements for each in s.reads)
