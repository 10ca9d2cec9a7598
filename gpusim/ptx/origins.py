"""Which arrays and variables each value could point into."""

from __future__ import annotations

from collections.abc import Iterator

from gpusim.ir import ops
from gpusim.ir.nodes import Constant, Instr, Jump, Loop, Node, Value, walk
from gpusim.ir.types import INTEGERS, WIDE_INTEGERS
from gpusim.ptx.regions import Region

Origin = frozenset[Region | None]
"""None stands for a pointer that was read from memory, and could be to anything."""

NOWHERE: Origin = frozenset()
ANYWHERE: Origin = frozenset({None})

_SMALL_MASK = 1 << 16
_STEPS = ("add", "sub", "or", "xor")


def merged_at(node: Node) -> Iterator[tuple[Value, Value]]:
    """The values of a loop or a scope, each with what this node gives it."""
    if isinstance(node, Loop):
        yield from zip(node.values, node.initial, strict=True)
    elif isinstance(node, Jump) and node.target:
        yield from zip(node.target.values, node.args, strict=True)


def _flows(nodes: list[Node]) -> Iterator[tuple[Value, Instr | Value]]:
    """Each integer, with an instruction or another value that it may come from."""
    for node in walk(nodes):
        if isinstance(node, Instr):
            yield from ((result, node) for result in node.results if result.dtype in INTEGERS)
        yield from merged_at(node)


def _of_result(instr: Instr, found: dict[Value, Origin]) -> Origin:
    op, origins = instr.op, [found.get(arg, NOWHERE) for arg in instr.args]
    if op in ("load", "atomic"):
        return ANYWHERE if instr.detail.dtype in WIDE_INTEGERS else NOWHERE
    if op == "shuffle":
        return origins[0]
    if op not in ops.ARITHMETIC:
        return NOWHERE
    known = [origin - ANYWHERE for origin in origins]
    is_small = any(isinstance(arg, Constant) and arg.bits < _SMALL_MASK for arg in instr.args)
    if (op == "sub" and all(known)) or (op == "and" and is_small) or op == "remainder":
        return NOWHERE
    # A number that was read from memory is an index, if it is scaled or added to a pointer.
    is_index = op in ("mul", "shl") or (op in _STEPS and any(known) and ANYWHERE in origins)
    return NOWHERE.union(*(known if is_index else origins))


def trace_origins(nodes: list[Node], seeds: dict[Value, Region]) -> dict[Value, Origin]:
    found: dict[Value, Origin] = {value: frozenset({region}) for value, region in seeds.items()}
    flows, changed = [flow for flow in _flows(nodes) if flow[0] not in seeds], True
    while changed:
        changed = False
        for value, source in flows:
            origin = (
                found.get(source, NOWHERE)
                if isinstance(source, Value)
                else _of_result(source, found)
            )
            if not origin <= found.get(value, NOWHERE):
                found[value], changed = origin | found.get(value, NOWHERE), True
    return found
