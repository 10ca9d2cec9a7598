"""Moves loads up their block, so that their latencies overlap as on a compiled kernel."""

from __future__ import annotations

from itertools import product

from gpusim.ir import ops
from gpusim.ir.nodes import Instr, Value
from gpusim.lower.graph import Graph

_WORDS_IN_FLIGHT = {"shared": 16, "global": 24}  # registers that early loads may occupy
_UNCHANGING = ("invariant", "constant")


def _is_load(instr: Instr, space: str) -> bool:
    return instr.op == "load" and instr.detail.space == space and not instr.is_atomic


def _stops_loads(instr: Instr, space: str, used: set[Value]) -> bool:
    """No load passes a synchronisation. A sum in another space that nobody reads here is none."""
    if instr.op == "atomic" and instr.detail.space != space and instr.detail.mode == "add":
        return not used.isdisjoint(instr.results)
    if instr.op in ("load", "store"):
        return instr.is_atomic
    return instr.op not in ops.ARITHMETIC and instr.op not in ("check", "identity", "undefined")


def _hoist(region: list[Instr], space: str) -> list[Instr]:
    """The loads and what they need, then the rest. Checks stay in order and before their loads."""
    early: set[Instr] = set()
    for instr in reversed(region):
        if _is_load(instr, space) or (instr.op == "check" and early):
            early.add(instr)
        if instr in early:
            if instr.op == "load" and not _is_load(instr, space):
                return region  # an address from another space, which a store here may change
            early.update(value.source for value in instr.args + instr.witnesses if value.source)
    return sorted(region, key=lambda instr: instr not in early)


def hoist_loads(graph: Graph) -> Graph:
    used = {value for block in graph for instr in block.instrs for value in instr.args}
    used.update(value for block in graph for value in (*block.args, block.condition) if value)
    for block, space in product(graph, _WORDS_IN_FLIGHT):
        ordered: list[Instr] = []
        region: list[Instr] = []
        words, has_store = 0, False
        for instr in block.instrs:
            # Arrays may alias, so only a load of what is never written passes a store.
            if has_store and _is_load(instr, space) and instr.detail.mode not in _UNCHANGING:
                ordered += _hoist(region, space)
                region, words, has_store = [], 0, False
            region.append(instr)
            has_store |= instr.op == "store" and instr.detail.space == space
            words += len(instr.results) * _is_load(instr, space)
            if _stops_loads(instr, space, used) or words >= _WORDS_IN_FLIGHT[space]:
                ordered += _hoist(region, space)
                region, words, has_store = [], 0, False
        block.instrs = ordered + _hoist(region, space)
    return graph
