"""What the generator needs to know about a kernel's graph before it writes any code.

A *nest* is a block with the run of blocks after it that can be reached only through it. Nests lie
wholly inside one another or apart, and a loop is its header's nest.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from gpusim.cuda.assembly import THREADS
from gpusim.ir.nodes import Dim3, Function, Instr, Value
from gpusim.lower.dead_code import counted, keep_only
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
    keep_only(graph, needed | {i for block in graph for i in block.instrs if i.op == "converge"})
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


@dataclass(frozen=True)
class Shape:
    """A simulated block. On the card it is one-dimensional, with a warp for each simulated one."""

    block: Dim3
    warp_size: int

    @property
    def threads(self) -> int:
        return math.prod(self.block)

    @property
    def parts(self) -> int:
        """The lanes that each of the card's threads carries."""
        return self.warp_size // THREADS

    @property
    def is_ragged(self) -> bool:
        """Whether the last warp lacks some lanes."""
        return self.threads % self.warp_size > 0

    @property
    def card_threads(self) -> int:
        return -(-self.threads // self.warp_size) * THREADS


class Plan:
    """Blocks are known by their positions. That of a lane that has exited is `done`."""

    def __init__(self, function: Function) -> None:
        graph, polling = device_graph(function)
        self.graph = graph = [piece for block in graph for piece in _split_at_meetings(block)]
        self.position = {block: index for index, block in enumerate(graph)}
        self.done = len(graph)
        self.targets = [[self.position[t] for t in block.targets] or [self.done] for block in graph]
        self.polling = {self.position[header]: bit for header, bit in polling.items()}
        self.loop_ends = loops(graph)
        self.headers: dict[int, int] = {}  # of the innermost loop, for the blocks that are in one
        for header, end in sorted(self.loop_ends.items()):
            self.headers |= dict.fromkeys(range(header, end + 1), header)
        # Lanes come back to a polling loop from outside, so then no block shelters another.
        self.nest_ends = list(range(self.done)) if polling else self._nest_ends()
        self.last_use = {value: at for at, block in enumerate(graph) for value in block.uses()}
        self.instructions: list[Instr] = [instr for block in graph for instr in block.instrs]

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
