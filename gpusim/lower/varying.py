"""Which values may differ between the lanes of a warp."""

from __future__ import annotations

from collections import defaultdict

from gpusim.ir import ops
from gpusim.ir.nodes import Instr, Value
from gpusim.lower.graph import Graph, incoming_values, loops


def differs_by_lane(instr: Instr) -> bool:
    """Even with the same operands in every lane."""
    if instr.op == "identity":
        return not instr.detail.startswith(("block", "grid", "warp"))
    if instr.op == "load":
        return bool(instr.detail.space == "local")
    return instr.op not in ops.ARITHMETIC and instr.op not in ("undefined", "launch_constant")


def varying_values(graph: Graph) -> set[Value]:
    headers = loops(graph)
    pending = [p for at, block in enumerate(graph) if at not in headers for p in block.params]
    users: defaultdict[Value, list[Value]] = defaultdict(list)
    for param, values in incoming_values(graph).items():
        for value in values:
            users[value].append(param)
    for instr in (instr for block in graph for instr in block.instrs if instr.op != "vote"):
        pending += instr.results * differs_by_lane(instr)
        for arg in instr.args:
            users[arg] += instr.results
    found: set[Value] = set()
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += users[value]
    return found
