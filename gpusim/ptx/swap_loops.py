"""The plain load that starts a compare-and-swap loop, as in `old = *p; do {...} while (...)`.

It is only a guess, which the swap tests, so it counts as atomic and does not race with other swaps.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from gpusim.ir import ops
from gpusim.ir.build import defined_by
from gpusim.ir.nodes import Instr, Node, Value, walk
from gpusim.ptx.origins import merged_at

_KEEPING_BITS = ("move", "pack", "low_half", "high_half", "convert")


def _unmoved(value: Value) -> Value:
    """What it is a copy of. A call's argument comes in two halves."""
    while copy := defined_by(value, "move", "pack"):
        if copy.op == "pack":
            low, high = map(defined_by, copy.args, ("low_half", "high_half"))
            if not (low and high and low.args == high.args):
                break
            copy = low
        value = copy.args[0]
    return value


def _is_same(a: Value, b: Value, depth: int = 4) -> bool:
    a, b = _unmoved(a), _unmoved(b)
    if a is b:
        return True
    if not (depth and a.source and b.source and a.source.op == b.source.op in ops.ARITHMETIC):
        return False
    return all(_is_same(x, y, depth - 1) for x, y in zip(a.source.args, b.source.args, strict=True))


def _loads_behind(value: Value, incoming: dict[Value, list[Value]]) -> Iterator[Instr]:
    pending, seen = [value], set()
    while pending:
        value = pending.pop()
        if value in seen:
            continue
        seen.add(value)
        if load := defined_by(value, "load"):
            yield load
        copy = defined_by(value, *_KEEPING_BITS)
        pending += copy.args if copy else incoming.get(value, ())


def mark_guesses_atomic(body: list[Node]) -> None:
    incoming: dict[Value, list[Value]] = {}
    for value, source in (pair for node in walk(body) for pair in merged_at(node)):
        incoming.setdefault(value, []).append(source)
    atomics = (node for node in walk(body) if isinstance(node, Instr) and node.op == "atomic")
    for swap in (each for each in atomics if each.detail.mode == "cas"):
        address, _, _, expected = swap.args
        for load in _loads_behind(expected, incoming):
            if not load.detail.mode and _is_same(load.args[0], address):
                load.detail = replace(load.detail, mode="volatile")
