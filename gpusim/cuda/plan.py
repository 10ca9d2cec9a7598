"""What the generator needs to know about a kernel's graph before it writes any code.

A *nest* is a block with the run of blocks after it that can be reached only through it. Nests lie
wholly inside one another or apart, and a loop is its header's nest.
"""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from itertools import accumulate

from gpusim.cuda.influence import Influence
from gpusim.ir import ops
from gpusim.ir.nodes import Function, Instr, Value
from gpusim.lower.dead_code import counted
from gpusim.lower.graph import Block, Graph, from_structured, loops
from gpusim.lower.pipeline import optimise
from gpusim.lower.polling import mark_polling


def device_graph(function: Function) -> tuple[Graph, dict[Block, int]]:
    """The graph that the simulator runs, less its checks, prints and unused loads.

    With it come the header and the bit of each loop that waits for another thread.
    """
    graph = optimise(from_structured(function))
    needed = counted(graph)
    polling = {latch.targets[0]: bit for latch, bit in mark_polling(graph).items()}
    for block in graph:
        block.instrs = [i for i in block.instrs if i in needed or i.op == "converge"]
        if block.args:
            pairs = zip(block.targets[0].params, block.args, strict=True)
            block.args = tuple(arg for param, arg in pairs if param in needed)
    for block in graph:
        block.params = tuple(param for param in block.params if param in needed)
    return graph, polling


def _split_at_meetings(block: Block) -> Graph:
    """Lanes can wait only at the start of a block, so each `converge` starts one."""
    instrs, pieces = block.instrs, [block]
    block.instrs = []
    for instr in instrs:
        if instr.op == "converge":
            last = pieces[-1]
            pieces.append(Block((), [], last.targets, last.args, last.condition, last.stack))
            last.jump(pieces[-1], (), instr.stack)
        pieces[-1].instrs.append(instr)
    return pieces


def _uses(block: Block) -> list[Value]:
    used = [arg for instr in block.instrs for arg in instr.args]
    return [*used, *block.args, *filter(None, [block.condition])]


def _definitions(block: Block) -> list[Value]:
    return [*block.params, *(result for instr in block.instrs for result in instr.results)]


def _differs_by_lane(instr: Instr) -> bool:
    """Even with the same operands in every lane."""
    if instr.op == "identity":
        return not instr.detail.startswith(("block", "grid", "warp"))
    if instr.op == "load":
        return bool(instr.detail.space == "local")
    return instr.op not in ops.ARITHMETIC and instr.op != "undefined"


class Plan:
    """Blocks are known by their positions. That of a lane that has exited is `done`."""

    def __init__(self, function: Function) -> None:
        graph, polling = device_graph(function)
        self.graph = graph = [piece for block in graph for piece in _split_at_meetings(block)]
        self.position = {block: index for index, block in enumerate(graph)}
        self.done = len(graph)
        self.polling = {self.position[header]: bit for header, bit in polling.items()}
        self.loop_ends = loops(graph)
        # Lanes come back to a polling loop from outside, so then no block shelters another.
        self.nest_ends = list(range(self.done)) if polling else self._nest_ends()
        self.last_use = {value: at for at, block in enumerate(graph) for value in _uses(block)}
        self.instructions: list[Instr] = [instr for block in graph for instr in block.instrs]
        needing = (
            index in self.loop_ends or any(instr.op == "barrier" for instr in block.instrs)
            for index, block in enumerate(graph)
        )
        self._needing_before = [0, *accumulate(needing)]

    def _nest_ends(self) -> list[int]:
        entered_from: dict[int, int] = {}
        for index, block in enumerate(self.graph):
            for target in block.targets:
                entered_from.setdefault(self.position[target], index)
        headers = {end + 1: header for header, end in sorted(self.loop_ends.items(), reverse=True)}
        ends, open_nests = [self.done - 1] * self.done, [0]
        for index in range(1, self.done):
            outside = min(entered_from[index] + 1, headers.get(index, index))
            while open_nests and open_nests[-1] >= outside:
                ends[open_nests.pop()] = index - 1
            open_nests.append(index)
        return ends

    @cached_property
    def mergeable(self) -> set[Instr]:
        """The global accesses that the assembler might merge with another, or drop.

        Those are the ones that repeat an address, if only from trip to trip, and those beside a
        vector, whose alignment tells it that narrower ones can be joined.
        """
        accesses = [
            (position, instr)
            for position, block in enumerate(self.graph)
            for instr in block.instrs
            if instr.op in ("load", "store") and instr.detail.space == "global"
        ]
        sizes: dict[frozenset[int], set[int]] = {}
        for _, instr in accesses:
            sizes.setdefault(instr.detail.buffers, set()).add(instr.detail.size)
        uses = Counter((instr.args[0], instr.detail.offset) for _, instr in accesses)
        born = {value: at for at, block in enumerate(self.graph) for value in _definitions(block)}
        headers: dict[int, int] = {}  # of each block's innermost loop
        for header, end in sorted(self.loop_ends.items()):
            headers |= dict.fromkeys(range(header, end + 1), header)
        return {
            instr
            for position, instr in accesses
            if len(sizes[instr.detail.buffers]) > 1
            or uses[instr.args[0], instr.detail.offset] > 1
            or born.get(instr.args[0], 0) < headers.get(position, 0)
        }

    @cached_property
    def uniform(self) -> set[int]:
        """The blocks that either all of a warp's lanes run together, or none."""
        if self.polling:
            return set()
        by_lane = (each for i in self.instructions if _differs_by_lane(i) for each in i.results)
        varying = Influence(self.graph).of(by_lane)
        return {index for index, block in enumerate(self.graph) if block not in varying}

    def needs_whole_warp(self, first: int) -> bool:
        """Whether threads with no lane in this nest must go through it too, switched off.

        A barrier would wait for them for ever. During a loop the card lets them go on ahead, and
        then does not join them again. And any lane may be the one that ends a wait.
        """
        before = self._needing_before
        return bool(self.polling) or before[self.nest_ends[first] + 1] > before[first]

    def outlives_nest(self, value: Value, position: int) -> bool:
        return self.last_use.get(value, position) > self.nest_ends[position]

    @property
    def blocks_communicate(self) -> bool:
        """Whether one block may read what another has written."""
        return bool(self.polling) or any(
            instr.op == "fence"
            or (instr.op == "atomic" and any(value in self.last_use for value in instr.results))
            for instr in self.instructions
        )
