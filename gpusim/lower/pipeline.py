"""The passes, in order."""

from __future__ import annotations

from gpusim.lower.allocate import allocate
from gpusim.lower.assemble import Assembler
from gpusim.lower.dead_code import remove_dead_code
from gpusim.lower.graph import Graph
from gpusim.lower.merge import merge_shared_accesses
from gpusim.lower.polling import mark_polling
from gpusim.lower.program import Program
from gpusim.lower.rewrite import Fuser, Rewriter
from gpusim.lower.schedule import hoist_loads
from gpusim.lower.select import Pool, Selector


def optimise(graph: Graph) -> Graph:
    """Leaves `graph` as it is."""
    graph = remove_dead_code(Rewriter(graph).run())
    if len(graph) > 1:  # with their dead code gone, more branches become selects
        graph = remove_dead_code(Rewriter(graph).run())
    return hoist_loads(merge_shared_accesses(remove_dead_code(Fuser(graph).run())))


def lower(graph: Graph, shared_bytes: int, local_bytes: int) -> Program:
    graph = optimise(graph)
    selector = Selector(graph)
    polling = mark_polling(graph)
    blocks = [selector.block(block) for block in graph]
    rows, sizes = allocate(blocks, selector.pools)
    assembler = Assembler(rows, sum(sizes[: Pool.SHADOW]), spare_row=sum(sizes))
    return Program(
        assembler.assemble(blocks, polling),
        rows=sum(sizes) + 1,
        registers=sizes[Pool.GENERAL],
        shared_bytes=shared_bytes,
        local_bytes=local_bytes,
        lane_tables=tuple(selector.lane_tables),
        undefined=tuple(selector.undefined),
    )
