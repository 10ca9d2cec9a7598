"""Which instructions are needed at all, and which of those a GPU would issue."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from gpusim.ir import ops
from gpusim.ir.details import Access
from gpusim.ir.nodes import Instr, Value
from gpusim.lower.graph import Graph, incoming_values

_SIMULATOR_ONLY = frozenset({"check", "print", "load", "load_matrix"})


def inputs(instr: Instr) -> tuple[Value, ...]:
    """The operands, and the witnesses if the instruction can have something to report."""
    accesses = instr.detail if instr.op == "copy_async" else (instr.detail,)
    silent = all(isinstance(access, Access) and access.aligned for access in accesses)
    return instr.args if silent else instr.args + instr.witnesses


def _has_effect(instr: Instr) -> bool:
    return instr.op in ops.ACTIONS and not ops.ACTIONS[instr.op].removable


def _reach(
    graph: Graph, is_root: Callable[[Instr], bool], reads: Callable[[Instr], Iterable[Value]]
) -> set[Instr | Value]:
    """The root instructions, the branch conditions, and all that they depend on."""
    incoming = incoming_values(graph)
    pending: list[Instr | Value] = [block.condition for block in graph if block.condition]
    pending += [instr for block in graph for instr in block.instrs if is_root(instr)]
    reached: set[Instr | Value] = set()
    while pending:
        item = pending.pop()
        if item not in reached:
            reached.add(item)
            if isinstance(item, Instr):
                pending += reads(item)
            else:
                pending += [item.source] if item.source else incoming.get(item, ())
    return reached


def keep_only(graph: Graph, needed: set[Instr | Value]) -> None:
    """Remove the other instructions and block parameters."""
    for block in graph:
        if block.args:
            pairs = zip(block.targets[0].params, block.args, strict=True)
            block.args = tuple(arg for param, arg in pairs if param in needed)
    for block in graph:
        block.params = tuple(param for param in block.params if param in needed)
        block.instrs = [instr for instr in block.instrs if instr in needed]


def remove_dead_code(graph: Graph) -> Graph:
    keep_only(graph, _reach(graph, _has_effect, inputs))
    for block in graph:
        for instr in block.instrs:
            instr.witnesses = inputs(instr)[len(instr.args) :]
    return graph


def counted(graph: Graph) -> set[Instr | Value]:
    """What a GPU compiler would keep. The rest serves checks and prints, or is an unused load."""
    return _reach(
        graph,
        lambda instr: instr.is_atomic or (_has_effect(instr) and instr.op not in _SIMULATOR_ONLY),
        lambda instr: instr.args,
    )
