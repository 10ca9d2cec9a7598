"""Moves global loads up their block, so that their latencies overlap as on a compiled kernel."""

from __future__ import annotations

from gpusim.ir import ops
from gpusim.ir.nodes import Instr
from gpusim.lower.graph import Graph

_WORDS_IN_FLIGHT = 32  # registers that early loads may occupy
_UNCHANGING = ("invariant", "constant")


def _is_global_load(instr: Instr) -> bool:
    return instr.op == "load" and instr.detail.space == "global" and not instr.is_atomic


def _stops_loads(instr: Instr) -> bool:
    """No load passes a synchronisation."""
    if instr.op in ("load", "store"):
        return instr.is_atomic
    return instr.op not in ops.ARITHMETIC and instr.op not in ("check", "identity", "undefined")


def _hoist(region: list[Instr]) -> list[Instr]:
    """The loads and what they need, then the rest. Checks stay in order and before their loads."""
    early: set[Instr] = set()
    for instr in reversed(region):
        if _is_global_load(instr) or (instr.op == "check" and early):
            early.add(instr)
        if instr in early:
            if instr.op == "load" and not _is_global_load(instr):
                return region  # an address from shared memory, which a store here may change
            early.update(value.source for value in instr.args + instr.witnesses if value.source)
    return sorted(region, key=lambda instr: instr not in early)


def hoist_loads(graph: Graph) -> Graph:
    for block in graph:
        ordered: list[Instr] = []
        region: list[Instr] = []
        words, has_store = 0, False
        for instr in block.instrs:
            # Arrays may alias, so only a load of what is never written passes a global store.
            if has_store and _is_global_load(instr) and instr.detail.mode not in _UNCHANGING:
                ordered += _hoist(region)
                region, words, has_store = [], 0, False
            region.append(instr)
            has_store |= instr.op == "store" and instr.detail.space == "global"
            words += len(instr.results) * _is_global_load(instr)
            if _stops_loads(instr) or words >= _WORDS_IN_FLIGHT:
                ordered += _hoist(region)
                region, words, has_store = [], 0, False
        block.instrs = ordered + _hoist(region)
    return graph
