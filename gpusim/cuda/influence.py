"""All that some values can affect, through data and through control."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Hashable, Iterable, Set

from gpusim.lower.graph import Block, Graph, incoming_values


class Influence:
    """A node is a value, a block (for which lanes run it), or whatever the caller `link`s in.

    A branch with a target among the positions `exits` decides nothing for the lanes that remain.
    """

    def __init__(self, graph: Graph, exits: Set[int] = frozenset()) -> None:
        self.graph = graph
        self.position = {block: index for index, block in enumerate(graph)}
        self.affects: dict[Hashable, list[Hashable]] = defaultdict(list)
        self.branches: dict[Hashable, list[int]] = defaultdict(list)
        for param, values in incoming_values(graph).items():
            self.link(values, [param])
        for index, block in enumerate(graph):
            if exits.isdisjoint(self.position[target] for target in block.targets):
                self.branches[block.condition].append(index)
            self.link([block], block.targets[0].params if block.args else ())
            for instr in block.instrs:
                self.link([block, *instr.args], instr.results)

    def link(self, sources: Iterable[Hashable], targets: Iterable[Hashable]) -> None:
        targets = list(targets)
        for source in sources:
            self.affects[source] += targets

    def of(self, sources: Iterable[Hashable]) -> set[Hashable]:
        reached: set[Hashable] = set()
        pending, branches = list(sources), list[int]()
        while pending or branches:
            if not pending:
                branch = self.graph[heapq.heappop(branches)]
                if branch not in reached:  # or else an earlier one decides all that it does
                    pending += self._decided_by(branch)
            elif (node := pending.pop()) not in reached:
                reached.add(node)
                pending += self.affects.get(node, ())
                for position in self.branches.get(node, ()):
                    heapq.heappush(branches, position)
        return reached

    def _decided_by(self, branch: Block) -> list[Block]:
        """The blocks from a branch up to the first that all its lanes reach."""
        graph, seen = self.graph, set[int]()
        bound = {self.position[target] for target in branch.targets}
        while len(bound) > 1:
            bound.remove(first := min(bound))
            seen.add(first)
            onwards = {self.position[target] for target in graph[first].targets} or {len(graph)}
            bound |= onwards - seen
        return [graph[position] for position in seen]
