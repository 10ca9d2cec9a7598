"""The passes, in order."""

from __future__ import annotations

from gpusim.lower.allocate import allocate
from gpusim.lower.assemble import Assembler
from gpusim.lower.dead_code import remove_dead_code
from gpusim.lower.graph import Graph
from gpusim.lower.merge import merge_shared_accesses
from gpusim.lower.polling import mark_polling
from gpusim.lower.pressure import pressure
from gpusim.lower.program import Program
from gpusim.lower.rewrite import Fuser, Rewriter
from gpusim.lower.schedule import hoist_loads
from gpusim.lower.select import Pool, Selector


def _simplified(graph: Graph) -> Graph:
    graph = remove_dead_code(Rewriter(graph).run())
    if len(graph) > 1:  # with their dead code gone, more branches become selects
        graph = remove_dead_code(Rewriter(graph).run())
    return merge_shared_accesses(remove_dead_code(Fuser(graph).run()))


def optimise(graph: Graph) -> Graph:
    """Leaves `graph` as it is."""
    graph = _simplified(graph)
    return hoist_loads(graph, pressure(graph))


def lower(graph: Graph, shared_bytes: int, local_bytes: int) -> Program:
    graph = _simplified(graph)
    needs = pressure(graph)
    selector = Selector(hoist_loads(graph, needs))
    polling = mark_polling(graph)
    blocks = [selector.block(block) for block in graph]
    rows, sizes = allocate(blocks, selector.pools)
    assembler = Assembler(rows, sum(sizes[: Pool.SHADOW]), spare_row=sum(sizes))
    return Program(
        assembler.assemble(blocks, polling),
        rows=sum(sizes) + 1,
        registers=max(min(sizes[Pool.GENERAL], needs.room), needs.in_calls),
        shared_bytes=shared_bytes,
        local_bytes=local_bytes,
        lane_tables=tuple(selector.lane_tables),
        undefined=tuple(selector.undefined),
    )
