"""Where it matters which of a warp's lanes are together. Elsewhere the card branches as it likes.

It matters to values at lane operations and barriers, which need a mask or the whole warp. It
matters to counters at accesses, but there the assembler reunites the lanes by itself, as long as
all their paths cross in one place and it takes no loop for a wait.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from itertools import accumulate

from gpusim.cuda import accesses
from gpusim.cuda.influence import Influence
from gpusim.cuda.plan import Plan, Shape
from gpusim.ir import ops
from gpusim.ir.nodes import Instr
from gpusim.lower.varying import differs_by_lane


def _takes_mask(instr: Instr) -> bool:
    if instr.op == "atomic":
        return accesses.is_routine(instr.detail, instr.signature[-1])
    return instr.op in ops.CONVERGENT


def _blocks_with(plan: Plan, is_wanted: Callable[[Instr], bool]) -> set[int]:
    return {at for at, block in enumerate(plan.graph) if any(map(is_wanted, block.instrs))}


def _nests_with(plan: Plan, blocks: set[int]) -> set[int]:
    before = [0, *accumulate(at in blocks for at in range(plan.done))]
    return {at for at, end in enumerate(plan.nest_ends) if before[end + 1] > before[at]}


def _exits(plan: Plan) -> set[int]:
    found = {plan.done}
    for at in reversed(range(plan.done)):
        if not plan.graph[at].instrs and found.issuperset(plan.targets[at]):
            found.add(at)
    return found


def _first_after(plan: Plan, blocks: Iterable[int]) -> int:
    """The first block that can run after one of these."""
    first = min(blocks, default=plan.done)
    around = (header for header, end in plan.loop_ends.items() if header <= first <= end)
    return min(around, default=first + 1)


def _ways_out(plan: Plan, header: int) -> set[int]:
    """The blocks of a loop from which there is no way to another trip."""
    last = plan.loop_ends[header]
    staying = {last}
    for at in reversed(range(header, last)):
        if any(target <= at or target in staying for target in plan.targets[at]):
            staying.add(at)
    return set(range(header, last)) - staying


class Meetings:
    """Each set has positions. That of a nest or a loop is its first block's."""

    def __init__(self, plan: Plan, shape: Shape) -> None:
        self.plan, graph, everything = plan, plan.graph, set(range(plan.done))
        # Any lane may be the one that ends a wait, and a thread's two lanes may part anywhere.
        meets_everywhere = bool(plan.polling) or shape.parts > 1
        # From these a lane can only end. Its thread does so at once, and is then not waited for.
        self.exits = set() if meets_everywhere else _exits(plan)
        by_lane = (each for i in plan.instructions if differs_by_lane(i) for each in i.results)
        varying = Influence(graph, self.exits).of(by_lane)
        # The warp's remaining lanes run these all together, or not at all.
        self.uniform = {at for at in everything if graph[at] not in varying}
        if plan.polling or (shape.is_ragged and meets_everywhere):
            self.uniform = set()
        ending = (at for at in self.uniform if self.exits.intersection(plan.targets[at]))
        thinning = {at for at in ending if graph[at].condition in varying}
        # From here on, a mask may name threads that have ended.
        self.first_absence = 0 if shape.is_ragged else _first_after(plan, thinning)

        accesses_in = _blocks_with(plan, lambda instr: instr.op in ops.ACCESSES)
        accessing, divergent = _nests_with(plan, accesses_in), plan.loop_ends.keys() - self.uniform
        # The threads that enter these must know which they are.
        self.masked = (
            everything if meets_everywhere else _nests_with(plan, _blocks_with(plan, _takes_mask))
        )
        # The assembler takes a loop with a `relaxed` or `volatile` load for a wait, and lets the
        # lanes that have left it go ahead for good. So these are plain, where that is safe.
        may_be_plain = not meets_everywhere and not plan.blocks_communicate
        repeated = (i for at in plan.headers.keys() - self.uniform for i in graph[at].instrs)
        loads = (i for i in repeated if i.op == "load" and i.detail.space != "local")
        self.plain_loads = set(loads if may_be_plain else ())
        # The whole warp goes round these for as long as any lane does.
        self.voting_loops = divergent & (self.masked if may_be_plain else self.masked | accessing)
        # Threads go through these even with no lane in them: a barrier would wait for ever.
        barriers = _blocks_with(plan, lambda instr: instr.op == "barrier")
        self.whole = everything if plan.polling else _nests_with(plan, barriers | self.voting_loops)

        # All paths must cross at the start of these nests, and at the end of these loops.
        arrivals = Counter(t for at, targets in enumerate(plan.targets) for t in targets if t > at)
        self.joins = {at for at in accessing if arrivals[at] > 1}
        self.joining_loops = {at for at in divergent if accesses_in & _ways_out(plan, at)}
        # Unrolling these would put accesses of different trips together.
        uneven = divergent | (plan.loop_ends.keys() & _nests_with(plan, thinning))
        self.rolled_loops = uneven & accessing
